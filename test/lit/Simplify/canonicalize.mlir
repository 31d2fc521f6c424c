// RUN: sn-opt %s --graph-canonicalize | FileCheck %s

// CHECK-LABEL: func.func @identities(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    return %[[X]] :
func.func @identities(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = graph.reshape %x : tensor<2x3xf32> -> tensor<2x3xf32>
  %1 = graph.transpose %0 [0, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  %2 = graph.broadcast %1 : tensor<2x3xf32> -> tensor<2x3xf32>
  %3 = graph.slice %2 dim 1 start 0 step 1 : tensor<2x3xf32> -> tensor<2x3xf32>
  %4 = graph.pad %3 low [0, 0] high [0, 0] fill(1.0 : f32) : tensor<2x3xf32> -> tensor<2x3xf32>
  %5 = graph.concat %4 dim 0 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %6 = graph.cast %5 : tensor<2x3xf32> -> tensor<2x3xf32>
  return %6 : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @same_type_but_another_order(
// CHECK-NEXT:    graph.transpose
// CHECK-NEXT:    graph.slice
func.func @same_type_but_another_order(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = graph.transpose %x [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  %1 = graph.slice %0 dim 0 start 1 step -1 : tensor<2x2xf32> -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @chains(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    %[[T:.+]] = graph.transpose %[[X]] [0, 2, 1] {graph.group = 2 : i64}
// CHECK-NEXT:    %[[R:.+]] = graph.reshape %[[T]] : tensor<2x4x3xf32> -> tensor<24x1x1xf32>
// CHECK-NEXT:    %[[S:.+]] = graph.slice %[[R]] dim 0 start 19 step -6 :
// CHECK-NEXT:    %[[B:.+]] = graph.broadcast %[[S]] : tensor<3x1x1xf32> -> tensor<3x5x6xf32>
// CHECK-NEXT:    return %[[B]]
func.func @chains(%x: tensor<2x3x4xf32>) -> tensor<3x5x6xf32> {
  %0 = graph.transpose %x [1, 2, 0] {graph.group = 1} : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %1 = graph.transpose %0 [2, 1, 0] {graph.group = 2} : tensor<3x4x2xf32> -> tensor<2x4x3xf32>
  %2 = graph.reshape %1 : tensor<2x4x3xf32> -> tensor<24xf32>
  %3 = graph.reshape %2 : tensor<24xf32> -> tensor<24x1x1xf32>
  %4 = graph.slice %3 dim 0 start 1 step 2 : tensor<24x1x1xf32> -> tensor<10x1x1xf32>
  %5 = graph.slice %4 dim 0 start 9 step -3 : tensor<10x1x1xf32> -> tensor<3x1x1xf32>
  %6 = graph.broadcast %5 : tensor<3x1x1xf32> -> tensor<3x5x1xf32>
  %7 = graph.broadcast %6 : tensor<3x5x1xf32> -> tensor<3x5x6xf32>
  return %7 : tensor<3x5x6xf32>
}

// CHECK-LABEL: func.func @widen_then_narrow_folds(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    return %[[X]] :
func.func @widen_then_narrow_folds(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %0 = graph.cast %x : tensor<4xbf16> -> tensor<4xf32>
  %1 = graph.cast %0 : tensor<4xf32> -> tensor<4xbf16>
  return %1 : tensor<4xbf16>
}

// CHECK-LABEL: func.func @rounding_stays(
// CHECK-COUNT-4: graph.cast
func.func @rounding_stays(%x: tensor<4xf32>) -> tensor<4xi64> {
  %0 = graph.cast %x : tensor<4xf32> -> tensor<4xbf16>
  %1 = graph.cast %0 : tensor<4xbf16> -> tensor<4xf16>
  %2 = graph.cast %1 : tensor<4xf16> -> tensor<4xi32>
  %3 = graph.cast %2 : tensor<4xi32> -> tensor<4xi64>
  return %3 : tensor<4xi64>
}

// CHECK-LABEL: func.func @dead_results(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    graph.map %[[X]] {graph.rule = "r"} : (tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT:      %[[LOG:.+]] = math.log
// CHECK-NEXT:      graph.yield %[[LOG]] : f32
func.func @dead_results(%x: tensor<4xf32>) -> tensor<4xf32> {
  %b = graph.slice %x dim 0 start 3 step -1 : tensor<4xf32> -> tensor<4xf32>
  %m:2 = graph.map %b, %x {graph.rule = "r"}
      : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) with (%p: f32, %q: f32) {
    %exp = math.exp %p : f32
    %log = math.log %q : f32
    graph.yield %exp, %log : f32, f32
  }
  return %m#1 : tensor<4xf32>
}

// The gradient of a maximum depends on whether it also gives positions.
// CHECK-LABEL: func.func @composites_keep_their_results(
// CHECK-NEXT:    :2 = graph.composite
func.func @composites_keep_their_results(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r:2 = graph.composite "max" %x : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xi64>)
      with (%a: tensor<4xf32>) {
    %places = graph.iota dim 0 : tensor<4xi64>
    graph.yield %a, %places : tensor<4xf32>, tensor<4xi64>
  }
  return %r#0 : tensor<4xf32>
}

// arith would turn this into an extension, and reorder or fold the rest.
// CHECK-LABEL: func.func @scalar_regions_stay(
// CHECK-NEXT:    graph.map
// CHECK-NEXT:      arith.constant 1
// CHECK-NEXT:      arith.constant 0
// CHECK-NEXT:      arith.divsi
// CHECK-NEXT:      arith.select
func.func @scalar_regions_stay(%x: tensor<4xi1>) -> tensor<4xi64> {
  %0 = graph.map %x : (tensor<4xi1>) -> tensor<4xi64> with (%c: i1) {
    %one = arith.constant 1 : i64
    %zero = arith.constant 0 : i64
    %quotient = arith.divsi %zero, %one : i64
    %y = arith.select %c, %one, %quotient : i64
    graph.yield %y : i64
  }
  return %0 : tensor<4xi64>
}
