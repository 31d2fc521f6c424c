// RUN: sn-opt %s --graph-eliminate-duplicates --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: func.func @equal_chains_merge(
// CHECK-NEXT:    %[[I:.+]] = graph.iota {{.+}} loc("first")
// CHECK-NEXT:    %[[C:.+]] = graph.cast %[[I]]
// CHECK-NEXT:    return %[[C]], %[[C]]
func.func @equal_chains_merge() -> (!t, !t) {
  %dead = graph.iota dim 0 : tensor<4xi64> loc("dead")
  %0 = graph.iota dim 0 : tensor<4xi64> loc("first")
  %1 = graph.iota dim 0 : tensor<4xi64> loc("second")
  %2 = graph.cast %0 : tensor<4xi64> -> !t
  %3 = graph.cast %1 : tensor<4xi64> -> !t
  return %2, %3 : !t, !t
}

// CHECK-LABEL: func.func @regions_and_groups_count(
// CHECK:         %[[EXP:.+]] = graph.map
// CHECK:         %[[LOG:.+]] = graph.map
// CHECK:         %[[GROUPED:.+]] = graph.map {{.+}}graph.group
// CHECK:         return %[[EXP]], %[[EXP]], %[[LOG]], %[[GROUPED]]
func.func @regions_and_groups_count(%x: !t) -> (!t, !t, !t, !t) {
  %0 = graph.map %x : (!t) -> !t with (%a: f32) {
    %b = math.exp %a : f32
    graph.yield %b : f32
  }
  %1 = graph.map %x : (!t) -> !t with (%a: f32) {
    %b = math.exp %a : f32
    graph.yield %b : f32
  }
  %2 = graph.map %x : (!t) -> !t with (%a: f32) {
    %b = math.log %a : f32
    graph.yield %b : f32
  }
  %3 = graph.map %x {graph.group = 1} : (!t) -> !t with (%a: f32) {
    %b = math.exp %a : f32
    graph.yield %b : f32
  }
  return %0, %1, %2, %3 : !t, !t, !t, !t
}

// CHECK-LABEL: func.func @state_stays(
// CHECK-NEXT:    graph.parameter weight ["unread"]
// CHECK-NEXT:    graph.parameter buffer ["written"]
// CHECK-NEXT:    graph.constant
// CHECK-NEXT:    graph.assign
// CHECK-NEXT:    return
func.func @state_stays() {
  %unread = graph.parameter weight ["unread"] : !t
  %written = graph.parameter buffer ["written"] : !t
  %zeros = graph.constant dense<0.0> : !t
  graph.assign %written = %zeros : !t
  %dead = graph.cast %unread : !t -> tensor<4xf16>
  return
}
