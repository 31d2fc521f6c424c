// RUN: sn-opt %s --tile-place --verify-diagnostics

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{section 's' needs 17 PMUs, but the tiles in use have 16}}
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] runs <load loops [17] reads tensor<17xf32>[d0] writes tensor<17xf32>[d0]>
    tile.pmus @x holds !flow.buffer<17 x f32, depth 1, pmus 17>
    tile.stream @load -> @x port 0 bytes 32
  }
}
