// RUN: sn-opt %s --split-input-file --graph-differentiate | FileCheck %s

// The groups are mirrored. The frozen weight and the input get no gradient, and the ReLU's gradient
// reads its result, so nothing more is saved.

// CHECK-LABEL: func.func @main(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    %[[SEED:.+]] = graph.parameter gradient ["seed/0"] fill(1.000000e+00 : f32)
// CHECK-NEXT:    %[[KEPT:.+]] = graph.parameter gradient ["grad/w"]
// CHECK-NOT:     graph.parameter gradient
// CHECK:         %[[Y:[^:]+]] = graph.composite "relu"
// CHECK:         %[[DY:[^:]+]] = graph.composite "relu" %[[Y]], %[[SEED]] group 1 rule "mlp"
// CHECK-SAME:      {graph.section_type = "bckwd"}
// CHECK:         %[[DW:[^:]+]] = graph.composite "linear" %[[DY]], %[[X]] group 1 rule "mlp"
// CHECK-NEXT:      graph.contract %{{.+}} [0, 1], %{{.+}} [0, 2] -> [1, 2]
// CHECK-NEXT:      graph.yield
// CHECK:         graph.assign %[[KEPT]] = %[[DW]] {graph.group = 1 : i64, graph.section_type = "bckwd"}
// CHECK-NEXT:    return %[[Y]]
func.func @main(%x: tensor<8x4xf32>) -> tensor<8x2xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<2x4xf32>
  %frozen = graph.parameter weight ["frozen"] : tensor<8x2xf32>
  %0 = graph.composite "linear" %x, %w, %frozen group 0 rule "mlp"
      : (tensor<8x4xf32>, tensor<2x4xf32>, tensor<8x2xf32>) -> tensor<8x2xf32>
      with (%a: tensor<8x4xf32>, %b: tensor<2x4xf32>, %c: tensor<8x2xf32>) {
    %product = graph.contract %a [0, 2], %b [1, 2] -> [0, 1]
        : (tensor<8x4xf32>, tensor<2x4xf32>) -> tensor<8x2xf32>
    %sum = graph.map %product, %c : (tensor<8x2xf32>, tensor<8x2xf32>) -> tensor<8x2xf32>
        with (%p: f32, %q: f32) {
      %r = arith.addf %p, %q : f32
      graph.yield %r : f32
    }
    graph.yield %sum : tensor<8x2xf32>
  }
  %1 = graph.composite "relu" %0 group 0 rule "mlp" : (tensor<8x2xf32>) -> tensor<8x2xf32>
      with (%a: tensor<8x2xf32>) {
    %y = graph.map %a : (tensor<8x2xf32>) -> tensor<8x2xf32> with (%p: f32) {
      %zero = arith.constant 0.0 : f32
      %r = arith.maximumf %p, %zero : f32
      graph.yield %r : f32
    }
    graph.yield %y : tensor<8x2xf32>
  }
  return %1 : tensor<8x2xf32>
}

// -----

// The reduction is saved, without its broadcast. The cheap map on it is computed again.

// CHECK-LABEL: func.func @main(
// CHECK:         %[[FORWARD:.+]]:2 = graph.composite "scale"
// CHECK-SAME:      -> (tensor<8x4xf32>, tensor<8xf32>)
// CHECK:         graph.composite "scale" %[[FORWARD]]#1,
// CHECK-SAME:      "bckwd"
// CHECK-NOT:       graph.reduce
// CHECK:           graph.broadcast
// CHECK:           arith.subf
// CHECK:         graph.assign
func.func @main(%x: tensor<8x4xf32>) -> tensor<8x4xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<8x4xf32>
  %0 = graph.composite "scale" %x, %w : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
      with (%a: tensor<8x4xf32>, %b: tensor<8x4xf32>) {
    %sums = graph.reduce %a dims [1] initial [0.0 : f32] : (tensor<8x4xf32>) -> tensor<8xf32>
        with (%p: f32, %q: f32) {
      %r = arith.addf %p, %q : f32
      graph.yield %r : f32
    }
    %column = graph.reshape %sums : tensor<8xf32> -> tensor<8x1xf32>
    %wide = graph.broadcast %column : tensor<8x1xf32> -> tensor<8x4xf32>
    %centered = graph.map %a, %wide : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
        with (%p: f32, %q: f32) {
      %r = arith.subf %p, %q : f32
      graph.yield %r : f32
    }
    %y = graph.map %centered, %b : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
        with (%p: f32, %q: f32) {
      %r = arith.mulf %p, %q : f32
      graph.yield %r : f32
    }
    graph.yield %y : tensor<8x4xf32>
  }
  return %0 : tensor<8x4xf32>
}

// -----

// A table that is also multiplied needs no zeros: its rows are added into the product's gradient,
// which is FP32 although the table is not.

// CHECK-LABEL: func.func @main(
// CHECK:         %[[D:.+]]:2 = graph.composite "contract" {{.*}}"bckwd"
// CHECK:         graph.composite "gather" %[[D]]#1, {{.*}}"bckwd"
// CHECK-NEXT:      graph.scatter {{.*}} -> tensor<9x4xf32>
// CHECK-NEXT:        arith.addf
func.func @main(%ids: tensor<3xi64>) -> tensor<3x9xf32> {
  %table = graph.parameter weight ["table"] trainable : tensor<9x4xbf16>
  %rows = graph.gather %table[%ids] : (tensor<9x4xbf16>, tensor<3xi64>) -> tensor<3x4xbf16>
  %logits = graph.contract %rows [0, 2], %table [1, 2] -> [0, 1]
      : (tensor<3x4xbf16>, tensor<9x4xbf16>) -> tensor<3x9xf32>
  return %logits : tensor<3x9xf32>
}
