// RUN: sn-opt %s --flow-set-target=arch=tiny --convert-graph-to-flow | FileCheck %s

// Padding and windows are the address pattern of a convolution.
// CHECK-LABEL: func.func @convolution(
// CHECK-SAME:    %[[X:[^:]+]]: tensor<9xf32>, %[[W:[^:]+]]: tensor<3xf32>
// CHECK-NEXT:    flow.stage (%[[X]], %[[W]]) <contract loops [5, reduce 3]
// CHECK-NEXT:      reads tensor<9xf32>[2 * d0 + d1 - 1] where [2 * d0 + d1 - 1 < 9]
// CHECK-NEXT:      reads tensor<3xf32>[d1]
func.func @convolution(%x: tensor<9xf32>, %w: tensor<3xf32>) -> tensor<5xf32> {
  %p = graph.pad %x low [1] high [1] fill(0.0 : f32) : tensor<9xf32> -> tensor<11xf32>
  %v = graph.window %p dim 0 stride 2 dilation 1 : tensor<11xf32> -> tensor<5x3xf32>
  %y = graph.contract %v [0, 1], %w [1] -> [0] : (tensor<5x3xf32>, tensor<3xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// Flattening a transpose splits the reader's loop, and copies nothing.
// CHECK-LABEL: func.func @reshape_splits_a_loop(
// CHECK-NEXT:    <map loops [6, 4]
// CHECK-NEXT:      reads tensor<4x6xf32>[d1, d0]
// CHECK-NEXT:      writes tensor<24xbf16>[4 * d0 + d1]
// CHECK-NOT:     flow.stage
func.func @reshape_splits_a_loop(%x: tensor<4x6xf32>) -> tensor<24xbf16> {
  %t = graph.transpose %x [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  %r = graph.reshape %t : tensor<6x4xf32> -> tensor<24xf32>
  %y = graph.cast %r : tensor<24xf32> -> tensor<24xbf16>
  return %y : tensor<24xbf16>
}

// Rows of 6 do not divide into digits of 4.
// CHECK-LABEL: func.func @reshape_needs_a_copy(
// CHECK-NEXT:    %[[COPY:.+]] = flow.stage ({{.*}}) <map loops [6, 4]
// CHECK:         flow.stage (%[[COPY]]) <map loops [4, 6]
func.func @reshape_needs_a_copy(%x: tensor<4x6xf32>) -> tensor<4x6xbf16> {
  %t = graph.transpose %x [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  %r = graph.reshape %t : tensor<6x4xf32> -> tensor<4x6xf32>
  %y = graph.cast %r : tensor<4x6xf32> -> tensor<4x6xbf16>
  return %y : tensor<4x6xbf16>
}

// CHECK-LABEL: func.func @fusion_keeps_the_rounding(
// CHECK-NEXT:    <reduce loops [reduce 8]
// CHECK:           %[[ROUNDED:.+]] = graph.round %{{.+}} to bf16
// CHECK-NEXT:      graph.yield %[[ROUNDED]]
// CHECK-NOT:     flow.stage
func.func @fusion_keeps_the_rounding(%x: tensor<8xf32>) -> tensor<f32> {
  %c = graph.cast %x : tensor<8xf32> -> tensor<8xbf16>
  %y = graph.reduce %c dims [0] initial [0.0 : f32] : (tensor<8xbf16>) -> tensor<f32>
      with (%a: f32, %b: f32) {
    %s = arith.addf %a, %b : f32
    graph.yield %s : f32
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: func.func @groups_stay_apart(
// CHECK-COUNT-2: flow.stage
func.func @groups_stay_apart(%x: tensor<8xf32>) -> tensor<8xf16> {
  %c = graph.cast %x {graph.group = 0} : tensor<8xf32> -> tensor<8xbf16>
  %y = graph.cast %c {graph.group = 1} : tensor<8xbf16> -> tensor<8xf16>
  return %y : tensor<8xf16>
}

// An index that is an iota needs no stream.
// CHECK-LABEL: func.func @gather_along_rows(
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<3x5xf32>, %[[COLUMN:[^:]+]]: tensor<3xi64>
// CHECK-NEXT:    flow.stage (%[[TABLE]], %[[COLUMN]]) <gather loops [3]
// CHECK-NEXT:      reads tensor<3x5xf32>[d0, 0]
// CHECK:           indirect [5 by 1]>
func.func @gather_along_rows(%table: tensor<3x5xf32>, %column: tensor<3xi64>) -> tensor<3xf32> {
  %row = graph.iota dim 0 : tensor<3xi64>
  %y = graph.gather %table[%row, %column]
      : (tensor<3x5xf32>, tensor<3xi64>, tensor<3xi64>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
