// RUN: sn-opt %s --flow-set-target --graph-simplify-lookups | FileCheck %s

// CHECK-LABEL: func.func @decoded(
// CHECK:         %[[CODES:.+]] = graph.gather {{.+}} -> tensor<2x8x4xi8>
// CHECK:         graph.cast %[[CODES]]
func.func @decoded(%ids: tensor<2xi64>) -> tensor<2x8x4xf32> {
  %codes = graph.parameter buffer ["codes"] : tensor<6x8x4xi8>
  %wide = graph.cast %codes : tensor<6x8x4xi8> -> tensor<6x8x4xf32>
  %own = graph.gather %wide[%ids] : (tensor<6x8x4xf32>, tensor<2xi64>) -> tensor<2x8x4xf32>
  return %own : tensor<2x8x4xf32>
}

// CHECK-LABEL: func.func @within_a_row(
// CHECK-NOT:     graph.gather
// CHECK:         graph.reduce
func.func @within_a_row(%x: tensor<8xbf16>, %flags: tensor<2xi1>) -> tensor<2xf32> {
  %row = graph.cast %x : tensor<8xbf16> -> tensor<8xf32>
  %at = graph.cast %flags : tensor<2xi1> -> tensor<2xi64>
  %picked = graph.gather %row[%at] : (tensor<8xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %picked : tensor<2xf32>
}

// An index may be out of range, which must stop the run.
// CHECK-LABEL: func.func @unbounded(
// CHECK:         graph.gather
func.func @unbounded(%x: tensor<8xbf16>, %at: tensor<2xi64>) -> tensor<2xf32> {
  %row = graph.cast %x : tensor<8xbf16> -> tensor<8xf32>
  %picked = graph.gather %row[%at] : (tensor<8xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %picked : tensor<2xf32>
}

// Looking up first would take a gather for each of 3^8 paths.
// CHECK-LABEL: func.func @read_many_times_over(
// CHECK-NOT:     graph.gather
// CHECK:         graph.gather {{.+}} -> tensor<2x8x6561xf32>
func.func @read_many_times_over(%ids: tensor<2xi64>) -> tensor<2x8x6561xf32> {
  %v0 = graph.parameter weight ["w"] : tensor<6x8x1xf32>
  %v1 = graph.concat %v0, %v0, %v0 dim 2
      : (tensor<6x8x1xf32>, tensor<6x8x1xf32>, tensor<6x8x1xf32>) -> tensor<6x8x3xf32>
  %v2 = graph.concat %v1, %v1, %v1 dim 2
      : (tensor<6x8x3xf32>, tensor<6x8x3xf32>, tensor<6x8x3xf32>) -> tensor<6x8x9xf32>
  %v3 = graph.concat %v2, %v2, %v2 dim 2
      : (tensor<6x8x9xf32>, tensor<6x8x9xf32>, tensor<6x8x9xf32>) -> tensor<6x8x27xf32>
  %v4 = graph.concat %v3, %v3, %v3 dim 2
      : (tensor<6x8x27xf32>, tensor<6x8x27xf32>, tensor<6x8x27xf32>) -> tensor<6x8x81xf32>
  %v5 = graph.concat %v4, %v4, %v4 dim 2
      : (tensor<6x8x81xf32>, tensor<6x8x81xf32>, tensor<6x8x81xf32>) -> tensor<6x8x243xf32>
  %v6 = graph.concat %v5, %v5, %v5 dim 2
      : (tensor<6x8x243xf32>, tensor<6x8x243xf32>, tensor<6x8x243xf32>) -> tensor<6x8x729xf32>
  %v7 = graph.concat %v6, %v6, %v6 dim 2
      : (tensor<6x8x729xf32>, tensor<6x8x729xf32>, tensor<6x8x729xf32>) -> tensor<6x8x2187xf32>
  %v8 = graph.concat %v7, %v7, %v7 dim 2
      : (tensor<6x8x2187xf32>, tensor<6x8x2187xf32>, tensor<6x8x2187xf32>) -> tensor<6x8x6561xf32>
  %own = graph.gather %v8[%ids] : (tensor<6x8x6561xf32>, tensor<2xi64>) -> tensor<2x8x6561xf32>
  return %own : tensor<2x8x6561xf32>
}
