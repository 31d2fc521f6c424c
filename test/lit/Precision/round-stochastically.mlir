// RUN: sn-opt %s --graph-round-stochastically=results | FileCheck %s --check-prefix=RESULTS
// RUN: sn-opt %s --graph-round-stochastically=accumulators | FileCheck %s --check-prefix=SUMS

// RESULTS:      %[[STATE:.+]] = graph.parameter buffer ["random_state"]
// RESULTS:      graph.contract
// RESULTS:      graph.random %[[STATE]]
// RESULTS:      graph.round_stochastic
// RESULTS-NOT:  graph.round_stochastic
// RESULTS:      graph.assign %[[STATE]] =

// SUMS:         graph.contract {{.*}} (tensor<2x150xf32>, tensor<150xf32>)
// SUMS:         graph.round_stochastic
// SUMS:         graph.contract {{.*}} (tensor<2x150xf32>, tensor<150xf32>)
// SUMS:         %[[TOTAL:.+]] = graph.map {{.*}} (tensor<2xbf16>, tensor<2xf32>) -> tensor<2xf32>
// SUMS-NOT:     graph.round_stochastic
// SUMS:         graph.cast %[[TOTAL]]
func.func @main(%a: tensor<2x300xf32>, %b: tensor<300xf32>) -> tensor<2xbf16> {
  %0 = graph.contract %a [0, 1], %b [1] -> [0]
      : (tensor<2x300xf32>, tensor<300xf32>) -> tensor<2xf32>
  %1 = graph.cast %0 : tensor<2xf32> -> tensor<2xbf16>
  return %1 : tensor<2xbf16>
}
