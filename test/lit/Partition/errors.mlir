// RUN: sn-opt %s --split-input-file --verify-diagnostics --flow-set-target=chips=2 \
// RUN:   --graph-partition=mode=batch

// expected-error @below {{needs an input whose first dimension is 2 or more}}
module {
  func.func @main(%x: tensor<1x8xf32>) -> tensor<1x8xf32> {
    return %x : tensor<1x8xf32>
  }
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{names the unknown collective "broadcast"}}
  %y = graph.exchange "broadcast" %x : tensor<4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{needs a result whose first dimension counts two or more chips}}
  %y = graph.exchange "all_gather" %x : tensor<4xf32> -> tensor<1x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @below {{needs an input of type 'tensor<2x4xf32>'}}
  %y = graph.exchange "all_to_all" %x : tensor<4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{is not a primitive; run --graph-inline-composites}}
  %y = graph.composite "clone" %x : (tensor<8xf32>) -> tensor<8xf32> with (%a: tensor<8xf32>) {
    graph.yield %a : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}
