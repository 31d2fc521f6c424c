// RUN: sn-opt %s --flow-set-target=arch=tiny --convert-graph-to-flow --flow-refine-loops \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @heads(
// CHECK-NEXT:    <contract loops [3, 8, reduce 5]
// CHECK-NEXT:      reads tensor<3x8x5xf32>[d0, d1, d2]
// CHECK:           writes tensor<3x8xf32>[d0, d1]
func.func @heads(%w: tensor<24x5xf32>, %x: tensor<5xf32>) -> tensor<8x3xf32> {
  %y = graph.contract %w [0, 1], %x [1] -> [0] : (tensor<24x5xf32>, tensor<5xf32>) -> tensor<24xf32>
  %h = graph.reshape %y : tensor<24xf32> -> tensor<3x8xf32>
  %t = graph.transpose %h [1, 0] : tensor<3x8xf32> -> tensor<8x3xf32>
  return %t : tensor<8x3xf32>
}

// Rows of 6 and rows of 4 have no digits in common.
// CHECK-LABEL: func.func @incompatible(
// CHECK-NEXT:    <contract loops [4, 6]
func.func @incompatible(%a: tensor<4xf32>, %b: tensor<6xf32>) -> tensor<4x6xf32> {
  %y = graph.contract %a [0], %b [1] -> [0, 1] : (tensor<4xf32>, tensor<6xf32>) -> tensor<4x6xf32>
  %h = graph.reshape %y : tensor<4x6xf32> -> tensor<6x4xf32>
  %t = graph.transpose %h [1, 0] : tensor<6x4xf32> -> tensor<4x6xf32>
  return %t : tensor<4x6xf32>
}
