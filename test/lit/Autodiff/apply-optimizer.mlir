// RUN: sn-opt %s --graph-group-operators --graph-differentiate --graph-apply-optimizer \
// RUN:   | FileCheck %s --check-prefix=SGD --implicit-check-not=grad/ --implicit-check-not=/unused
// RUN: echo '{"version": 1, "keep_gradients": true, "optimizers": [{"kind": "adamw", "prefix": "a_", "max_grad_norm": 2}]}' > %t.json
// RUN: sn-opt %s --graph-differentiate=config=%t.json --graph-apply-optimizer=config=%t.json \
// RUN:   | FileCheck %s --check-prefix=CLIP

// SGD:     graph.parameter hyperparameter ["hyperparam/0/lr"] fill(1.000000e-03 : f32)
// SGD:     %[[M:.+]] = graph.parameter optimizer_state ["optimizer/0/momentum_buffer/w"]
// SGD:     %[[W:.+]] = graph.parameter weight ["w"]
// SGD:     %[[NEXT:.+]]:2 = graph.composite "sgd" {{.*}} group 3 {graph.section_type = "opt"}
// SGD-COUNT-2: graph.map
// SGD-NOT:     graph.map
// SGD:     graph.assign %[[M]] = %[[NEXT]]#0
// SGD:     graph.assign %[[W]] = %[[NEXT]]#1

// CLIP:     %[[NORM:.+]] = graph.parameter gradient ["grad_norm"]
// CLIP:     graph.parameter hyperparameter ["hyperparam/0/a_max_grad_norm"] fill(2.000000e+00 : f32)
// CLIP:     %[[G:.+]] = graph.parameter gradient ["grad/w"]
// CLIP:     graph.assign %[[G]]
// CLIP:     graph.composite "grad_norm" %[[G]] {graph.section_type = "gradnorm"}
// CLIP:     graph.assign %[[NORM]]
// CLIP:     graph.composite "adamw" {{.*}}%[[NORM]],
// CLIP:     graph.composite "adamw" {{.*}}%[[G]],
func.func @main() -> tensor<2x2xf32> {
  %w = graph.parameter weight ["w"] trainable : tensor<4xf32>
  %unused = graph.parameter weight ["unused"] trainable : tensor<4xf32>
  %y = graph.composite "view" %w : (tensor<4xf32>) -> tensor<2x2xf32> with (%a: tensor<4xf32>) {
    %r = graph.reshape %a : tensor<4xf32> -> tensor<2x2xf32>
    graph.yield %r : tensor<2x2xf32>
  }
  return %y : tensor<2x2xf32>
}
