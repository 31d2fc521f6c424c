// An error inside an operator names the Python line.
// RUN: not sn-opt %s 2>&1 | FileCheck %s

// CHECK: model.py:12:{{[0-9]+}}: error: 'graph.iota' op names dimension 1
func.func @main() {
  %0 = graph.iota dim 1 : tensor<4xi64>
      loc(fused<#graph.operator<7, "arange", "encoder">>["model.py":12:0])
  return
}
