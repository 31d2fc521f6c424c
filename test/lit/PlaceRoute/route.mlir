// RUN: sn-opt %s --split-input-file --tile-route --verify-diagnostics | FileCheck %s

// With nothing in its way a stream goes straight, and a route that is there already stays.
// CHECK-NOT: tile.stream
// CHECK: tile.route <flow 0, (0, 0) 1:0 -> [E], (0, 1) W -> [E], (0, 2) W -> [E], (0, 3) W -> [0:0]>
// CHECK-LABEL: @routed
// CHECK: tile.route <flow 7, (0, 0) 1:0 -> [E], (0, 1) W -> [0:0]>
module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 3)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.stream @load -> @x port 0 bytes 32
  }
  tile.section @routed type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 1)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.route <flow 7, (0, 0) 1:0 -> [E], (0, 1) W -> [0:0]>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.section @s type "fwd" arguments 2 {
    // expected-error @below {{has units without seats; run --tile-place first}}
    tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(0, 3)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.stream @load -> @x port 0 bytes 32
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{has a unit at (9, 0), outside the tiles in use}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x at <(9, 0)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.stream @load -> @x port 0 bytes 32
  }
}
