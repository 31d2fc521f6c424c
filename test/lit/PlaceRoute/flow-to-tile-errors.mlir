// RUN: sn-opt %s --split-input-file --convert-flow-to-tile --verify-diagnostics

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main() -> tensor<4xi64> {
    // expected-error @below {{is outside every section}}
    %indices = graph.iota dim 0 : tensor<4xi64>
    return %indices : tensor<4xi64>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main(%x: tensor<4xf32>) {
    %w = graph.parameter buffer ["w"] : tensor<4xf32>
    // expected-error @below {{assigns a value that no section wrote into the parameter}}
    graph.assign %w = %x : tensor<4xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{must be one block that takes static tensors}}
  func.func private @main()
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main(%a: tensor<4xf32>) {
    // expected-error @below {{stacks or lists a value that no section wrote}}
    %0 = flow.repeat 4 from 0 span 1 slices(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<f32>) {
      graph.yield %x : tensor<f32>
    }
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main(%a: tensor<4xf32>) {
    // expected-error @below {{carries a value that no section wrote}}
    %0 = flow.repeat 4 from 0 span 1 carries(%a) reads(%a)
        : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> with (%h: tensor<4xf32>, %x: tensor<4xf32>) {
      graph.yield %x : tensor<4xf32>
    }
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{is not tiled; run --flow-map-sections first}}
  flow.section @s type "fwd" with (%x: tensor<8xf32>) {
    %y = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
        : (tensor<8xf32>) -> tensor<8xf32>
    graph.yield %y : tensor<8xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main(%x: tensor<8xf32>) {
    // expected-error @below {{needs tasks; run --graph-outline-tasks first}}
    %part = graph.microbatch %x : tensor<8xf32> -> tensor<4xf32>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @wide() {
    %w = graph.parameter weight ["w"] : tensor<4xf32>
    return
  }
  func.func @narrow() {
    // expected-error @below {{the graphs share "w", but want it in different precisions}}
    %w = graph.parameter weight ["w"] : tensor<4xbf16>
    return
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  graph.pipelines {
    func.func @main() {
      // expected-error @below {{runs on pipeline stage 1, but the target has 1}}
      graph.task @task "fwd" on 1 common [] () with () : () -> ()
      return
    }
  }
  func.func @task() {
    return
  }
}
