// RUN: sn-opt %s --flow-set-target='arch=sn30 set=pmu.readers=2' --convert-graph-to-flow \
// RUN:   --flow-map-sections | FileCheck %s
// RUN: sn-opt %s --flow-set-target='arch=sn30 set=pmu.readers=3' --convert-graph-to-flow \
// RUN:   --flow-map-sections | FileCheck %s --check-prefix=ENOUGH

// CHECK:     %[[A:.+]] = flow.stage ({{.*}}) split {{.*}} <contract
// CHECK:     %[[B:.+]] = flow.stage (%[[A]], {{.*}}) split {{.*}} <contract
// CHECK:     %[[RELAY:.+]] = flow.stage (%[[A]]) split {{.*}} <map
// CHECK:     %[[C:.+]] = flow.stage (%[[RELAY]], %[[B]]) split {{.*}} <contract
// CHECK:     flow.stage (%[[RELAY]], %[[C]]) split {{.*}} <contract
// CHECK-NOT: flow.section

// ENOUGH:     flow.section
// ENOUGH-NOT: {{<map|flow.section}}
!matrix = tensor<64x64xf32>
func.func @three_readers(%x: !matrix, %w: !matrix) -> !matrix {
  %a = graph.contract %x [0, 2], %w [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  %b = graph.contract %a [0, 2], %w [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  %c = graph.contract %a [0, 2], %b [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  %d = graph.contract %a [0, 2], %c [2, 1] -> [0, 1] : (!matrix, !matrix) -> !matrix
  return %d : !matrix
}
