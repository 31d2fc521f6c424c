// RUN: sn-opt %s --flow-set-target=arch=sn30 --convert-graph-to-flow --flow-update-in-place -o %t
// RUN: sn-opt %t --flow-span-repeats=max-stages=4 --flow-map-sections | FileCheck %s
// RUN: sn-opt %t --flow-span-repeats=span=4 --flow-map-sections --convert-flow-to-tile \
// RUN:   --tile-plan-memory | FileCheck %s --check-prefix=TILE
// RUN: sn-opt %t --flow-span-repeats | FileCheck %s --check-prefix=PICKS

!v = tensor<4xf32>
!m = tensor<4x4xf32>
!all = tensor<10x4xf32>

// Launches cost far more than these trips, so there are three, as few as four stages allow.
// CHECK-LABEL: func.func @stacked(
// CHECK-NEXT:    %[[FIRST:.+]]:4 = flow.call
// CHECK-NEXT:    flow.repeat 10 reversed from 4 span 3 one_section carries(%[[FIRST]]#3)
// CHECK-SAME:      begun(%[[FIRST]]#0, %[[FIRST]]#1, %[[FIRST]]#2, %[[FIRST]]#3)
// CHECK-NEXT:      flow.call
// CHECK-NEXT:      graph.yield

// The state is read from the stack, where the round before put it.
// TILE-LABEL: tile.graph "stacked"
// TILE:         %[[STACK:.+]] = tile.temporary {{.+}} : tensor<10x4xf32>
// TILE:         %[[SECOND:.+]] = tile.part %[[STACK]] start 8 step 0
// TILE:         tile.repeat 2 {
// TILE:           %[[LAST:.+]] = tile.part %[[STACK]] start 4 step -4
// TILE-NEXT:      tile.previous %[[LAST]] else %[[SECOND]]
func.func @stacked(%h: !v, %w: !m) -> !all {
  %0:2 = graph.repeat 10 reversed carries(%h) reads(%w) : (!v, !m) -> (!v, !all)
      with (%x: !v, %u: !m) {
    %next = graph.contract %x [1], %u [0, 1] -> [0] : (!v, !m) -> !v
    graph.yield %next, %next : !v, !v
  }
  return %0#1 : !all
}

// The third round writes the first tensor again. Both live throughout, so they lie apart.
// TILE-LABEL: tile.graph "alternating"
// TILE:         %[[EVEN:.+]] = tile.temporary at <ddr [[ADDRESS:[0-9]+]]>
// TILE-NOT:     <ddr [[ADDRESS]]>
// TILE:         tile.repeat 3 {
// TILE-NEXT:      tile.alternate %[[EVEN]],
// TILE:         tile.output "output0" %[[EVEN]]
func.func @alternating(%h: !v) -> !v {
  %0 = graph.repeat 12 carries(%h) : (!v) -> !v with (%x: !v) {
    %next = graph.contract %x [0], %x [0] -> [0] : (!v, !v) -> !v
    graph.yield %next : !v
  }
  return %0 : !v
}

// The table is copied once, and not in each trip.
// TILE-LABEL: tile.graph "scattered"
// TILE:         %[[TABLE:.+]] = tile.temporary
// TILE-NOT:     tile.alternate
// TILE:         tile.output "output0" %[[TABLE]]
func.func @scattered(%table: !v, %at: tensor<8x1xi64>, %new: tensor<8x1xf32>) -> !v {
  %0 = graph.repeat 8 carries(%table) slices(%at, %new) : (!v, tensor<8x1xi64>, tensor<8x1xf32>) -> !v
      with (%x: !v, %i: tensor<1xi64>, %u: tensor<1xf32>) {
    %next = graph.scatter %x[%i], %u : (!v, tensor<1xi64>, tensor<1xf32>) -> !v
    graph.yield %next : !v
  }
  return %0 : !v
}

// The spans that are priced need not divide the trips.
// PICKS-LABEL: func.func @picked(
// PICKS:         flow.repeat 7 from
func.func @picked(%h: !v, %s: !m, %w: !m) -> !v {
  %0 = graph.repeat 7 layers "layers" carries(%h) reads(%s) picks(%w, %w, %w, %w, %w, %w, %w)
      : (!v, !m, !m, !m, !m, !m, !m, !m, !m) -> !v with (%x: !v, %shared: !m, %own: !m) {
    %y = graph.contract %x [1], %shared [0, 1] -> [0] : (!v, !m) -> !v
    %next = graph.contract %y [1], %own [0, 1] -> [0] : (!v, !m) -> !v
    graph.yield %next : !v
  }
  return %0 : !v
}
