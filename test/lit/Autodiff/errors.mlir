// RUN: sn-opt %s --split-input-file --graph-differentiate --graph-apply-optimizer \
// RUN:   --verify-diagnostics

// expected-error @below {{output 0 is int64, so it cannot be the loss}}
func.func @main(%ids: tensor<4xi64>) -> tensor<4xi64> {
  return %ids : tensor<4xi64>
}

// -----

// expected-error @below {{the loss depends on no parameter that is trained}}
func.func @main() -> tensor<4xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<4xf32>
  %y = graph.composite "detach" %w : (tensor<4xf32>) -> tensor<4xf32> with (%a: tensor<4xf32>) {
    graph.yield %a : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

// expected-error @below {{the forward pass changes 'w', so it cannot also be trained}}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<4xf32>
  graph.assign %w = %x : tensor<4xf32>
  return %w : tensor<4xf32>
}

// -----

// expected-error @below {{training needs the name 'seed/0', which the model has already}}
func.func @main() -> tensor<4xf32> {
  %w = graph.parameter weight ["seed/0"] trainable : tensor<4xf32>
  return %w : tensor<4xf32>
}

// -----

func.func @main(%ids: tensor<4xi64>) -> tensor<4xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<4xf32>
  // expected-error @below {{the operator cannot be differentiated: a scatter has a gradient only if}}
  %y = graph.scatter %w[%ids], %w : (tensor<4xf32>, tensor<4xi64>, tensor<4xf32>) -> tensor<4xf32>
      with (%old: f32, %new: f32) {
    %r = arith.divf %old, %new : f32
    graph.yield %r : f32
  }
  return %y : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{has layers; run --graph-unroll-repeats=layers first}}
  %0 = graph.repeat 2 layers "l" carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// -----

// expected-error @below {{training needs a 'func.func @main' of one block}}
module {}
