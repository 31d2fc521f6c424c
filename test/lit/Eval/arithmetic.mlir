// The values of arithmetic primitives, as written and after expansion.
// RUN: sn-opt %s --graph-evaluate | FileCheck %s
// RUN: sn-opt %s --graph-inline-composites --graph-expand-primitives -o %t
// RUN: not grep -E "graph\.(scan|sort|random)" %t
// RUN: sn-opt %t --graph-evaluate | FileCheck %s
// RUN: sn-opt %s --graph-expand-primitives="max-inputs=3 max-outputs=1 max-operations=1" \
// RUN:   --graph-eliminate-duplicates --graph-evaluate | FileCheck %s

// CHECK-LABEL: func.func @integers_are_total(
// CHECK-NEXT:    dense<[-3, 0, -9223372036854775808, 0]>
// CHECK-NEXT:    dense<[-1, 0, 0, -8]>
// CHECK-NEXT:    dense<[-28, 5, 0, 0]>
// CHECK-NEXT:    dense<[-2, 5, -1, -1]>
// CHECK-NEXT:    dense<7> : tensor<4xi8>
!i = tensor<4xi64>
func.func @integers_are_total() -> (!i, !i, !i, !i, tensor<4xi8>) {
  %a = graph.constant dense<[-7, 5, -9223372036854775808, -8]> : !i
  %b = graph.constant dense<[2, 0, -1, 64]> : !i
  %r:5 = graph.map %a, %b : (!i, !i) -> (!i, !i, !i, !i, tensor<4xi8>) with (%x: i64, %y: i64) {
    %div = arith.divsi %x, %y : i64
    %rem = arith.remsi %x, %y : i64
    %left = arith.shli %x, %y : i64
    %right = arith.shrsi %x, %y : i64
    %c = arith.constant 263 : i64
    graph.yield %div, %rem, %left, %right, %c : i64, i64, i64, i64, i64
  }
  return %r#0, %r#1, %r#2, %r#3, %r#4 : !i, !i, !i, !i, tensor<4xi8>
}

// 257 is halfway between two bf16 values, and goes to the even one.
// CHECK-LABEL: func.func @rounding_and_comparison(
// CHECK-NEXT:    dense<[2.540000e+02, 0x7FC00000, -1.000000e+00]>
// CHECK-NEXT:    dense<[true, false, false]>
func.func @rounding_and_comparison() -> (tensor<3xf32>, tensor<3xi1>) {
  %a = graph.constant dense<[257.0, 0x7FC00000, 1.0]> : tensor<3xf32>
  %r:2 = graph.map %a : (tensor<3xf32>) -> (tensor<3xf32>, tensor<3xi1>) with (%x: f32) {
    %four = arith.constant 4.0 : f32
    %two = math.sqrt %four : f32
    %rounded = graph.round %x to bf16 : f32
    %y = arith.subf %rounded, %two : f32
    %above = arith.cmpf ogt, %x, %two : f32
    graph.yield %y, %above : f32, i1
  }
  return %r#0, %r#1 : tensor<3xf32>, tensor<3xi1>
}

// CHECK-LABEL: func.func @casts(
// CHECK-NEXT:    dense<[-1, 300, -9223372036854775808, 0]>
// CHECK-NEXT:    dense<[255, 44, 0, 0]>
// CHECK-NEXT:    dense<[true, true, true, false]>
func.func @casts() -> (!i, tensor<4xui8>, tensor<4xi1>) {
  %a = graph.constant dense<[-1.9, 300.5, 0x7FC00000, -0.0]> : tensor<4xf32>
  %0 = graph.cast %a : tensor<4xf32> -> !i
  %1 = graph.cast %a : tensor<4xf32> -> tensor<4xui8>
  %2 = graph.cast %a : tensor<4xf32> -> tensor<4xi1>
  return %0, %1, %2 : !i, tensor<4xui8>, tensor<4xi1>
}

// CHECK-LABEL: func.func @arg_max(
// CHECK-NEXT:    dense<[1, 0]>
func.func @arg_max() -> tensor<2xi64> {
  %a = graph.constant dense<[[1, 9, 3], [7, 2, 4]]> : tensor<2x3xi8>
  %columns = graph.iota dim 1 : tensor<2x3xi64>
  %r:2 = graph.reduce %a, %columns dims [1] initial [-128, 0]
      : (tensor<2x3xi8>, tensor<2x3xi64>) -> (tensor<2xi64>, tensor<2xi64>)
      with (%best: i64, %where: i64, %x: i64, %column: i64) {
    %better = arith.cmpi sgt, %x, %best : i64
    %0 = arith.select %better, %x, %best : i64
    %1 = arith.select %better, %column, %where : i64
    graph.yield %0, %1 : i64, i64
  }
  return %r#1 : tensor<2xi64>
}

