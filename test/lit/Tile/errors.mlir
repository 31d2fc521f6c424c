// RUN: sn-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{has type 'up'}}
tile.section @s type "up" arguments 0 {
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{cannot be in a 'tile.section'}}
  %c = arith.constant 0 : i64
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{cannot run a load}}
  tile.pcus @p split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{splits 2 loops, but has 1}}
  tile.address_generators @load argument 0 split [1, 1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{cannot split a block of 8 into 9}}
  tile.address_generators @load argument 0 split [9] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{has 1 seats for 2 units}}
  tile.address_generators @load argument 0 split [2] at <(0, 0, 1)> runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{uses argument 2, but its section has 2}}
  tile.address_generators @load argument 2 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{cannot take the seat of an address generator}}
  tile.pmus @x at <(0, 0, 1)> holds !flow.buffer<8 x f32, depth 1, pmus 1>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{has a port without a stream}}
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{has no writer}}
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @below {{must join a stage and a buffer}}
  tile.stream @x -> @x port 0 bytes 32
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @below {{uses port 0, which is not on the chip}}
  tile.stream @x -> @load port 0 bytes 32
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.pmus @y holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.stream @load -> @x port 0 bytes 32
  // expected-error @below {{uses a port that already has a stream}}
  tile.stream @load -> @y port 0 bytes 32
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.address_generators @other argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.stream @load -> @x port 0 bytes 32
  // expected-error @below {{writes a buffer that already has a writer}}
  tile.stream @other -> @x port 0 bytes 32
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<4 x f32, depth 1, pmus 1>
  // expected-error @below {{to an access of another type or size}}
  tile.stream @load -> @x port 0 bytes 32
}

// -----

tile.section @s type "fwd" arguments 2 {
  // expected-error @below {{is not placed or not routed, but its section has routes}}
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.route <flow 0, (0, 0) 1:0 -> [E]>
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.route <flow 0, (0, 0) 1:0 -> [E]>
  // expected-error @below {{needs a flow id of its own}}
  tile.route <flow 0, (0, 0) 1:0 -> [E]>
}

// -----

tile.program {
  // expected-error @below {{needs a name}}
  %w = tile.resident weight [] : tensor<8xf32>
}

// -----

tile.program {
  %v = tile.resident weight ["w"] : tensor<8xf32>
  // expected-error @below {{repeats the name 'w'}}
  %w = tile.resident weight ["w"] : tensor<8xf32>
}

// -----

tile.program {
  // expected-error @below {{needs either a source or dense values of its own type}}
  %c = tile.resident constant ["c"] = dense<1.0> : tensor<2xf32> : tensor<8xf32>
}

// -----

tile.program {
  // expected-error @below {{a stride per dimension}}
  %w = tile.resident weight ["w"] from <"m.pt2", offset 0, strides [1, 1], f32> : tensor<8xf32>
}

// -----

tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
  }
}
// expected-error @below {{is not the module's only program}}
tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
  }
}

// -----

tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    // expected-error @below {{has another type or size than the tensor that it names}}
    tile.output "y" %t : tensor<9xf32>
  }
}

// -----

tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    // expected-error @below {{launches @s, which is not a section}}
    tile.launch @s (%t)
  }
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.address_generators @store argument 1 split [1] runs <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.stream @load -> @x port 0 bytes 32
  tile.stream @x -> @store port 0 bytes 32
}
tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    // expected-error @below {{passes 1 arguments, but @s takes 2}}
    tile.launch @s (%t)
  }
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.address_generators @store argument 1 split [1] runs <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.stream @load -> @x port 0 bytes 32
  tile.stream @x -> @store port 0 bytes 32
}
tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    %u = tile.temporary : tensor<8xi32>
    // expected-error @below {{another type or size than argument 1}}
    tile.launch @s (%t, %u)
  }
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.address_generators @store argument 1 split [1] runs <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.stream @load -> @x port 0 bytes 32
  tile.stream @x -> @store port 0 bytes 32
}
tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    %x = tile.input "x" : tensor<8xf32>
    // expected-error @below {{writes argument 1, which the next step needs unchanged}}
    tile.launch @s (%t, %x)
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 5 {
      // expected-error @below {{leaves its tensor, which has 4 such parts}}
      %row = tile.part %all start 0 step 1 : tensor<8xf32>
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      // expected-error @below {{needs some elements of its tensor's type}}
      %row = tile.part %all start 0 step 1 : tensor<8xf16>
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    // expected-error @below {{needs a step of 0 outside a repeat}}
    %row = tile.part %all start 0 step 1 : tensor<8xf32>
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      %row = tile.part %all start 0 step 1 : tensor<8xf32>
      // expected-error @below {{needs a tensor that is declared before its repeat}}
      %half = tile.part %row start 0 step 0 : tensor<4xf32>
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      // expected-error @below {{needs tensors of one type and size}}
      %either = tile.alternate %one, %all
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      %row = tile.part %all start 0 step 1 : tensor<8xf32>
      // expected-error @below {{needs a tensor that is declared before its repeat}}
      %either = tile.alternate %row, %one
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      // expected-error @below {{needs a part or an alternation}}
      %last = tile.previous %one else %one
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    // expected-error @below {{has more than 65536 rounds}}
    tile.repeat 65537 { %t = tile.temporary : tensor<8xf32> }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x8xf32>
    %one = tile.temporary : tensor<8xf32>
    tile.repeat 4 {
      // expected-error @below {{cannot be in a 'tile.repeat'}}
      %c = arith.constant 0 : i64
    }
  }
}

// -----

tile.program {
  tile.graph "main" {
    %all = tile.temporary : tensor<4x3xi4>
    // expected-error @below {{needs whole bytes; pad the steps of a 'i4' tensor}}
    %row = tile.part %all start 1 step 0 : tensor<3xi4>
  }
}

// -----

tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    // expected-error @below {{needs the type 'fwd', 'bckwd', 'gradnorm' or 'opt'}}
    tile.copy "up" %t to %t
  }
}

// -----

tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    %u = tile.temporary : tensor<9xf32>
    // expected-error @below {{needs tensors of one type and size}}
    tile.copy "fwd" %t to %u
  }
}

// -----

tile.section @s type "fwd" arguments 2 {
  tile.address_generators @load argument 0 split [1] runs <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
  tile.pmus @x holds !flow.buffer<8 x f32, depth 1, pmus 1>
  tile.stream @load -> @x port 0 bytes 32
}
tile.program {
  tile.graph "main" {
    %t = tile.temporary : tensor<8xf32>
    %u = tile.temporary on 1 : tensor<8xf32>
    // expected-error @below {{passes tensors of several pipeline stages}}
    tile.launch @s (%t, %u)
  }
}
