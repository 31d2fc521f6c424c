// RUN: split-file %s %t && cd %t && python3 %S/Inputs/sketch.py model > model.mlir
// RUN: sn-opt model.mlir --graph-match-rules=rules=rules.yaml | FileCheck %s

// required: with the operator, and without it.
// CHECK: "linear" {{.*}} group 0 rule "optional"
// CHECK: "tanh" {{.*}} group 0 rule "optional"
// CHECK: "relu" {{.*}} group 0 rule "optional"
// CHECK: "linear" {{.*}} group 1 rule "optional"
// CHECK: "relu" {{.*}} group 1 rule "optional"

// included: the context must be there, and may belong to another rule.
// CHECK: "exp" {{.*}} group 2 rule "context"
// CHECK: "exp" {{.*}} group 3 :

// match_first_option: the first where both fit, else the second.
// CHECK: "neg" {{.*}} group 4 rule "choice"
// CHECK: "cos" {{.*}} group 4 rule "choice"
// CHECK: "sin" {{.*}} group 5 :
// CHECK: "neg" {{.*}} group 6 rule "choice"
// CHECK: "sin" {{.*}} group 6 rule "choice"

// module
// CHECK: "gelu" {{.*}} group 7 rule "placed"
// CHECK: "gelu" {{.*}} group 8 :

//--- model
a = linear x
b = tanh a
c = relu b
d = linear c
e = relu d
f = exp e
g = exp f
h = neg g
i = sin h
j = cos h
k = neg j
l = sin k
layer.3.up = gelu l
layer.3.down = gelu layer.3.up
//--- rules.yaml
optional:
  priority: 2
  pattern:
    a: {op_type: linear, child: b}
    b: {op_type: tanh, required: false, child: c}
    c: {op_type: relu}
context:
  priority: 1
  pattern:
    a: {op_type: relu, included: false, child: b}
    b: {op_type: exp}
choice:
  priority: 1
  pattern:
    a: {op_type: neg, child: either}
    either: {match_first_option: [first, second]}
    second: {op_type: sin}
    first: {op_type: cos}
placed: {priority: 1, pattern: {a: {op_type: gelu, module: layer.*.up}}}
