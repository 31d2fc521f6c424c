// RUN: sn-opt %s --graph-evaluate --split-input-file --verify-diagnostics
// RUN: sn-opt %s --graph-expand-primitives --graph-evaluate --split-input-file --verify-diagnostics

// Merged without a check, these indices would name another element of the table.
!table = tensor<2x2x2x2xf32>
!i = tensor<i64>
func.func @index_out_of_range() -> tensor<f32> {
  %t = graph.constant dense<1.0> : !table
  %zero = graph.constant dense<0> : !i
  %two = graph.constant dense<2> : !i
  // expected-error @+1 {{is out of range for a dimension of size}}
  %0 = graph.gather %t[%zero, %zero, %two, %zero] : (!table, !i, !i, !i, !i) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @meta_weight() {
  // expected-error @+1 {{the parameter has no values}}
  %0 = graph.parameter weight ["w"] : tensor<4xf32>
  return
}

// -----

func.func @too_large() -> tensor<1000000000xf32> {
  // expected-error @+1 {{elements that the reference interpreter takes}}
  %0 = graph.constant dense<0.0> : tensor<1000000000xf32>
  return %0 : tensor<1000000000xf32>
}

// -----

func.func @other_dialect() -> f32 {
  // expected-error @+1 {{is not an operation on the graph dialect's tensors}}
  %0 = arith.constant 1.0 : f32
  return %0 : f32
}
