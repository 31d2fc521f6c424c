// RUN: sn-opt %s --split-input-file --flow-set-target=arch=sn30 --convert-graph-to-flow \
// RUN:   --flow-map-sections=explain --verify-diagnostics=only-expected | FileCheck %s

// CHECK:         flow.section @[[BOTH:.+]] type "fwd"
// CHECK-COUNT-2:   <contract
// CHECK:         func.func @a_launch_costs_more_than_sharing_the_chip(
// CHECK-NEXT:      flow.call @[[BOTH]]
// CHECK-NEXT:      return
!matrix = tensor<64x64xf32>
func.func @a_launch_costs_more_than_sharing_the_chip(%x: !matrix, %w: !matrix) -> !matrix {
  %a = graph.contract %x [0, 2], %w [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  // expected-remark @+1 {{section_0 ends after 2 loop nests: the model ends here}}
  %b = graph.contract %a [0, 2], %w [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  return %b : !matrix
}

// -----

// CHECK:      flow.section @[[SHARED:.+]] type "fwd"
// CHECK-NOT:  flow.section
// CHECK:      func.func @equal_groups_share_a_section(
// CHECK-NEXT:   %[[A:.+]] = flow.call @[[SHARED]]
// CHECK-NEXT:   flow.call @[[SHARED]](%[[A]],
!matrix = tensor<64x64xf32>
func.func @equal_groups_share_a_section(%x: !matrix, %w: !matrix) -> !matrix {
  // expected-remark @+1 {{its group of operators ends here}}
  %a = graph.contract %x [0, 2], %w [2, 1] -> [0, 1] {graph.group = 0} : (!matrix, !matrix) -> !matrix
  %b = graph.contract %a [0, 2], %w [2, 1] -> [0, 1] {graph.group = 1} : (!matrix, !matrix) -> !matrix
  return %b : !matrix
}

// -----

// CHECK-LABEL:   func.func @a_table_must_be_off_chip(
// CHECK-COUNT-2:   flow.call
func.func @a_table_must_be_off_chip(%x: tensor<8xf32>, %at: tensor<2xi64>) -> tensor<2xbf16> {
  // expected-remark @+1 {{needs its tensor complete in off-chip memory}}
  %table = graph.cast %x : tensor<8xf32> -> tensor<8xbf16>
  // expected-remark @+1 {{the model ends here}}
  %y = graph.gather %table[%at] : (tensor<8xbf16>, tensor<2xi64>) -> tensor<2xbf16>
  return %y : tensor<2xbf16>
}

// -----

// CHECK-LABEL:   func.func @a_rules_group_is_cut_with_a_warning(
// CHECK-COUNT-2:   flow.call
func.func @a_rules_group_is_cut_with_a_warning(%x: tensor<8xf32>, %at: tensor<2xi64>) -> tensor<2xbf16> {
  // expected-warning @+1 {{a group of rule 'lookup' is cut here: }}
  %table = graph.cast %x {graph.group = 0, graph.rule = "lookup"} : tensor<8xf32> -> tensor<8xbf16>
  %y = graph.gather %table[%at] {graph.group = 0, graph.rule = "lookup"}
      : (tensor<8xbf16>, tensor<2xi64>) -> tensor<2xbf16>
  return %y : tensor<2xbf16>
}
