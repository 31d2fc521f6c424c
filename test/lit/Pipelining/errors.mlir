// RUN: sn-opt %s --split-input-file --verify-diagnostics --graph-split-microbatches=count=4 \
// RUN:   --graph-outline-tasks

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{a batch of 6 cannot pass in 4 equal microbatches}}
  func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
    return %x : tensor<6xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1, pipeline_stages 2>} {
  // expected-warning @below {{no weight meets the batch}}
  // expected-error @below {{has 1 operations, too few for 2 pipeline stages}}
  func.func @main(%x: tensor<8xf32>) -> tensor<8xbf16> {
    %y = graph.cast %x : tensor<8xf32> -> tensor<8xbf16>
    return %y : tensor<8xbf16>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @main(%x: tensor<8xf32>) {
    %half = graph.microbatch %x : tensor<8xf32> -> tensor<4xf32>
    // expected-error @below {{needs the number of microbatches that the function begins with}}
    %quarter = graph.microbatch %x : tensor<8xf32> -> tensor<2xf32>
    return
  }
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @below {{needs two or more parts of 'tensor<3xf32>' to make 'tensor<8xf32>'}}
  %part = graph.microbatch %x : tensor<8xf32> -> tensor<3xf32>
  return
}

// -----

func.func @main(%x: tensor<8xbf16>) {
  // expected-error @below {{needs an input and a result of one f32 type}}
  %sum = graph.accumulate %x : tensor<8xbf16> -> tensor<8xbf16>
  return
}

// -----

func.func @main() {
  // expected-error @below {{must be in a function of 'graph.pipelines'}}
  graph.task @main "fwd" on 0 common [] () with () : () -> ()
  return
}

// -----

graph.pipelines {
  func.func @main() {
    // expected-error @below {{needs a function of its type for @missing}}
    graph.task @missing "fwd" on 0 common [] () with () : () -> ()
    return
  }
}

// -----

graph.pipelines {
  func.func @main() {
    %w = graph.parameter buffer ["cache"] : tensor<6xf32>
    // expected-error @below {{needs a parameter that is made of 'tensor<2xf32>'}}
    graph.task @task "fwd" on 0 times 2 common [] () with (%w) : (tensor<6xf32>) -> ()
    return
  }
}
func.func @task() {
  %w = graph.parameter buffer ["cache"] : tensor<2xf32>
  return
}

// -----

graph.pipelines {
  func.func @main(%x: tensor<8xf32>) -> tensor<4xf32> {
    %part = graph.microbatch %x : tensor<8xf32> -> tensor<4xf32>
    // expected-error @below {{cannot take a value of 2 microbatches}}
    return %part : tensor<4xf32>
  }
}

// -----

graph.pipelines {
  func.func @main(%x: tensor<8xf32>) {
    // expected-error @below {{must be in a task}}
    %y = graph.cast %x : tensor<8xf32> -> tensor<8xbf16>
    return
  }
}

// -----

tile.program {
  %w = tile.resident weight ["w"] updated : tensor<8xf32>
  // expected-error @below {{needs a resident of its type that is not updated}}
  %copy = tile.mirror %w on 1 : tensor<8xf32>
}

// -----

tile.program {
  %w = tile.resident weight ["w"] : tensor<8xf32>
  tile.graph "main" {
    %x = tile.temporary on 1 : tensor<8xf32>
    // expected-error @below {{writes a tensor that the next step needs unchanged}}
    tile.copy "fwd" %x to %w
  }
}

// -----

tile.program {
  %w = tile.resident weight ["w"] : tensor<8xf32>
  tile.graph "main" {
    // expected-error @below {{needs a resident that is made of such parts}}
    %share = tile.share %w : tensor<3xf32>
  }
}

// -----

graph.pipelines {
  func.func @main() {
    // expected-error @below {{needs the type 'fwd', 'bckwd', 'gradnorm' or 'opt'}}
    graph.task @task "up" on 0 common [] () with () : () -> ()
    return
  }
}

// -----

graph.pipelines {
  func.func @main() {
    // expected-error @below {{works on shares, so it can have neither microbatches nor results}}
    graph.task @task "opt" on 0 times 2 shares common [] () with () : () -> ()
    return
  }
}

// -----

graph.pipelines {
  func.func @main() {
    // expected-error @below {{has no result 0}}
    graph.task @task "fwd" on 0 common [0] () with () : () -> ()
    return
  }
}

// -----

graph.pipelines {
  func.func @main() {
    %w = graph.parameter weight ["w"] : tensor<6xf32>
    // expected-error @below {{passes 1 parameters, but @task has 0}}
    graph.task @task "fwd" on 0 common [] () with (%w) : (tensor<6xf32>) -> ()
    return
  }
}
func.func @task() {
  return
}

// -----

graph.pipelines {
  func.func @main(%x: tensor<4xf32>) {
    // expected-error @below {{needs the result of a task that runs 2 times}}
    %all = graph.join %x : tensor<4xf32> -> tensor<8xf32>
    return
  }
}

// -----

graph.pipelines {
  // expected-error @below {{must be one block}}
  func.func private @main()
}

// -----

graph.pipelines {
  // expected-error @below {{cannot be in a 'graph.pipelines'}}
  %indices = graph.iota dim 0 : tensor<4xi64>
}

// -----

tile.program {
  %w = tile.resident weight ["w"] {replica_shares = 2} : tensor<8xf32>
  tile.graph "main" {
    // expected-error @below {{needs more of a resident than a replica's share}}
    tile.output "y" %w : tensor<8xf32>
  }
}

// -----

tile.program {
  %w = tile.resident weight ["w"] : tensor<8xf32>
  tile.graph "main" {
    %share = tile.share %w : tensor<4xf32>
    %t = tile.temporary : tensor<4xf32>
    // expected-error @below {{cannot move a replica's share}}
    tile.copy "fwd" %share to %t
  }
}
