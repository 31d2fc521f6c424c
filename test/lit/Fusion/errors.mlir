// RUN: split-file %s %t && cd %t
// DEFINE: %{refuse} = not sn-opt /dev/null 2>> said --graph-match-rules=rules
// RUN: rm -f said
// RUN: %{refuse}=rule-key.yaml
// RUN: %{refuse}=no-priority.yaml
// RUN: %{refuse}=priority.yaml
// RUN: %{refuse}=no-pattern.yaml
// RUN: %{refuse}=no-nodes.yaml
// RUN: %{refuse}=no-name.yaml
// RUN: %{refuse}=node-key.yaml
// RUN: %{refuse}=node-twice.yaml
// RUN: %{refuse}=no-type.yaml
// RUN: %{refuse}=no-types.yaml
// RUN: %{refuse}=operator.yaml
// RUN: %{refuse}=qualified.yaml
// RUN: %{refuse}=child.yaml
// RUN: %{refuse}=children.yaml
// RUN: %{refuse}=required.yaml
// RUN: %{refuse}=context.yaml
// RUN: %{refuse}=cycle.yaml
// RUN: %{refuse}=apart.yaml
// RUN: %{refuse}=choice.yaml
// RUN: %{refuse}=choices.yaml
// RUN: %{refuse}=heuristic.yaml
// RUN: %{refuse}=parameter.yaml
// RUN: %{refuse}=count.yaml
// RUN: %{refuse}=list.yaml
// RUN: %{refuse}=endless.yaml
// RUN: %{refuse}=bomb.yaml
// RUN: %{refuse}=missing.yaml
// RUN: FileCheck %s < said

//--- rule-key.yaml
r:
  priorty: 1
  pattern:
    a: {op_type: relu}
# CHECK: error: rule-key.yaml:2:3: unknown key 'priorty'; did you mean 'priority'?
//--- no-priority.yaml
r:
  pattern:
    a: {op_type: relu}
# CHECK: error: no-priority.yaml:2:3: the key 'priority' is missing
//--- priority.yaml
r:
  priority: high
  pattern:
    a: {op_type: relu}
# CHECK: error: priority.yaml:2:13: expected a number, found 'high'
//--- no-pattern.yaml
r: {priority: 1}
# CHECK: error: no-pattern.yaml:1:4: the key 'pattern' is missing
//--- no-nodes.yaml
r:
  priority: 1
  pattern:
# CHECK: error: no-nodes.yaml:3:3: a pattern needs at least one node
//--- no-name.yaml
"": {}
# CHECK: error: no-name.yaml:1:1: a rule needs a name
//--- node-key.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu, chlid: a}
# CHECK: error: node-key.yaml:4:24: unknown key 'chlid'; did you mean 'child'?
//--- node-twice.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu}
    a: {op_type: relu}
# CHECK: error: node-twice.yaml:5:5: duplicate key 'a'; it is also on line 4
//--- no-type.yaml
r:
  priority: 1
  pattern:
    a: {required: false}
# CHECK: error: no-type.yaml:4:5: node 'a' needs an 'op_type' or a 'match_first_option'
//--- no-types.yaml
r:
  priority: 1
  pattern:
    a: {op_type: []}
# CHECK: error: no-types.yaml:4:18: expected a list of at least one name
//--- operator.yaml
r:
  priority: 1
  pattern:
    a: {op_type: [gelu, liner]}
# CHECK: error: operator.yaml:4:25: unknown operator 'liner'; did you mean 'linear'?
//--- qualified.yaml
r:
  priority: 1
  pattern:
    a: {op_type: aten.linear.default}
# CHECK: error: qualified.yaml:4:18: unknown operator 'aten.linear.default'; did you mean 'linear'?
//--- child.yaml
r:
  priority: 1
  pattern:
    first: {op_type: relu, child: secnd}
    second: {op_type: relu}
# CHECK: error: child.yaml:4:35: unknown node 'secnd'; did you mean 'second'?
//--- children.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu, children: b}
# CHECK: error: children.yaml:4:34: expected a list, found 'b'
//--- required.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu, required: maybe}
# CHECK: error: required.yaml:4:34: expected true or false, found 'maybe'
//--- context.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu, included: false}
# CHECK: error: context.yaml:4:5: every node has 'included: false'
//--- cycle.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu, child: b}
    b: {op_type: relu, child: a}
# CHECK: error: cycle.yaml:5:31: this edge closes the cycle 'a' -> 'b' -> 'a'
//--- apart.yaml
r:
  priority: 1
  pattern:
    a: {op_type: relu}
    b: {op_type: relu}
# CHECK: error: apart.yaml:5:5: the pattern is disconnected: node 'b' is not connected to 'a'
//--- choice.yaml
r:
  priority: 1
  pattern:
    a: {match_first_option: [b], op_type: relu}
    b: {op_type: relu}
# CHECK: error: choice.yaml:4:34: 'op_type' cannot stand beside 'match_first_option'
//--- choices.yaml
r:
  priority: 1
  pattern:
    a: &five {match_first_option: [d, e, f, g, h]}
    b: *five
    c: *five
    d: &relu {op_type: relu}
    e: *relu
    f: *relu
    g: *relu
    h: *relu
# CHECK: error: choices.yaml:4:35: the pattern's choices combine in more ways than the limit of 64
//--- heuristic.yaml
r:
  priority: 1
  heuristic: SPDA
  pattern:
    a: {op_type: relu}
# CHECK: error: heuristic.yaml:3:14: unknown heuristic 'SPDA'; did you mean 'SDPA'?
//--- parameter.yaml
r:
  priority: 1
  heuristic: {name: MHA, tp_dims: Auto}
  pattern:
    a: {op_type: relu}
# CHECK: error: parameter.yaml:3:26: unknown key 'tp_dims'; did you mean 'tp_dim'?
//--- count.yaml
r:
  priority: 1
  heuristic: {name: MHA, fwd_num_sections: 0}
  pattern:
    a: {op_type: relu}
# CHECK: error: count.yaml:3:44: fwd_num_sections must be from 1 to 1024, not 0
//--- list.yaml
- r
# CHECK: error: list.yaml:1:1: expected lines of 'key: value', found a list
//--- endless.yaml
r: &r {pattern: *r}
# CHECK: error: endless.yaml:1:17: an alias cannot be used inside what it names
//--- bomb.yaml
a0: &a0 [x, x, x, x, x, x, x, x]
a1: &a1 [*a0, *a0, *a0, *a0, *a0, *a0, *a0, *a0]
a2: &a2 [*a1, *a1, *a1, *a1, *a1, *a1, *a1, *a1]
a3: &a3 [*a2, *a2, *a2, *a2, *a2, *a2, *a2, *a2]
a4: &a4 [*a3, *a3, *a3, *a3, *a3, *a3, *a3, *a3]
a5: &a5 [*a4, *a4, *a4, *a4, *a4, *a4, *a4, *a4]
a6: &a6 [*a5, *a5, *a5, *a5, *a5, *a5, *a5, *a5]
a7: &a7 [*a6, *a6, *a6, *a6, *a6, *a6, *a6, *a6]
# CHECK: error: bomb.yaml:{{.*}}: with its aliases expanded, the file passes the limit
# CHECK: error: {{.*}}missing.yaml
