// RUN: split-file %s %t && cd %t && python3 %S/Inputs/sketch.py model > model.mlir
// RUN: sn-opt model.mlir --graph-match-rules=rules=rules.yaml | FileCheck %s

// A pattern with two roots and a fork. Its group is moved together, after what it reads.
// CHECK: graph.rule_counts = {dag = 1 : i64, through = 1 : i64, vendor = 1 : i64}
// CHECK: "exp" {{.*}} group 0 :
// CHECK: "linear" {{.*}} group 1 rule "dag"
// CHECK: "relu" {{.*}} group 1 rule "dag"
// CHECK: "neg" {{.*}} group 1 rule "dag"
// CHECK: "add" {{.*}} group 1 rule "dag"

// Casts and identities are looked through, and join the group.
// CHECK: "silu" {{.*}} group 2 rule "through"
// CHECK: "to" {{.*}} group 2 rule "through"
// CHECK: "contiguous" {{.*}} group 2 rule "through"
// CHECK: "tanh" {{.*}} group 2 rule "through"

// A view is not. Unmatched, it joins its producer, or its consumer if it repeats elements.
// CHECK: "silu" {{.*}} group 3 :
// CHECK: "view" {{.*}} group 3 :
// CHECK: "tanh" {{.*}} group 4 :
// CHECK: "expand" {{.*}} group 5 rule "vendor"
// CHECK: "slice" {{.*}} group 5 rule "vendor"
// CHECK: "to" {{.*}} group 5 rule "vendor"

//--- model
a = linear x
b = relu a
c = exp x
d = neg c
e = add a d
f = silu e
g = to f
h = contiguous g
i = tanh h
j = silu i
k = view j
l = tanh k
m = expand l
n = slice m
o = to n
//--- rules.yaml
dag:
  priority: 1
  pattern:
    sum: {op_type: add}
    left: {op_type: linear, children: [sum, side]}
    right: {op_type: neg, child: sum}
    side: {op_type: relu}
through: {priority: 1, pattern: {a: {op_type: silu, child: b}, b: {op_type: tanh}}}
vendor: {priority: 1, pattern: {a: {op_type: getitem, child: b}, b: {op_type: type_}}}
