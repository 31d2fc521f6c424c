// RUN: sn-opt %s --split-input-file --flow-set-target --graph-group-rows | FileCheck %s
// RUN: sn-opt %s --split-input-file --flow-set-target --graph-group-rows=parts=2 2>%t \
// RUN:   | FileCheck %s --check-prefix=PARTS
// RUN: FileCheck %s --check-prefix=IDLE < %t
// RUN: not sn-opt %s --split-input-file --flow-set-target --graph-group-rows=parts=3 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNEVEN
// RUN: sn-opt %s --split-input-file --flow-set-target --graph-group-rows --convert-graph-to-flow \
// RUN:   --flow-mark-extents | FileCheck %s --check-prefix=FLOW

// CHECK-LABEL: func.func @shared(
// CHECK:         %[[W:.+]] = graph.parameter
// CHECK:         %[[TILES:.+]], %[[ROWS:.+]] = graph.ragged {{.+}} total 24 parts 1
// CHECK:         %[[X:.+]] = graph.gather %{{.+}}[%[[ROWS]]] {{.+}} -> tensor<1x5x16x16xf32>
// CHECK:         %[[M:.+]] = graph.gather %[[W]][%[[TILES]]] {{.+}} -> tensor<1x5x16x32xf32>
// CHECK:         graph.contract %[[X]] {{.+}}, %[[M]] {{.+}} -> tensor<1x5x16x32xf32>
// CHECK:         %[[Y:.+]] = graph.gather {{.+}} -> tensor<24x32xf32>
// CHECK:         return %[[Y]]

// PARTS-LABEL: func.func @shared(
// PARTS:         graph.ragged {{.+}} total 24 parts 2
// PARTS:         graph.gather {{.+}}partition.by_parts{{.+}}(tensor<2x2x16x32xf32>

// UNEVEN: error: --expert-parallel 3 does not divide the 4 experts
// IDLE:   warning: --expert-parallel has no effect

// FLOW-LABEL: func.func @shared(
// FLOW:         sets 24 in 4 by 16 parts 1
// FLOW:         <contract loops [{{.*}}5 extent "#tiles" selects, 16 extent "#rows"
func.func @shared(%x: tensor<24x16xf32>, %ids: tensor<24xi64>) -> tensor<24x32xf32> {
  %w = graph.parameter buffer ["w"] : tensor<4x16x32xf32>
  %own = graph.gather %w[%ids] : (tensor<4x16x32xf32>, tensor<24xi64>) -> tensor<24x16x32xf32>
  %y = graph.contract %x [0, 2], %own [0, 2, 1] -> [0, 1]
      : (tensor<24x16xf32>, tensor<24x16x32xf32>) -> tensor<24x32xf32>
  return %y : tensor<24x32xf32>
}

// -----

// Two rows seldom share one of 64 matrices.
// CHECK-LABEL: func.func @apart(
// CHECK-NOT:     graph.ragged
// CHECK:         graph.contract {{.+}} -> tensor<2x32xf32>
func.func @apart(%x: tensor<2x16xf32>, %ids: tensor<2xi64>) -> tensor<2x32xf32> {
  %w = graph.parameter buffer ["w"] : tensor<64x16x32xf32>
  %own = graph.gather %w[%ids] : (tensor<64x16x32xf32>, tensor<2xi64>) -> tensor<2x16x32xf32>
  %y = graph.contract %x [0, 2], %own [0, 2, 1] -> [0, 1]
      : (tensor<2x16xf32>, tensor<2x16x32xf32>) -> tensor<2x32xf32>
  return %y : tensor<2x32xf32>
}

// -----

// CHECK-LABEL: func.func @example(
// CHECK:         graph.ragged {{.+}} total 12 parts 1
func.func @example(%sizes: tensor<4xi64>, %groups: tensor<1x5xi64>, %rows: tensor<1x5x8xi64>)
    -> tensor<1x5x8xi64> {
  %g, %r = graph.ragged %sizes, %groups, %rows total 12 parts 1
      : tensor<4xi64>, tensor<1x5xi64>, tensor<1x5x8xi64>
  return %r : tensor<1x5x8xi64>
}

// -----

// CHECK-LABEL: func.func @lookup_moves_to_its_product(
// CHECK:         graph.cast
// CHECK-NEXT:    graph.gather
// CHECK-NEXT:    graph.contract
func.func @lookup_moves_to_its_product(%x: tensor<1x16xbf16>, %ids: tensor<1xi64>) -> tensor<1x32xf32> {
  %w = graph.parameter weight ["w"] : tensor<6x16x32xf32>
  %matrices = graph.gather %w[%ids] : (tensor<6x16x32xf32>, tensor<1xi64>) -> tensor<1x16x32xf32>
  %wide = graph.cast %x : tensor<1x16xbf16> -> tensor<1x16xf32>
  %y = graph.contract %wide [0, 2], %matrices [0, 2, 1] -> [0, 1] : (tensor<1x16xf32>, tensor<1x16x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}

// -----

// Four paths lead to the first sum, which is built once.
// CHECK-LABEL: func.func @diamonds(
// CHECK-COUNT-3: graph.map {{.+}} -> tensor<1x5x16x32xf32>
// CHECK-NOT:     graph.map {{.+}} -> tensor<1x5x16x32xf32>
// CHECK:         graph.contract {{.+}} -> tensor<1x5x16x32xf32>
func.func @diamonds(%x: tensor<24x16xf32>, %ids: tensor<24xi64>) -> tensor<24x32xf32> {
  %w = graph.parameter buffer ["w"] : tensor<4x16x32xf32>
  %m0 = graph.gather %w[%ids] : (tensor<4x16x32xf32>, tensor<24xi64>) -> tensor<24x16x32xf32>
  %m1 = graph.map %m0, %m0 : (tensor<24x16x32xf32>, tensor<24x16x32xf32>)
      -> tensor<24x16x32xf32> with (%a: f32, %b: f32) {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  %m2 = graph.map %m1, %m1 : (tensor<24x16x32xf32>, tensor<24x16x32xf32>)
      -> tensor<24x16x32xf32> with (%a: f32, %b: f32) {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  %m3 = graph.map %m2, %m2 : (tensor<24x16x32xf32>, tensor<24x16x32xf32>)
      -> tensor<24x16x32xf32> with (%a: f32, %b: f32) {
    %sum = arith.addf %a, %b : f32
    graph.yield %sum : f32
  }
  %y = graph.contract %x [0, 2], %m3 [0, 2, 1] -> [0, 1]
      : (tensor<24x16xf32>, tensor<24x16x32xf32>) -> tensor<24x32xf32>
  return %y : tensor<24x32xf32>
}
