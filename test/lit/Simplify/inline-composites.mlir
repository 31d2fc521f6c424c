// RUN: sn-opt %s --graph-inline-composites --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @nested(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    %[[C:.+]] = graph.cast %[[X]] {graph.group = 2 : i64, graph.rule = "mlp"} :
// CHECK-SAME:      loc(fused<#graph.operator<7, "to", "encoder">>["model.py":12:0])
// CHECK-NEXT:    %[[R:.+]] = graph.reshape %[[C]] : tensor
// CHECK-NEXT:    return %[[R]], %[[X]] :
func.func @nested(%x: tensor<4xf32>) -> (tensor<2x2xf16>, tensor<4xf32>) {
  %0:2 = graph.composite "to" %x group 2 rule "mlp"
      : (tensor<4xf32>) -> (tensor<4xf16>, tensor<4xf32>) with (%a: tensor<4xf32>) {
    %inner = graph.composite "half" %a : (tensor<4xf32>) -> tensor<4xf16> with (%b: tensor<4xf32>) {
      %c = graph.cast %b : tensor<4xf32> -> tensor<4xf16>
          loc(fused<#graph.operator<7, "to", "encoder">>["model.py":12:0])
      graph.yield %c : tensor<4xf16>
    }
    graph.yield %inner, %a : tensor<4xf16>, tensor<4xf32>
  }
  %1 = graph.composite "view" %0#0 : (tensor<4xf16>) -> tensor<2x2xf16> with (%a: tensor<4xf16>) {
    %r = graph.reshape %a : tensor<4xf16> -> tensor<2x2xf16>
    graph.yield %r : tensor<2x2xf16>
  }
  return %1, %0#1 : tensor<2x2xf16>, tensor<4xf32>
}
