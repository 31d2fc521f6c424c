// RUN: sn-opt %s --flow-set-target --graph-tile-convolutions=tile=4 | FileCheck %s
// RUN: sn-opt %s --flow-set-target --graph-tile-convolutions | FileCheck %s --check-prefix=FITS

// FITS-NOT: graph.transpose

// Three tiles of 4 need 6 elements of the first result, and 8 of the input. The mask keeps the
// first result's 10 elements, which the first tile starts one before.
// CHECK-LABEL: func.func @two_layers(
// CHECK:         graph.window {{.*}} stride 4 {{.*}} -> tensor<2x3x8xf32>
// CHECK:         %[[FIRST:.+]] = graph.contract {{.*}} {graph.group = 1 : i64} {{.*}} -> tensor<3x2x6xf32>
// CHECK:         %[[MASKED:.+]] = graph.map %[[FIRST]],
// CHECK-DAG:       arith.constant 1 : i64
// CHECK-DAG:       arith.constant 11 : i64
// CHECK:         %[[WINDOWS:.+]] = graph.window %[[MASKED]] dim 2
// CHECK:         graph.contract %[[WINDOWS]] {{.*}} -> tensor<3x2x4xf32>
// CHECK:         %[[WHOLE:.+]] = graph.slice {{.*}} : tensor<2x12xf32> -> tensor<2x10xf32>
// CHECK-NEXT:    return %[[WHOLE]]
func.func @two_layers(%x: tensor<2x10xf32>, %w: tensor<2x2x3xf32>) -> tensor<2x10xf32> {
  %padded0 = graph.pad %x low [0, 1] high [0, 1] fill(0.0 : f32) {graph.group = 1}
      : tensor<2x10xf32> -> tensor<2x12xf32>
  %windows0 = graph.window %padded0 dim 1 stride 1 dilation 1 {graph.group = 1}
      : tensor<2x12xf32> -> tensor<2x10x3xf32>
  %y0 = graph.contract %windows0 [0, 1, 2], %w [3, 0, 2] -> [3, 1] {graph.group = 1}
      : (tensor<2x10x3xf32>, tensor<2x2x3xf32>) -> tensor<2x10xf32>
  %padded1 = graph.pad %y0 low [0, 1] high [0, 1] fill(0.0 : f32) {graph.group = 1}
      : tensor<2x10xf32> -> tensor<2x12xf32>
  %windows1 = graph.window %padded1 dim 1 stride 1 dilation 1 {graph.group = 1}
      : tensor<2x12xf32> -> tensor<2x10x3xf32>
  %y1 = graph.contract %windows1 [0, 1, 2], %w [3, 0, 2] -> [3, 1] {graph.group = 1}
      : (tensor<2x10x3xf32>, tensor<2x2x3xf32>) -> tensor<2x10xf32>
  return %y1 : tensor<2x10xf32>
}

// CHECK-LABEL: func.func @two_groups(
// CHECK-NOT:     graph.transpose
// CHECK:         return
func.func @two_groups(%x: tensor<2x10xf32>, %w: tensor<2x2x3xf32>) -> tensor<2x10xf32> {
  %padded0 = graph.pad %x low [0, 1] high [0, 1] fill(0.0 : f32) {graph.group = 1}
      : tensor<2x10xf32> -> tensor<2x12xf32>
  %windows0 = graph.window %padded0 dim 1 stride 1 dilation 1 {graph.group = 1}
      : tensor<2x12xf32> -> tensor<2x10x3xf32>
  %y0 = graph.contract %windows0 [0, 1, 2], %w [3, 0, 2] -> [3, 1] {graph.group = 1}
      : (tensor<2x10x3xf32>, tensor<2x2x3xf32>) -> tensor<2x10xf32>
  %padded1 = graph.pad %y0 low [0, 1] high [0, 1] fill(0.0 : f32) {graph.group = 2}
      : tensor<2x10xf32> -> tensor<2x12xf32>
  %windows1 = graph.window %padded1 dim 1 stride 1 dilation 1 {graph.group = 2}
      : tensor<2x12xf32> -> tensor<2x10x3xf32>
  %y1 = graph.contract %windows1 [0, 1, 2], %w [3, 0, 2] -> [3, 1] {graph.group = 2}
      : (tensor<2x10x3xf32>, tensor<2x2x3xf32>) -> tensor<2x10xf32>
  return %y1 : tensor<2x10xf32>
}
