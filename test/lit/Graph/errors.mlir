// RUN: sn-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect

func.func @dynamic_size(%a: tensor<?xf32>) {
  // expected-error @+1 {{must be a static tensor of a storable type}}
  %0 = graph.cast %a : tensor<?xf32> -> tensor<?xf16>
  return
}

// -----

func.func @unstorable_type(%a: tensor<4xf32>) {
  // expected-error @+1 {{must be a static tensor of a storable type}}
  %0 = graph.cast %a : tensor<4xf32> -> tensor<4xi3>
  return
}

// -----

func.func @rank_13() {
  // expected-error @+1 {{with rank at most 12}}
  %0 = graph.iota dim 0 : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1xi64>
  return
}

// -----

func.func @too_many_elements() {
  // expected-error @+1 {{at most 2^48 elements}}
  %0 = graph.iota dim 0 : tensor<16777216x16777217xi64>
  return
}

// -----

func.func @nameless_parameter() {
  // expected-error @+1 {{needs a name}}
  %0 = graph.parameter weight [] : tensor<4xf32>
  return
}

// -----

func.func @trainable_buffer() {
  // expected-error @+1 {{is trainable, which only a floating-point weight can be}}
  %0 = graph.parameter buffer ["b"] trainable : tensor<4xf32>
  return
}

// -----

func.func @stored_as_integers() {
  // expected-error @+1 {{cannot read 'tensor<4xf32>' from elements stored as 'i32'}}
  %0 = graph.parameter weight ["w"] from <"f", offset 0, strides [1], i32> : tensor<4xf32>
  return
}

// -----

func.func @stride_count() {
  // expected-error @+1 {{has 2 strides for a tensor of rank 1}}
  %0 = graph.parameter weight ["w"] from <"f", offset 0, strides [1, 1], f32> : tensor<4xf32>
  return
}

// -----

func.func @negative_stride() {
  // expected-error @+1 {{has an offset or a stride that is negative or beyond any file}}
  %0 = graph.parameter weight ["w"] from <"f", offset 0, strides [-1], f32> : tensor<4xf32>
  return
}

// -----

func.func @assign_to_input(%a: tensor<4xf32>) {
  // expected-error @+1 {{can only assign to the result of a 'graph.parameter'}}
  graph.assign %a = %a : tensor<4xf32>
  return
}

// -----

func.func @assigned_twice(%a: tensor<4xf32>) {
  %w = graph.parameter buffer ["w"] : tensor<4xf32>
  // expected-error @+1 {{is assigned twice in one step}}
  graph.assign %w = %a : tensor<4xf32>
  graph.assign %w = %a : tensor<4xf32>
  return
}

// -----

func.func @iota_dim() {
  // expected-error @+1 {{names dimension -1 of a tensor of rank 1}}
  %0 = graph.iota dim -1 : tensor<4xi64>
  return
}

// -----

func.func @iota_type() {
  // expected-error @+1 {{needs a result of type 'tensor<4xi64>', but has 'tensor<4xi32>'}}
  %0 = graph.iota dim 0 : tensor<4xi32>
  return
}

// -----

func.func @seed_shape(%s: tensor<3xi64>) {
  // expected-error @+1 {{needs a seed of type 'tensor<i64>'}}
  %0 = graph.random %s stream 0 : tensor<3xi64> -> tensor<4xf32>
  return
}

// -----

func.func @map_without_inputs() {
  // expected-error @+1 {{needs one or more inputs}}
  %0 = graph.map : () -> tensor<4xf32> with () {
    graph.yield
  }
  return
}

// -----

