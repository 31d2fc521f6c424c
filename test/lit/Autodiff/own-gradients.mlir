// RUN: sn-opt %s --split-input-file --graph-differentiate --verify-diagnostics | FileCheck %s

!t = tensor<4xf32>

// The hook's code moves behind the forward pass, and the hook on the input never runs.
// CHECK-LABEL: func.func @main(
// CHECK-DAG:     %[[SEED:.+]] = graph.parameter {{.*}}["seed/0"]
// CHECK-DAG:     %[[KEPT:.+]] = graph.parameter {{.*}}["grad/w"]
// CHECK-NOT:     autodiff.
// CHECK:         %[[TAKEN:.+]] = graph.composite "add" %[[SEED]] {graph.section_type = "bckwd"}
// CHECK:         %[[OWN:.+]] = graph.composite "neg" %[[TAKEN]] {graph.section_type = "bckwd"}
// CHECK:         %[[GIVEN:.+]] = graph.composite "add" %[[OWN]] {graph.section_type = "bckwd"}
// CHECK:         graph.assign %[[KEPT]] = %[[GIVEN]]
// CHECK-NOT:     autodiff.
func.func @main(%x: !t) -> !t {
  %w = graph.parameter weight ["w"] trainable : !t
  %pin = graph.composite "pin" %w {autodiff.pin = 0} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  %g = graph.composite "gradient_of" %pin {autodiff.gradient_of = 0} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  %idle = graph.composite "gradient_of" %x {autodiff.gradient_of = 1} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  %own = graph.composite "neg" %g : (!t) -> !t with (%a: !t) {
    %negated = graph.map %a : (!t) -> !t with (%e: f32) {
      %n = arith.negf %e : f32
      graph.yield %n : f32
    }
    graph.yield %negated : !t
  }
  %0 = graph.composite "give_gradient" %pin, %own {autodiff.give_gradient = 0} : (!t, !t) -> !t
      with (%a: !t, %b: !t) {
    graph.yield %a : !t
  }
  return %w : !t
}

// -----

!t = tensor<4xf32>

// expected-error @below {{a custom backward or a hook writes a gradient to a buffer or an output}}
func.func @main() -> !t {
  %w = graph.parameter weight ["w"] trainable : !t
  %g = graph.composite "gradient_of" %w {autodiff.gradient_of = 0} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  return %g : !t
}

// -----

!t = tensor<4xf32>

// expected-error @below {{uses a gradient that is computed after it}}
func.func @main(%x: !t) -> !t {
  %w = graph.parameter weight ["w"] trainable : !t
  %g = graph.composite "gradient_of" %w {autodiff.gradient_of = 0} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  %later = graph.composite "gradient_of" %x {autodiff.gradient_of = 1} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  %0 = graph.composite "give_gradient" %w, %later {autodiff.give_gradient = 0} : (!t, !t) -> !t
      with (%a: !t, %b: !t) {
    graph.yield %a : !t
  }
  return %w : !t
}

// -----

!t = tensor<4xf32>

// expected-error @below {{an operator with 'autodiff.give_gradient' needs 2 operands and a result}}
func.func @main() -> !t {
  %w = graph.parameter weight ["w"] trainable : !t
  %0 = graph.composite "give_gradient" %w {autodiff.give_gradient = 0} : (!t) -> !t with (%a: !t) {
    graph.yield %a : !t
  }
  return %w : !t
}

// -----

// expected-error @below {{the loss is ambiguous: output 0 is not a single float, and output 1 is}}
func.func @main(%loss: tensor<f32>) -> (tensor<4xf32>, tensor<f32>) {
  %w = graph.parameter weight ["w"] trainable : tensor<4xf32>
  return %w, %loss : tensor<4xf32>, tensor<f32>
}
