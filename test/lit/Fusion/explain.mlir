// RUN: split-file %s %t && cd %t && python3 %S/Inputs/sketch.py model > model.mlir
// RUN: sn-opt model.mlir --graph-match-rules="rules=rules.yaml explain" 2>&1 > /dev/null \
// RUN:   | FileCheck %s

// CHECK: model.py:2:0: remark: rule 'wrong_child' did not match: its nearest miss has 1 of 2 nodes;
// CHECK-SAME: node 'b' wants relu after linear (node 'a'), but finds gelu
// CHECK: model.py:2:0: remark: rule 'wrong_root' did not match: its nearest miss has 2 of 3 nodes;
// CHECK-SAME: node 'a' wants silu before exp (node 'b'), but finds gelu
// CHECK: rule 'nowhere' did not match: node 'a' wants softmax, and the model has none
// CHECK: model.py:4:0: remark: rule 'cyclic' did not match: {{.*}} would feed itself
// CHECK: model.py:2:0: remark: rule 'loser' did not match:
// CHECK-SAME: rule 'winner', of priority 2, took this gelu first
// CHECK: rule 'winner' fused 1 group

//--- model
a = linear x
b = gelu a
c = exp b
d = add b c
//--- rules.yaml
wrong_child: {priority: 3, pattern: {a: {op_type: linear, child: b}, b: {op_type: relu}}}
wrong_root:
  priority: 3
  pattern: {a: {op_type: silu, child: b}, b: {op_type: exp, child: c}, c: {op_type: add}}
nowhere: {priority: 3, pattern: {a: {op_type: softmax}}}
cyclic: {priority: 3, pattern: {a: {op_type: gelu, child: b}, b: {op_type: add}}}
winner: {priority: 2, pattern: {a: {op_type: linear, child: b}, b: {op_type: gelu}}}
loser: {priority: 1, pattern: {a: {op_type: gelu, child: b}, b: {op_type: exp}}}