// CHECK-LABEL: func.func @contractions(
// CHECK-NEXT{LITERAL}: dense<[[401, 804], [502, 1008], [603, 1212]]>
// CHECK-NEXT:    dense<[true, false]>
// CHECK-NEXT:    dense<6.250000e+00>
func.func @contractions() -> (tensor<3x2xi64>, tensor<2xi1>, tensor<f32>) {
  %a = graph.constant dense<[[1, 100], [4, 200]]> : tensor<2x2xui8>
  %b = graph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = graph.contract %a [0, 2], %b [2, 1] -> [1, 0]
      : (tensor<2x2xui8>, tensor<2x3xi32>) -> tensor<3x2xi64>
  %p = graph.constant dense<[[true, true, false], [false, false, true]]> : tensor<2x3xi1>
  %q = graph.constant dense<[[true, true, false], [true, true, false]]> : tensor<2x3xi1>
  %1 = graph.contract %p [0, 1], %q [0, 1] -> [0] : (tensor<2x3xi1>, tensor<2x3xi1>) -> tensor<2xi1>
  %v = graph.constant dense<[1.5, 2.0]> : tensor<2xbf16>
  %2 = graph.contract %v [0], %v [0] -> [] : (tensor<2xbf16>, tensor<2xbf16>) -> tensor<f32>
  return %0, %1, %2 : tensor<3x2xi64>, tensor<2xi1>, tensor<f32>
}

// Joining digits is associative, but not commutative.
// CHECK-LABEL: func.func @scan_keeps_the_order(
// CHECK-NEXT{LITERAL}: dense<[[1, 12, 123, 1234, 12345], [9, 98, 987, 9876, 98765]]>
func.func @scan_keeps_the_order() -> tensor<2x5xi64> {
  %digits = graph.constant dense<[[1, 2, 3, 4, 5], [9, 8, 7, 6, 5]]> : tensor<2x5xi8>
  %tens = graph.constant dense<10> : tensor<2x5xi8>
  %r:2 = graph.scan %digits, %tens dim 1 initial [0, 1]
      : (tensor<2x5xi8>, tensor<2x5xi8>) -> (tensor<2x5xi64>, tensor<2x5xi64>)
      with (%head: i64, %headScale: i64, %tail: i64, %tailScale: i64) {
    %shifted = arith.muli %head, %tailScale : i64
    %joined = arith.addi %shifted, %tail : i64
    %scale = arith.muli %headScale, %tailScale : i64
    graph.yield %joined, %scale : i64, i64
  }
  return %r#0 : tensor<2x5xi64>
}

// CHECK-LABEL: func.func @sort_is_stable_with_nan_largest(
// CHECK-NEXT:    dense<[4, 2, 0, 3, 1, 5]>
// CHECK-NEXT:    dense<[1, 5, 0, 3, 2, 4]>
// CHECK-NEXT:    dense<[0x7FC00000, 0x7FC00000, 2.000000e+00, 2.000000e+00, 1.000000e+00, 0xFF800000]>
!six = tensor<6xf32>
func.func @sort_is_stable_with_nan_largest() -> (tensor<6xi64>, tensor<6xi64>, !six) {
  %a = graph.constant dense<[2.0, 0x7FC00000, 1.0, 2.0, 0xFF800000, 0x7FC00000]> : !six
  %up:2 = graph.sort %a dim 0 : (!six) -> (!six, tensor<6xi64>)
  %down:2 = graph.sort %a dim 0 descending : (!six) -> (!six, tensor<6xi64>)
  return %up#1, %down#1, %down#0 : tensor<6xi64>, tensor<6xi64>, !six
}

// The values times 2^24, worked out from the formula in GraphOps.td with Python's integers.
// CHECK-LABEL: func.func @random(
// CHECK-NEXT{LITERAL}: dense<[[16198311, 5106253], [3705704, 1880049]]>
func.func @random() -> tensor<2x2xi64> {
  %seed = graph.constant dense<42> : tensor<i64>
  %r = graph.random %seed stream 3 : tensor<i64> -> tensor<2x2xf32>
  %0 = graph.map %r : (tensor<2x2xf32>) -> tensor<2x2xi64> with (%x: f32) {
    %scale = arith.constant 16777216.0 : f32
    %scaled = arith.mulf %x, %scale : f32
    %bits = arith.fptosi %scaled : f32 to i64
    graph.yield %bits : i64
  }
  return %0 : tensor<2x2xi64>
}

// CHECK-LABEL: func.func @unwindow(
// CHECK-NEXT:    dense<[1, 0, 10, 2, 100, 20, 3, 200, 30, 0, 300, 0]>
// CHECK-NEXT:    dense<[1, 12, 123, 230, 300]>
func.func @unwindow() -> (tensor<12xi64>, tensor<5xi64>) {
  %w = graph.constant dense<[[1, 2, 3], [10, 20, 30], [100, 200, 300]]> : tensor<3x3xi16>
  %0 = graph.unwindow %w dim 0 stride 2 dilation 3 : tensor<3x3xi16> -> tensor<12xi64>
  %1 = graph.unwindow %w dim 0 stride 1 dilation 1 : tensor<3x3xi16> -> tensor<5xi64>
  return %0, %1 : tensor<12xi64>, tensor<5xi64>
}
