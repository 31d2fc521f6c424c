// RUN: split-file %s %t && cd %t && python3 %S/Inputs/sketch.py model > model.mlir
// RUN: sn-opt model.mlir --graph-match-rules="rules=rules.yaml,more.yaml builtin" 2> said \
// RUN:   | FileCheck %s
// RUN: FileCheck %s --check-prefix=SAID < said

// CHECK: twice = 2 : i64
// CHECK: "linear" {{.*}} rule "twice" {graph.hints = {heuristic = "SAFE_GEMM"}}
// CHECK: "matmul" {{.*}} rule "twice" {graph.hints = {fwd_num_sections = 2 : i64,
// CHECK-SAME: head_dim_sharding_degree = 4 : i64, heuristic = "MHA",
// CHECK-SAME: spatial_split_degree = 3 : i64, tp_dim = "Auto"}}
// CHECK: "conv2d" {{.*}} rule "convolution" :

// SAID: warning: rules.yaml:2:1: rule 'twice' is also defined at rules.yaml:1:1; both apply
// SAID: warning: more.yaml:4:53: set_m_shard_degree has no published meaning
// SAID: warning: more.yaml:3:35: tp_dim is Auto, Column, Row or None, so 'Rows' has no effect

//--- model
a = linear x
b = matmul a
c = conv2d b
//--- rules.yaml
twice: {priority: 0, heuristic: SAFE_GEMM, pattern: {a: {op_type: linear}}}
twice:
  priority: 0
  heuristic:
    name: MHA
    tp_dim: Auto
    head_dim_sharding_degree: 4
    spatial_split_degree: 3
    fwd_num_sections: 2
  pattern: {a: {op_type: matmul}}
//--- more.yaml
more:
  priority: 0
  heuristic: {name: SDPA, tp_dim: Rows}
  pattern: {a: {op_type: silu,  set_m_shard_degree: 2}}
