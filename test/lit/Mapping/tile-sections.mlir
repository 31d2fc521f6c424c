// RUN: sn-opt %s --split-input-file --flow-set-target=arch=tiny --convert-graph-to-flow \
// RUN:   --flow-map-sections | FileCheck %s

// The three regimes, on a chip with 256 KiB of PMUs.

// CHECK:     <load loops [{{[0-9]+}} by 1, {{[0-9]+}}, 64]
// CHECK:     <load loops [64, 64]
// CHECK:     !flow.buffer<4096 x f32, depth 1,
// CHECK:     <contract loops [8192 by {{[0-9]+}}, 64, reduce 64]
// CHECK:     func.func @weights_resident(
func.func @weights_resident(%x: tensor<8192x64xf32>, %w: tensor<64x64xf32>) -> tensor<8192x64xf32> {
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1]
      : (tensor<8192x64xf32>, tensor<64x64xf32>) -> tensor<8192x64xf32>
  return %y : tensor<8192x64xf32>
}

// -----

// CHECK:     <load loops [256]
// CHECK:     <load loops [{{[0-9]+}} by 1, {{[0-9]+}}, 256]
// CHECK:     depth 2,
// CHECK:     <contract loops [8192 by {{[0-9]+}}, reduce 256]
// CHECK:     func.func @weights_streamed(
func.func @weights_streamed(%x: tensor<256xf32>, %w: tensor<8192x256xf32>) -> tensor<8192xf32> {
  %y = graph.contract %x [1], %w [0, 1] -> [0]
      : (tensor<256xf32>, tensor<8192x256xf32>) -> tensor<8192xf32>
  return %y : tensor<8192xf32>
}

// -----

// CHECK:     <contract loops [4096 by {{[0-9]+}}, 4096 by {{[0-9]+}}, reduce 4096 by {{[0-9]+}}]
// CHECK:       writes {{.*}} level 2>
// CHECK:     func.func @neither_fits(
!matrix = tensor<4096x4096xf32>
func.func @neither_fits(%x: !matrix, %w: !matrix) -> !matrix {
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (!matrix, !matrix) -> !matrix
  return %y : !matrix
}

// -----

// The input is loaded once, and waits in a deeper buffer while the sums are made.
// CHECK:     %[[X:.+]] = flow.stage ({{.*}}) split {{.*}} <load
// CHECK:       depth 3,
// CHECK-NOT: <load
// CHECK:     %[[SUM:.+]] = flow.stage (%[[X]]) split {{.*}} <reduce
// CHECK:     flow.stage (%[[X]], %[[SUM]]) split {{.*}} <map
// CHECK:     func.func @skip_edge(
!rows = tensor<4096x64xf32>
func.func @skip_edge(%x: !rows) -> !rows {
  %sum = graph.reduce %x dims [1] initial [0.0 : f32] : (!rows) -> tensor<4096xf32>
      with (%a: f32, %b: f32) {
    %s = arith.addf %a, %b : f32
    graph.yield %s : f32
  }
  %column = graph.reshape %sum : tensor<4096xf32> -> tensor<4096x1xf32>
  %sums = graph.broadcast %column : tensor<4096x1xf32> -> !rows
  %y = graph.map %x, %sums : (!rows, !rows) -> !rows with (%a: f32, %b: f32) {
    %q = arith.divf %a, %b : f32
    graph.yield %q : f32
  }
  return %y : !rows
}
