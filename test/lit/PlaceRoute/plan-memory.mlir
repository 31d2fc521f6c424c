// RUN: sn-opt %s --split-input-file --tile-plan-memory --verify-diagnostics | FileCheck %s

// What lasts comes first. %c takes the place of %a, which is dead by then, and %b may take neither.
// CHECK: tile.resident weight ["w"] at <ddr 0>
// CHECK: tile.input "x" at <ddr 64>
// CHECK: tile.temporary at <ddr 192>
// CHECK: tile.temporary at <ddr 256>
// CHECK: tile.temporary at <ddr 192>
// CHECK: tile.temporary at <ddr 128>
module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.section @s type "fwd" arguments 2 {
    tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
    tile.address_generators @store argument 1 split [1] runs <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
    tile.stream @load -> @x port 0 bytes 32
    tile.stream @x -> @store port 0 bytes 32
  }
  tile.program {
    %w = tile.resident weight ["w"] : tensor<8xf32>
    tile.graph "main" {
      %x = tile.input "x" : tensor<8xf32>
      %a = tile.temporary : tensor<8xf32>
      %b = tile.temporary : tensor<8xf32>
      %c = tile.temporary : tensor<8xf32>
      %y = tile.temporary : tensor<8xf32>
      tile.launch @s (%x, %a)
      tile.launch @s (%a, %b)
      tile.launch @s (%b, %c)
      tile.launch @s (%c, %y)
      tile.output "y" %y : tensor<8xf32>
    }
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{too few; use a lower precision (--graphamp-preset mp4), or divide the weights with --tensor-parallel weight --n-chips 3}}
  tile.program {
    %w = tile.resident weight ["w"] : tensor<100000x100000xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{too few; divide the weights with --tensor-parallel weight --n-chips 2}}
  tile.program {
    %w = tile.resident weight ["w"] : tensor<100000x100000xbf16>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  // expected-error @below {{the weights would take 466 of these and a program has at most 256}}
  tile.program {
    %w = tile.resident weight ["w"] : tensor<2000000x1000000xf32>
  }
}

// -----

module attributes {flow.target = #flow.target<"tiny", tiles 1, chips 1>} {
  tile.program {
    // expected-error @below {{lies on pipeline stage 1, but the target has 1}}
    %w = tile.resident weight ["w"] on 1 : tensor<8xf32>
  }
}