func.func @map_does_not_broadcast(%a: tensor<4xf32>, %m: tensor<2x4xf32>) {
  // expected-error @+1 {{needs inputs of one shape, but has 'tensor<4xf32>' and 'tensor<2x4xf32>'}}
  %0 = graph.map %a, %m : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<4xf32>
      with (%x: f32, %y: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @map_result_shape(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<4xf32>'}}
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<2x4xf32>
      with (%x: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @map_does_not_convert(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region of type '(f32) -> i64', but has '(f32) -> f32'}}
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xi32>
      with (%x: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @stored_type_as_argument(%a: tensor<4xbf16>) {
  // expected-error @+1 {{has a region argument of type 'bf16'}}
  %0 = graph.map %a : (tensor<4xbf16>) -> tensor<4xbf16>
      with (%x: bf16) {
    graph.yield %x : bf16
  }
  return
}

// -----

func.func @stored_type_inside(%a: tensor<4xf32>) {
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xf32> with (%x: f32) {
    // expected-error @+1 {{gives 'bf16', but a scalar region computes in f32, f64, i64 and i1}}
    %y = arith.truncf %x : f32 to bf16
    graph.yield %x : f32
  }
  return
}

// -----

func.func @no_opcode(%a: tensor<4xf32>) {
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xf32> with (%x: f32) {
    // expected-error @+1 {{is not an instruction that a PCU has}}
    %y = math.cbrt %x : f32
    graph.yield %x : f32
  }
  return
}

// -----

func.func @no_such_predicate(%a: tensor<4xi64>) {
  %0 = graph.map %a : (tensor<4xi64>) -> tensor<4xi64> with (%x: i64) {
    // expected-error @+1 {{is not an instruction that a PCU has}}
    %y = arith.cmpi ult, %x, %x : i64
    graph.yield %x : i64
  }
  return
}

// -----

func.func @signed_booleans(%a: tensor<4xi1>) {
  %0 = graph.map %a : (tensor<4xi1>) -> tensor<4xi1> with (%x: i1) {
    // expected-error @+1 {{is not an instruction that a PCU has}}
    %y = arith.cmpi slt, %x, %x : i1
    graph.yield %x : i1
  }
  return
}

// -----

func.func @adding_booleans(%a: tensor<4xi1>) {
  %0 = graph.map %a : (tensor<4xi1>) -> tensor<4xi1> with (%x: i1) {
    // expected-error @+1 {{is not an instruction that a PCU has}}
    %y = arith.addi %x, %x : i1
    graph.yield %x : i1
  }
  return
}

// -----

func.func @round_to_integer(%a: tensor<4xf32>) {
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xf32> with (%x: f32) {
    // expected-error @+1 {{cannot store 'f32' as 'i8'}}
    %y = graph.round %x to i8 : f32
    graph.yield %x : f32
  }
  return
}

// -----

func.func @use_before_definition(%a: tensor<4xf32>) {
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xf32> with (%x: f32) {
    // expected-error @+1 {{uses a value that its scalar region has not defined yet}}
    %y = arith.negf %y : f32
    graph.yield %x : f32
  }
  return
}

// -----

func.func @map_without_yield(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region that ends in 'graph.yield'}}
  %0 = graph.map %a : (tensor<4xf32>) -> tensor<4xf32> with (%x: f32) {
    "other.end"() : () -> ()
  }
  return
}

// -----

func.func @cast_shape(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<4xf16>'}}
  %0 = graph.cast %a : tensor<4xf32> -> tensor<2x2xf16>
  return
}

// -----

func.func @reduce_twice(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{names dimension 1 twice}}
  %0 = graph.reduce %m dims [1, 1] initial [0.0 : f32] : (tensor<2x4xf32>) -> tensor<2xf32>
      with (%x: f32, %y: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @reduce_without_initial(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{needs an initial value and a result for each of its 1 inputs, but has 0 and 1}}
  %0 = graph.reduce %m dims [1] initial [] : (tensor<2x4xf32>) -> tensor<2xf32>
      with (%x: f32, %y: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @reduce_initial_type(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{needs an initial value of type 'f32', but has 0 : i64}}
  %0 = graph.reduce %m dims [1] initial [0] : (tensor<2x4xf32>) -> tensor<2xf32>
      with (%x: f32, %y: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @reduce_does_not_round(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<2xf32>', but has 'tensor<2xbf16>'}}
  %0 = graph.reduce %m dims [1] initial [0.0 : f32] : (tensor<2x4xf32>) -> tensor<2xbf16>
      with (%x: f32, %y: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @scan_combiner(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region of type '(f32, f32) -> f32'}}
  %0 = graph.scan %a dim 0 initial [0.0 : f32] : (tensor<4xf32>) -> tensor<4xf32>
      with (%x: f32) {
    graph.yield %x : f32
  }
  return
}

// -----

func.func @label_count(%m: tensor<2x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{has 1 labels for a tensor of rank 2}}
  %0 = graph.contract %m [0], %b [1] -> [0] : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @diagonal(%m: tensor<2x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{names label 0 twice}}
  %0 = graph.contract %m [0, 0], %b [0] -> [0] : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @lone_label(%m: tensor<2x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{has label 1 in only one of its three lists}}
  %0 = graph.contract %m [0, 1], %b [2] -> [0] : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @inner_sizes(%m: tensor<2x4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{pairs a dimension of size 2 with one of size 4}}
  %0 = graph.contract %m [1, 0], %b [1] -> [0] : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @mixed_kinds(%m: tensor<2x4xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{needs operands of one compute type}}
  %0 = graph.contract %m [0, 1], %b [1] -> [0] : (tensor<2x4xf32>, tensor<4xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @sort_positions(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs positions of type 'tensor<4xi64>'}}
  %0, %1 = graph.sort %a dim 0 : (tensor<4xf32>) -> (tensor<4xf32>, tensor<4xi32>)
  return
}

// -----

func.func @unwindow_booleans(%m: tensor<2x4xi1>) {
  // expected-error @+1 {{cannot add booleans}}
  %0 = graph.unwindow %m dim 0 stride 1 dilation 1 : tensor<2x4xi1> -> tensor<5xi1>
  return
}

// -----

func.func @unwindow_overhang(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{has 2 windows, but only 1 fit in 5 elements}}
  %0 = graph.unwindow %m dim 0 stride 2 dilation 1 : tensor<2x4xf32> -> tensor<5xf32>
  return
}

// -----

func.func @reshape_count(%a: tensor<4xf32>) {
  // expected-error @+1 {{changes the number of elements}}
  %0 = graph.reshape %a : tensor<4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @view_does_not_convert(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<2x2xf32>'}}
  %0 = graph.reshape %a : tensor<4xf32> -> tensor<2x2xi32>
  return
}

// -----

func.func @not_a_permutation(%m: tensor<2x4xf32>) {
  // expected-error @+1 {{names dimension 0 twice}}
  %0 = graph.transpose %m [0, 0] : tensor<2x4xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @broadcast_rank(%a: tensor<4xf32>) {
  // expected-error @+1 {{the rank stays, and only dimensions of size 1 grow}}
  %0 = graph.broadcast %a : tensor<4xf32> -> tensor<2x4xf32>
  return
}

// -----

func.func @slice_step(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a step other than 0}}
  %0 = graph.slice %a dim 0 start 0 step 0 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @slice_before_start(%a: tensor<4xf32>) {
  // expected-error @+1 {{takes 4 elements from 2 in steps of -1, out of a dimension of size 4}}
  %0 = graph.slice %a dim 0 start 2 step -1 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @slice_overflow(%a: tensor<4xf32>) {
  // expected-error @+1 {{out of a dimension of size 4}}
  %0 = graph.slice %a dim 0 start 0 step -9223372036854775807 : tensor<4xf32> -> tensor<3xf32>
  return
}

// -----

func.func @negative_padding(%a: tensor<4xf32>) {
  // expected-error @+1 {{has a negative amount}}
  %0 = graph.pad %a low [-1] high [1] fill(0.0 : f32) : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @fill_type(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a fill of type 'f32', but has true}}
  %0 = graph.pad %a low [0] high [1] fill(true) : tensor<4xf32> -> tensor<5xf32>
  return
}

// -----

func.func @window_stride(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a positive window size, stride and dilation}}
  %0 = graph.window %a dim 0 stride 0 dilation 1 : tensor<4xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @window_count(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a result of type 'tensor<2x2xf32>'}}
  %0 = graph.window %a dim 0 stride 1 dilation 2 : tensor<4xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @concat_nothing() {
  // expected-error @+1 {{needs one or more inputs}}
  %0 = graph.concat dim 0 : () -> tensor<0xf32>
  return
}

// -----

func.func @concat_other_dim(%m: tensor<2x4xf32>, %n: tensor<3x5xf32>) {
  // expected-error @+1 {{needs an input of type 'tensor<3x4xf32>'}}
  %0 = graph.concat %m, %n dim 0 : (tensor<2x4xf32>, tensor<3x5xf32>) -> tensor<5x4xf32>
  return
}

// -----

func.func @too_many_indices(%a: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{has 2 indices for a table of rank 1}}
  %0 = graph.gather %a[%i, %i] : (tensor<4xf32>, tensor<3xi64>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----

func.func @float_indices(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs integer indices}}
  %0 = graph.gather %a[%a] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @scatter_updates(%a: tensor<4xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{needs updates of type 'tensor<3xf32>'}}
  %0 = graph.scatter %a[%i], %a : (tensor<4xf32>, tensor<3xi64>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @composite_signature(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region of type}}
  %0 = graph.composite "view" %a : (tensor<4xf32>) -> tensor<2x4xf32>
      with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @composite_without_yield() {
  // expected-error @+1 {{needs a region that ends in 'graph.yield'}}
  graph.composite "view" : () -> () with () {
    "other.end"() : () -> ()
  }
  return
}

// -----

func.func @rule_without_group() {
  // expected-error @+1 {{names a rule, but no group}}
  graph.composite "view" rule "mlp" : () -> () with () {
    graph.yield
  }
  return
}

// -----

func.func @group_type() {
  // expected-error @+1 {{needs an i64 for 'graph.group'}}
  %0 = graph.iota dim 0 {graph.group = "a"} : tensor<4xi64>
  return
}

// -----

func.func @section_type() {
  // expected-error @+1 {{needs 'fwd', 'bckwd', 'gradnorm' or 'opt' for 'graph.section_type'}}
  %0 = graph.iota dim 0 {graph.section_type = "backward"} : tensor<4xi64>
  return
}

// -----

func.func @rule_type() {
  // expected-error @+1 {{needs a string for 'graph.rule'}}
  %0 = graph.iota dim 0 {graph.rule = 1} : tensor<4xi64>
  return
}

// -----

// expected-error @+1 {{needs a string for 'graph.name'}}
func.func private @numbered(tensor<4xf32> {graph.name = 1})

// -----

// expected-error @+1 {{has input "x" of type 'f32', which is not a static tensor}}
func.func private @scalar_input(f32 {graph.name = "x"})

// -----

// expected-error @+1 {{has more than one output named "y"}}
func.func private @same_name() -> (tensor<4xf32> {graph.name = "y"}, tensor<4xf32> {graph.name = "y"})

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs from 1 to 65536 trips, not 0}}
  %0 = graph.repeat 0 carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region that ends in 'graph.yield'}}
  %0 = graph.repeat 2 carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    "other.end"() : () -> ()
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs the types of the carried values as its first results}}
  %0 = graph.repeat 2 carries(%a) : (tensor<4xf32>) -> tensor<4xf16> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{has 3 trips, which is not the first size of 'tensor<4xf32>'}}
  %0 = graph.repeat 3 slices(%a) : (tensor<4xf32>) -> tensor<3xf32> with (%x: tensor<f32>) {
    graph.yield %x : tensor<f32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs a region of type '(tensor<f32>) -> tensor<f32>'}}
  %0 = graph.repeat 4 slices(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+2 {{cannot be in a 'graph.repeat'}}
  %0 = graph.repeat 2 carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    %w = graph.parameter weight ["w"] : tensor<4xf32>
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{picks or lists tensors, which only 'layers' do}}
  %0 = graph.repeat 1 picks(%a) lists 1 : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{has too few results for 1 in each trip}}
  %0 = graph.repeat 2 layers "l" reads(%a) lists 1 : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  // expected-error @+1 {{needs tensors of the same types for each trip}}
  %0 = graph.repeat 2 layers "l" picks(%a) : (tensor<4xf32>) -> tensor<2x4xf32> with (%x: tensor<4xf32>) {
    graph.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @repeat(%a: tensor<4xf32>) {
  graph.composite "outer" %a : (tensor<4xf32>) -> () with (%a: tensor<4xf32>) {
    // expected-error @+1 {{must stand in the function itself}}
    %0 = graph.repeat 2 layers "l" carries(%a) : (tensor<4xf32>) -> tensor<4xf32> with (%x: tensor<4xf32>) {
      graph.yield %x : tensor<4xf32>
    }
    graph.yield
  }
  return
}

// -----

func.func @ragged_ranks(%sizes: tensor<4xi64>, %tiles: tensor<1x5xi64>) {
  // expected-error @+1 {{needs i64 sizes by group}}
  %g, %r = graph.ragged %sizes, %tiles, %tiles total 12 parts 1
      : tensor<4xi64>, tensor<1x5xi64>, tensor<1x5xi64>
  return
}

// -----

func.func @ragged_tiles(%sizes: tensor<4xi64>, %groups: tensor<1x4xi64>, %rows: tensor<1x4x8xi64>) {
  // expected-error @+1 {{each with just the tiles that its rows can fill}}
  %g, %r = graph.ragged %sizes, %groups, %rows total 12 parts 1
      : tensor<4xi64>, tensor<1x4xi64>, tensor<1x4x8xi64>
  return
}

// -----

func.func @groups_past_the_rank() {
  // expected-error @+1 {{needs a #graph.quantized with groups along its own dimensions}}
  %0 = graph.parameter weight ["w"] {graph.quantized = #graph.quantized<dims 1 to 2, group 4>}
      : tensor<8xi8>
  return
}
