// RUN: sn-opt %s --split-input-file --tile-check-legality --verify-diagnostics

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 1)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.route <flow 0, (0, 0) 1:0 -> [E], (0, 1) W -> [0:0]>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{illegal program: flow 0 has a dead end at (0,1)}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 1)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.route <flow 0, (0, 0) 1:0 -> [E]>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{illegal program: there is no PMU on seat 0 at (0,2)}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 2)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.route <flow 0, (0, 0) 1:0 -> [E], (0, 1) W -> [0:0]>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{has no routes; run --tile-route first}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.address_generators @store argument 1 split [1] runs <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.stream @load -> @x port 0 bytes 32
    tile.stream @x -> @store port 0 bytes 32
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.program {
    tile.graph "main" {
      // expected-error @below {{has no address; run --tile-plan-memory first}}
      %t = tile.temporary : tensor<8xf32>
    }
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{tensors 0 and 1 overlap while both are live}}
  tile.program {
    tile.graph "main" {
      %x = tile.input "x" at <ddr 0> : tensor<32xf32>
      %y = tile.input "y" at <ddr 64> : tensor<32xf32>
    }
  }
}
