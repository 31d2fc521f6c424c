// RUN: sn-opt %s --split-input-file --flow-set-target=arch=tiny --convert-graph-to-flow \
// RUN:   --flow-map-sections | FileCheck %s

// CHECK: split [{{(1, 3|3, 1)}}, 1] <contract loops [96 by 24, 96, reduce 16]
// CHECK: depth 3,
// CHECK: func.func @pins(
func.func @pins(%x: tensor<96x16xf32>) -> tensor<96x96xf32> {
  %y = graph.contract %x [0, 2], %x [1, 2] -> [0, 1]
      {graph.hints = {tile = array<i64: 24, 96, 16>, pcus = 3, buffer_depth = 3}}
      : (tensor<96x16xf32>, tensor<96x16xf32>) -> tensor<96x96xf32>
  return %y : tensor<96x96xf32>
}

// -----

// CHECK: <contract loops [512 by {{[0-9]+}}, 128, reduce 128]
// CHECK: func.func @inference_keeps_the_activations(
func.func @inference_keeps_the_activations(%x: tensor<128x128xf32>, %w: tensor<512x128xf32>)
    -> tensor<128x512xf32> {
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1]
      {graph.hints = {heuristic = "SAFE_INFERENCE_GEMM"}}
      : (tensor<128x128xf32>, tensor<512x128xf32>) -> tensor<128x512xf32>
  return %y : tensor<128x512xf32>
}

// -----

// CHECK: split [2, {{.*}}] <contract loops [8 by 2, 32, 32, reduce 16]
// CHECK: func.func @heads(
!heads = tensor<8x32x16xf32>
func.func @heads(%q: !heads, %k: !heads) -> tensor<8x32x32xf32> {
  %y = graph.contract %q [0, 1, 3], %k [0, 2, 3] -> [0, 1, 2]
      {graph.hints = {heuristic = "MHA", head_dim_sharding_degree = 4, spatial_split_degree = 2}}
      : (!heads, !heads) -> tensor<8x32x32xf32>
  return %y : tensor<8x32x32xf32>
}

// -----

// CHECK-LABEL:   func.func @two_sections(
// CHECK-COUNT-2:   flow.call
// CHECK-NOT:       flow.call
!matrix = tensor<16x16xf32>
#two = {fwd_num_sections = 2}
func.func @two_sections(%x: !matrix) -> !matrix {
  %a = graph.contract %x [0, 2], %x [2, 1] -> [0, 1] {graph.group = 0, graph.hints = #two}
      : (!matrix, !matrix) -> !matrix
  %b = graph.contract %a [0, 2], %x [2, 1] -> [0, 1] {graph.group = 0, graph.hints = #two}
      : (!matrix, !matrix) -> !matrix
  return %b : !matrix
}
