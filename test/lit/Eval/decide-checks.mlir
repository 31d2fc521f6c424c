// RUN: sn-opt %s --graph-decide-checks --split-input-file --verify-diagnostics | FileCheck %s

// Of five booleans at most five are true, but there may be more than four.
// CHECK-LABEL: func.func @count(
// CHECK-SAME:    -> (tensor<i1> {graph.check = "at most 4"})
// CHECK:         %[[BOTH:.+]]:2 = graph.map
// CHECK:         return %[[BOTH]]#1 :
func.func @count(%mask: tensor<5xi1>)
    -> (tensor<i1> {graph.check = "at most 5"}, tensor<i1> {graph.check = "at most 4"}) {
  %ones = graph.cast %mask : tensor<5xi1> -> tensor<5xi64>
  %count = graph.reduce %ones dims [0] initial [0] : (tensor<5xi64>) -> tensor<i64>
      with (%sum: i64, %x: i64) {
    %z = arith.addi %sum, %x : i64
    graph.yield %z : i64
  }
  %holds:2 = graph.map %count : (tensor<i64>) -> (tensor<i1>, tensor<i1>) with (%x: i64) {
    %five = arith.constant 5 : i64
    %first = arith.cmpi sle, %x, %five : i64
    %second = arith.cmpi slt, %x, %five : i64
    graph.yield %first, %second : i1, i1
  }
  return %holds#0, %holds#1 : tensor<i1>, tensor<i1>
}

// -----

// 200 + 56 wraps to 0, a NaN is not at least 0, and the host may change a buffer.
// CHECK-LABEL: func.func @may_fail(
// CHECK-SAME:    graph.check = "wraps"
// CHECK-SAME:    graph.check = "nan"
// CHECK-SAME:    graph.check = "buffer"
func.func @may_fail(%byte: tensor<ui8>, %real: tensor<f32>)
    -> (tensor<ui8> {graph.check = "wraps"}, tensor<i1> {graph.check = "nan"},
        tensor<i64> {graph.check = "buffer"}) {
  %sum = graph.map %byte : (tensor<ui8>) -> tensor<ui8> with (%x: i64) {
    %more = arith.constant 56 : i64
    %z = arith.addi %x, %more : i64
    graph.yield %z : i64
  }
  %positive = graph.map %real : (tensor<f32>) -> tensor<i1> with (%x: f32) {
    %zero = arith.constant 0.0 : f32
    %size = math.absf %x : f32
    %z = arith.cmpf ole, %zero, %size : f32
    graph.yield %z : i1
  }
  %state = graph.parameter buffer ["state"] fill(1) : tensor<i64>
  return %sum, %positive, %state : tensor<ui8>, tensor<i1>, tensor<i64>
}

// -----

// expected-error @+1 {{the first is set; that is so for every input}}
func.func @must_fail() -> (tensor<1xi64> {graph.check = "the first is set"}) {
  %all = graph.constant dense<[0, 1]> : tensor<2xi64>
  %first = graph.slice %all dim 0 start 0 step 1 : tensor<2xi64> -> tensor<1xi64>
  return %first : tensor<1xi64>
}

// -----

// expected-error @+1 {{which is not one element}}
func.func @several(%x: tensor<2xi1>) -> (tensor<2xi1> {graph.check = "all"}) {
  return %x : tensor<2xi1>
}

// -----

// expected-error @+1 {{needs a string for "graph.check"}}
func.func @no_message(%x: tensor<i1>) -> (tensor<i1> {graph.check}) {
  return %x : tensor<i1>
}
