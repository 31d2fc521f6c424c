// RUN: sn-opt %s --flow-set-target=arch=sn30 --graph-write-state-rows | FileCheck %s

!cache = tensor<3x40x16xf32>
!table = tensor<40x3x16xf32>

// The sum reads the old state and the new row, and the scatter comes after it.
// CHECK-LABEL: func.func @one_row(
// CHECK:         %[[STATE:.+]] = graph.parameter
// CHECK-NOT:     graph.scatter
// CHECK:         graph.map {{.+}}, %[[STATE]] :
// CHECK:           arith.select
// CHECK:         graph.contract
// CHECK:         %[[NEW:.+]] = graph.scatter %[[STATE]][
// CHECK-NEXT:    graph.assign %[[STATE]] = %[[NEW]]
func.func @one_row(%at: tensor<1xi64>, %row: tensor<1x3x16xf32>, %q: tensor<16xf32>) -> tensor<3x40xf32> {
  %state = graph.parameter buffer ["one"] : !cache
  %table = graph.transpose %state [1, 0, 2] : !cache -> !table
  %new = graph.scatter %table[%at], %row : (!table, tensor<1xi64>, tensor<1x3x16xf32>) -> !table
  %back = graph.transpose %new [1, 0, 2] : !table -> !cache
  %sums = graph.contract %back [0, 1, 2], %q [2] -> [0, 1] : (!cache, tensor<16xf32>) -> tensor<3x40xf32>
  graph.assign %state = %back : !cache
  return %sums : tensor<3x40xf32>
}

// CHECK-LABEL: func.func @two_rows(
// CHECK:         %[[STATE:.+]] = graph.parameter
// CHECK:         %[[NEW:.+]] = graph.scatter %[[STATE]][
// CHECK:         graph.contract
// CHECK-NEXT:    graph.assign %[[STATE]] = %[[NEW]]
func.func @two_rows(%at: tensor<2xi64>, %rows: tensor<2x3x16xf32>, %q: tensor<16xf32>) -> tensor<3x40xf32> {
  %state = graph.parameter buffer ["two"] : !cache
  %table = graph.transpose %state [1, 0, 2] : !cache -> !table
  %new = graph.scatter %table[%at], %rows : (!table, tensor<2xi64>, tensor<2x3x16xf32>) -> !table
  %back = graph.transpose %new [1, 0, 2] : !table -> !cache
  %sums = graph.contract %back [0, 1, 2], %q [2] -> [0, 1] : (!cache, tensor<16xf32>) -> tensor<3x40xf32>
  graph.assign %state = %back : !cache
  return %sums : tensor<3x40xf32>
}

// A gather reads a few rows, and a map would go through all.
// CHECK-LABEL: func.func @gathered(
// CHECK-NEXT:    graph.parameter
// CHECK-NEXT:    %[[NEW:.+]] = graph.scatter
// CHECK-NEXT:    graph.gather %[[NEW]]
func.func @gathered(%at: tensor<1xi64>, %row: tensor<1x3x16xf32>) -> tensor<1x3x16xf32> {
  %state = graph.parameter buffer ["gathered"] : !table
  %new = graph.scatter %state[%at], %row : (!table, tensor<1xi64>, tensor<1x3x16xf32>) -> !table
  %read = graph.gather %new[%at] : (!table, tensor<1xi64>) -> tensor<1x3x16xf32>
  graph.assign %state = %new : !table
  return %read : tensor<1x3x16xf32>
}

// CHECK-LABEL: func.func @unread_state_is_written_early(
// CHECK-NEXT:    %[[ROWS:.+]] = graph.contract
// CHECK-NEXT:    graph.parameter
// CHECK-NEXT:    graph.scatter {{.+}}, %[[ROWS]]
// CHECK-NEXT:    graph.assign
// CHECK-NEXT:    graph.contract
func.func @unread_state_is_written_early(%at: tensor<2xi64>, %x: tensor<2x3x16xf32>, %w: tensor<16x16xf32>) -> tensor<2x3x16xf32> {
  %rows = graph.contract %x [0, 1, 3], %w [3, 2] -> [0, 1, 2] : (tensor<2x3x16xf32>, tensor<16x16xf32>) -> tensor<2x3x16xf32>
  %y = graph.contract %rows [0, 1, 3], %w [3, 2] -> [0, 1, 2] : (tensor<2x3x16xf32>, tensor<16x16xf32>) -> tensor<2x3x16xf32>
  %state = graph.parameter buffer ["unread"] : !table
  %new = graph.scatter %state[%at], %rows : (!table, tensor<2xi64>, tensor<2x3x16xf32>) -> !table
  graph.assign %state = %new : !table
  return %y : tensor<2x3x16xf32>
}
