// RUN: sn-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{leave one of 3 PMUs empty}}
func.func private @f(!flow.buffer<4 x f32, depth 1, pmus 3>)

// -----

// expected-error @+1 {{at least one element, one slot and one PMU}}
func.func private @f(!flow.buffer<4 x f32, depth 0, pmus 1>)

// -----

// expected-error @+1 {{a buffer cannot hold}}
func.func private @f(!flow.buffer<4 x index, depth 1, pmus 1>)

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{unknown kind of kernel 'jump'}}
  %y = flow.stage (%x) <jump loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{'d1' is not one of the 1 loops}}
  %y = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d1] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{a loop of size 8 has blocks of 9}}
  %y = flow.stage (%x) <load loops [8 by 9] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{the body's arguments do not match}}
  %y = flow.stage (%x) <map loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{input 0 holds 8 of 'f32', but is addressed as 4 of 'f32'}}
  %y = flow.stage (%x) <load loops [8] reads tensor<4xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{input 0 is a tensor, so it has no level}}
  %y = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] level 1 writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{needs one access per input and output}}
  %y = flow.stage (%x, %x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{uses buffers outside a section}}
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{needs a tensor to scatter into}}
  %y = flow.stage (%x) <scatter loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>, %z: tensor<9xf32>) {
  // expected-error @+1 {{cannot write}}
  %y = flow.stage (%x) into (%z : tensor<9xf32>) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{cannot split a block of 8 into 9}}
  %y = flow.stage (%x) split [9] <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{splits 2 loops, but has 1}}
  %y = flow.stage (%x) split [1, 1] <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{one entry of 'expected_bytes' per input and output}}
  %y = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]> {expected_bytes = array<i64: 1>}
      : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @+1 {{input 0 must be a tensor}}
  %y = flow.stage (%b) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @+1 {{takes 2 slots of input 0, whose writer fills 1}}
  %y = flow.stage (%b) <store loops [8 by 4] reads tensor<8xf32>[d0] level 1 writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @+1 {{hands an output over before its reduction is complete}}
  %c = flow.stage (%b, %b) <contract loops [reduce 8 by 4, 8] reads tensor<8xf32>[d0] reads tensor<8xf32>[d1] writes tensor<8xf32>[d1] level 1>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>, !flow.buffer<8 x f32, depth 1, pmus 1>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%c) <store loops [2 by 1, 8] reads tensor<8xf32>[d1] level 1 writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  // expected-error @+1 {{has a result that is neither read nor yielded}}
  %c = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  // expected-error @+1 {{uses an off-chip tensor that its own section writes}}
  %c = flow.stage (%y) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  // expected-error @+1 {{must both be tiled or both not}}
  %c = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  // expected-error @+1 {{cannot be in a section}}
  %c = graph.iota dim 0 : tensor<8xi64>
  graph.yield %y : tensor<8xf32>
}

// -----

// expected-error @+1 {{has type 'sideways'}}
flow.section @s type "sideways" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

// expected-error @+1 {{must yield distinct tensors that its stages write}}
flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  graph.yield %x : tensor<8xf32>
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{which is not a section}}
  %y = flow.call @f(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  %b = flow.stage (%x) <load loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1>
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}
func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{does not match the tensors of @s}}
  %y = flow.call @s(%x) : (tensor<8xf32>) -> tensor<9xf32>
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{cannot make whole rounds of 3 from trip 0 of 2}}
  %0 = flow.repeat 2 from 0 span 3 carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a slice of each stack from each trip before its first}}
  %0 = flow.repeat 3 from 1 span 1 reads(%a) : (tensor<4xf32>) -> tensor<3x4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region of type '(tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)'}}
  %0 = flow.repeat 4 from 0 span 2 slices(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<f32>) {
    graph.yield %x : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<8xf32>) {
  // expected-error @+1 {{overwrites more tensors than it has results}}
  %y = flow.stage (%x) into (%x, %x : tensor<8xf32>, tensor<8xf32>)
      <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]> : (tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----

flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  // expected-error @+1 {{input 0 must be a buffer}}
  %b = flow.stage (%x) <map loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (tensor<8xf32>) -> !flow.buffer<8 x f32, depth 1, pmus 1> with (%v: f32) {
    graph.yield %v : f32
  }
  graph.yield %x : tensor<8xf32>
}

// -----

flow.section @s type "fwd" with (%b: !flow.buffer<8 x f32, depth 1, pmus 1>) {
  // expected-error @+1 {{reads a buffer that no stage writes}}
  %y = flow.stage (%b) <store loops [8] reads tensor<8xf32>[d0] writes tensor<8xf32>[d0]>
      : (!flow.buffer<8 x f32, depth 1, pmus 1>) -> tensor<8xf32>
  graph.yield %y : tensor<8xf32>
}

// -----

// expected-error @+1 {{must end in a 'graph.yield' of at least one tensor}}
flow.section @s type "fwd" with (%x: tensor<8xf32>) {
  graph.yield
}

// -----

// expected-error @+1 {{takes only tensors}}
flow.section @s type "fwd" with (%x: f32) {
  graph.yield %x : f32
}
