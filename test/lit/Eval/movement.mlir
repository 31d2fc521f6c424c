// The values of views and data movement, as written and after expansion.
// RUN: sn-opt %s --graph-evaluate | FileCheck %s
// RUN: sn-opt %s --graph-inline-composites --graph-expand-primitives -o %t
// RUN: sn-opt %t --graph-evaluate | FileCheck %s
// RUN: sn-opt %s --graph-expand-primitives="max-inputs=3 max-outputs=1 max-operations=1" \
// RUN:   --graph-eliminate-duplicates --graph-evaluate | FileCheck %s

!m = tensor<2x3xi32>

// CHECK-LABEL: func.func @views(
// CHECK-NEXT{LITERAL}: dense<[[[1, 4]], [[2, 5]], [[3, 6]]]>
// CHECK-NEXT{LITERAL}: dense<[[3, 1], [6, 4]]>
// CHECK-NEXT{LITERAL}: dense<[[9, 1, 2, 3], [9, 4, 5, 6], [9, 9, 9, 9]]>
// CHECK-NEXT{LITERAL}: dense<[[1, 4], [3, 6]]>
// CHECK-NEXT{LITERAL}: dense<[[0, 0, 0], [1, 1, 1]]>
func.func @views()
    -> (tensor<3x1x2xi32>, tensor<2x2xi32>, tensor<3x4xi32>, tensor<2x2xi32>, tensor<2x3xi64>) {
  %m = graph.constant dense<[[1, 2, 3], [4, 5, 6]]> : !m
  %cube = graph.reshape %m : !m -> tensor<2x3x1xi32>
  %0 = graph.transpose %cube [1, 2, 0] : tensor<2x3x1xi32> -> tensor<3x1x2xi32>
  %1 = graph.slice %m dim 1 start 2 step -2 : !m -> tensor<2x2xi32>
  %2 = graph.pad %m low [0, 1] high [1, 0] fill(9) : !m -> tensor<3x4xi32>
  %3 = graph.composite "unfold" %m : (!m) -> tensor<2x2xi32> with (%x: !m) {
    %line = graph.reshape %x : !m -> tensor<6xi32>
    %w = graph.window %line dim 0 stride 2 dilation 3 : tensor<6xi32> -> tensor<2x2xi32>
    graph.yield %w : tensor<2x2xi32>
  }
  %column = graph.iota dim 0 : tensor<2x1xi64>
  %4 = graph.broadcast %column : tensor<2x1xi64> -> tensor<2x3xi64>
  return %0, %1, %2, %3, %4
      : tensor<3x1x2xi32>, tensor<2x2xi32>, tensor<3x4xi32>, tensor<2x2xi32>, tensor<2x3xi64>
}

// CHECK-LABEL: func.func @concat(
// CHECK-NEXT{LITERAL}: dense<[[7, 1, 2, 3, 7, 7, 1, 2, 3], [8, 4, 5, 6, 8, 8, 4, 5, 6]]>
!column = tensor<2x1xi32>
func.func @concat() -> tensor<2x9xi32> {
  %m = graph.constant dense<[[1, 2, 3], [4, 5, 6]]> : !m
  %c = graph.constant dense<[[7], [8]]> : !column
  %none = graph.constant dense<> : tensor<2x0xi32>
  %0 = graph.concat %c, %m, %none, %c, %c, %m dim 1
      : (!column, !m, tensor<2x0xi32>, !column, !column, !m) -> tensor<2x9xi32>
  return %0 : tensor<2x9xi32>
}

// CHECK-LABEL: func.func @rows(
// CHECK-NEXT{LITERAL}: dense<[[4, 5, 6], [4, 5, 6]]>
// CHECK-NEXT{LITERAL}: dense<[[1, 2, 3], [40, 50, 60]]>
// CHECK-NEXT{LITERAL}: dense<[[1, 2, 3], [-46, -65, -84]]>
func.func @rows() -> (!m, !m, !m) {
  %m = graph.constant dense<[[1, 2, 3], [4, 5, 6]]> : !m
  %u = graph.constant dense<[[10, 20, 30], [40, 50, 60]]> : !m
  %i = graph.constant dense<1> : tensor<2xui8>
  %0 = graph.gather %m[%i] : (!m, tensor<2xui8>) -> !m
  %1 = graph.scatter %m[%i], %u : (!m, tensor<2xui8>, !m) -> !m
  %2 = graph.scatter %m[%i], %u : (!m, tensor<2xui8>, !m) -> !m with (%old: i64, %new: i64) {
    %difference = arith.subi %old, %new : i64
    graph.yield %difference : i64
  }
  return %0, %1, %2 : !m, !m, !m
}

// CHECK-LABEL: func.func @four_indices(
// CHECK-NEXT:    dense<[3, 8]>
// CHECK-NEXT:    dense<[0, 1, 2, 0, 4, 5, 6, 7, 1, 9, 10, 11]>
!table = tensor<2x1x3x2xi64>
!i = tensor<2xi64>
func.func @four_indices() -> (!i, tensor<12xi64>) {
  %line = graph.iota dim 0 : tensor<12xi64>
  %t = graph.reshape %line : tensor<12xi64> -> !table
  %a = graph.constant dense<[0, 1]> : !i
  %b = graph.constant dense<0> : !i
  %c = graph.constant dense<1> : !i
  %d = graph.constant dense<[1, 0]> : !i
  %0 = graph.gather %t[%a, %b, %c, %d] : (!table, !i, !i, !i, !i) -> !i
  %new = graph.scatter %t[%a, %b, %c, %d], %a : (!table, !i, !i, !i, !i, !i) -> !table
  %1 = graph.reshape %new : !table -> tensor<12xi64>
  return %0, %1 : !i, tensor<12xi64>
}

// CHECK-LABEL: func.func @from_nothing(
// CHECK-NEXT:    dense<1> : tensor<2xi64>
// CHECK-NEXT:    dense<0> : tensor<2x2xi64>
// CHECK-NEXT:    dense<5> : tensor<2x3xi32>
// CHECK-NEXT:    dense<[1, 0]>
!none = tensor<2x0xi32>
func.func @from_nothing() -> (!i, tensor<2x2xi64>, !m, !i) {
  %none = graph.constant dense<> : !none
  %0 = graph.reduce %none dims [1] initial [1] : (!none) -> !i with (%x: i64, %y: i64) {
    %product = arith.muli %x, %y : i64
    graph.yield %product : i64
  }
  %1 = graph.contract %none [0, 2], %none [1, 2] -> [0, 1] : (!none, !none) -> tensor<2x2xi64>
  %2 = graph.pad %none low [0, 1] high [0, 2] fill(5) : !none -> !m
  %table = graph.constant dense<[1, 0]> : !i
  %nowhere = graph.iota dim 0 : tensor<0xi64>
  %3 = graph.scatter %table[%nowhere], %nowhere : (!i, tensor<0xi64>, tensor<0xi64>) -> !i
  return %0, %1, %2, %3 : !i, tensor<2x2xi64>, !m, !i
}
