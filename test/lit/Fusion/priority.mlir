// RUN: split-file %s %t && cd %t && python3 %S/Inputs/sketch.py model > model.mlir
// RUN: sn-opt model.mlir --graph-match-rules=rules=rules.yaml | FileCheck %s

// The larger priority wins, then the earlier rule, then the earlier operator.
// CHECK: graph.rule_counts = {early = 1 : i64, high = 1 : i64, late = 0 : i64, low = 0 : i64}
// CHECK: "linear" {{.*}} group 0 :
// CHECK: "relu" {{.*}} group 1 rule "high" :
// CHECK: "linear" {{.*}} group 1 rule "high" :
// CHECK: "tanh" {{.*}} group 2 rule "early" :
// CHECK: "tanh" {{.*}} group 2 rule "early" :
// CHECK: "tanh" {{.*}} group 3 :

//--- model
a = linear x
b = relu a
c = linear b
d = tanh c
e = tanh d
f = tanh e
//--- rules.yaml
low: {priority: 1, pattern: {a: {op_type: linear, child: b}, b: {op_type: relu}}}
high: {priority: 1.5, pattern: {a: {op_type: [gelu, relu], child: b}, b: {op_type: linear}}}
early: &pair {priority: 0, pattern: {a: {op_type: tanh, child: b}, b: {op_type: tanh}}}
late: *pair
