// RUN: sn-opt %s --split-input-file --convert-graph-to-flow --flow-map-sections \
// RUN:   --verify-diagnostics

// expected-error @+1 {{run --flow-set-target first}}
module {}

// -----

// expected-error @+1 {{tiny has 1 tiles, so 2 cannot be used}}
module attributes {flow.target = #flow.target<"tiny", tiles 2, chips 1>} {}

// -----

// expected-error @+1 {{a program uses from 1 to 256 chips, not 257}}
module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 257>} {}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
    // expected-error @+1 {{must be expanded first}}
    %y:2 = graph.sort %x dim 0 : (tensor<8xf32>) -> (tensor<8xf32>, tensor<8xi64>)
    return %y#0 : tensor<8xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<8xf32>) -> tensor<8xbf16> {
    // expected-error @+1 {{one block per loop}}
    %y = graph.cast %x {graph.hints = {tile = array<i64: 9>}} : tensor<8xf32> -> tensor<8xbf16>
    return %y : tensor<8xbf16>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<65536xf32>) -> tensor<65536xbf16> {
    // expected-error @+1 {{its buffers need 24 PMUs with the smallest tiles found, and 16 can be had}}
    %y = graph.cast %x {graph.hints = {tile = array<i64: 65536>}}
        : tensor<65536xf32> -> tensor<65536xbf16>
    return %y : tensor<65536xbf16>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<8xf32>) -> tensor<8xbf16> {
    // expected-error @+1 {{its stages need 17 PCUs, and there are 16}}
    %y = graph.cast %x {graph.hints = {pcus = 17}} : tensor<8xf32> -> tensor<8xbf16>
    return %y : tensor<8xbf16>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @nested(%a: tensor<4xf32>) -> tensor<4xf32> {
    %0 = graph.repeat 2 carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
      // expected-error @+1 {{run --graph-unroll-repeats}}
      %1 = graph.repeat 2 carries(%x) : (tensor<4xf32>) -> tensor<4xf32> with (%y: tensor<4xf32>) {
        graph.yield %y : tensor<4xf32>
      }
      graph.yield %1 : tensor<4xf32>
    }
    return %0 : tensor<4xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
    // expected-error @+1 {{must be inlined first; run --graph-inline-composites}}
    %y = graph.composite "clone" %x : (tensor<8xf32>) -> tensor<8xf32> with (%a: tensor<8xf32>) {
      graph.yield %a : tensor<8xf32>
    }
    return %y : tensor<8xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @+1 {{must have exactly one block}}
  func.func private @f()
}

// -----

// expected-error @+1 {{'flow.resources' needs three factors above 0 and at most 1}}
module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>,
                   flow.resources = array<f64: 1.0, 2.0, 1.0>} {}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
    // expected-error @+1 {{is tiled already}}
    %y = flow.stage (%x) <map loops [8 by 4] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
        : (tensor<8xf32>) -> tensor<8xf32> with (%v: f32) {
      graph.yield %v : f32
    }
    return %y : tensor<8xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  func.func @f(%x: tensor<4x6xf32>) -> tensor<24xbf16> {
    %t = graph.transpose %x [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
    %r = graph.reshape %t : tensor<6x4xf32> -> tensor<24xf32>
    // expected-error @+1 {{with one loop; run --flow-refine-loops first}}
    %y = graph.cast %r : tensor<24xf32> -> tensor<24xbf16>
    return %y : tensor<24xbf16>
  }
}
