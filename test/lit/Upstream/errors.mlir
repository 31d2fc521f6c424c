// RUN: sn-opt %s --split-input-file --convert-upstream-to-graph --verify-diagnostics

// expected-error @below {{give the program on tensors, before it is bufferized}}
func.func @buffer(%x: memref<4xf32>) {
  return
}

// -----

// expected-error @below {{tensor<?xf32> is not supported: all sizes must be static}}
func.func @dynamic(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{must have a body of one block}}
func.func private @declared()

// -----

// Each kind of problem is listed once.
func.func @several(%x: tensor<4xf32>, %n: i64) -> tensor<f32> {
  // expected-error @below {{cannot convert 'math.ctpop': no instruction of a PCU does 'math.ctpop'}}
  %ones = math.ctpop %n : i64
  %again = math.ctpop %ones : i64
  // expected-error @below {{needs unsigned integers of 64 bits}}
  %ratio = arith.divui %n, %again : i64
  // expected-error @below {{the file lacks its 4 bytes of values}}
  %start = arith.constant dense_resource<__elided__> : tensor<f32>
  return %start : tensor<f32>
}

// -----

func.func @recurrence(%x: tensor<65xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{its reduction cannot be reordered}}
  %y = linalg.reduce ins(%x : tensor<65xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%each: f32, %state: f32) {
      %bent = math.tanh %state : f32
      %next = arith.addf %bent, %each : f32
      linalg.yield %next : f32
    }
  return %y : tensor<f32>
}

// -----

func.func @last(%x: tensor<65xf32>) -> tensor<f32> {
  %start = arith.constant dense<0.0> : tensor<f32>
  // expected-error @below {{its reduction cannot be reordered}}
  %y = linalg.reduce ins(%x : tensor<65xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%each: f32, %state: f32) { linalg.yield %each : f32 }
  return %y : tensor<f32>
}

// -----

func.func @first_that_is_not_zero(%x: tensor<65xf32>) -> tensor<f32> {
  %start = arith.constant dense<0.0> : tensor<f32>
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{its reduction cannot be reordered}}
  %y = linalg.reduce ins(%x : tensor<65xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%each: f32, %state: f32) {
      %unset = arith.cmpf oeq, %state, %zero : f32
      %next = arith.select %unset, %each, %state : f32
      linalg.yield %next : f32
    }
  return %y : tensor<f32>
}

// -----

func.func @halving(%x: tensor<4xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{an indexing map may only add up multiples of the loops}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%out : tensor<8xf32>) {
  ^bb0(%each: f32, %old: f32):
    linalg.yield %each : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @diagonal(%x: tensor<4xf32>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @below {{be written whole}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%each: f32, %old: f32):
    linalg.yield %each : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

// The inner index counts a loop that the outer operation lacks.
func.func @nested(%x: tensor<4xindex>, %y: tensor<2x2xindex>) -> tensor<4xindex> {
  // expected-error @below {{its body may not have loops of its own}}
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x : tensor<4xindex>) {
  ^bb0(%at: index):
    %columns = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                               iterator_types = ["parallel", "parallel"]}
        outs(%y : tensor<2x2xindex>) {
    ^bb0(%old: index):
      %j = linalg.index 1 : index
      linalg.yield %j : index
    } -> tensor<2x2xindex>
    %column = tensor.extract %columns[%at, %at] : tensor<2x2xindex>
    linalg.yield %column : index
  } -> tensor<4xindex>
  return %r : tensor<4xindex>
}
