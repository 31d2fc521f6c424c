// RUN: sn-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: #graph.shard<"tensor", dim 1, size 15, replicas 2>
module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 1, size 15, replicas 2>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{needs a #graph.shard for 'graph.shard'}}
    %w = graph.parameter weight ["w"] {graph.shard = array<i64: 0, 16, 1>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{a shard needs a dimension from 0}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 16, replicas 0>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{is no parameter}}
    %w = graph.iota dim 0 {graph.shard = #graph.shard<"tensor", dim 0, size 16>} : tensor<4xi64>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{is divided along dimension 2, but has rank 2}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 2, size 16>} : tensor<4x8xf32>
    return
  }
}

// -----

module {
  func.func @main() {
    // expected-error @below {{its module has no 'flow.target'}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 16>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{the axis 'expert', which the mesh lacks}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"expert", dim 0, size 16>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{which divides launches and no tensors}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"pipeline", dim 0, size 8>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{cannot be divided among 4 chips with 3 to a part}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 16, replicas 3>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{has 4 of 17 indices, but each of 4 parts needs from 5 to 17}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 17>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{has 4 of 3 indices}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 3>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{a shard's pieces must divide its size}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 16 in 3 pieces>} : tensor<4x8xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"sn30", tiles 8, chips 4, pipeline_stages 2>} {
  func.func @main() {
    // expected-error @below {{has 4 indices, which 3 pieces cannot share}}
    %w = graph.parameter weight ["w"] {graph.shard = #graph.shard<"tensor", dim 0, size 15 in 3 pieces>} : tensor<4x8xf32>
    return
  }
}
