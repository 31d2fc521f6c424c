// RUN: sn-opt %s --split-input-file --verify-diagnostics --flow-set-target=arch=tiny \
// RUN:   --graph-outline-tasks=replica-shares=2

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{is not a primitive; run --sn-graph first}}
  %y = graph.composite "clone" %x : (tensor<8xf32>) -> tensor<8xf32> with (%a: tensor<8xf32>) {
    graph.yield %a : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

// expected-error @below {{32768 microbatches on 1 pipeline stages are more than 16384 turns}}
func.func @main(%x: tensor<32768xf32>) -> tensor<32768xf32> {
  %part = graph.microbatch %x : tensor<32768xf32> -> tensor<1xf32>
  %all = graph.join %part : tensor<1xf32> -> tensor<32768xf32>
  return %all : tensor<32768xf32>
}

// -----

// expected-warning @below {{--shard-optimizer has no effect}}
func.func @main(%x: tensor<8xf32>) -> tensor<8xbf16> {
  %y = graph.cast %x : tensor<8xf32> -> tensor<8xbf16>
  return %y : tensor<8xbf16>
}
