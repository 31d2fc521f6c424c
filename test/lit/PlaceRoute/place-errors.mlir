// RUN: sn-opt %s --split-input-file --tile-place --verify-diagnostics

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{section 's' needs 17 PMUs, but the tiles in use have 16}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] runs <load loops [17] reads tensor<17xf32>[d0] writes tensor<17xf32>[d0]>
    tile.pmus @x holds !flow.buffer<17 x f32, depth 1, pmus 17>
    tile.stream @load -> @x port 0 bytes 32
  }
}

// -----

// Far too many units to list.
module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{section 's' needs 1000000000 address generators}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1000000000] runs <load loops [1000000000] reads tensor<1000000000xf32>[d0] writes tensor<1000000000xf32>[d0]>
    tile.pmus @x holds !flow.buffer<1000000000 x f32, depth 1, pmus 1>
    tile.stream @load -> @x port 0 bytes 32
  }
}
