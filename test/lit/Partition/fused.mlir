// RUN: sn-opt %s --split-input-file --flow-set-target=chips=2 --graph-partition=mode=weight \
// RUN:   | FileCheck %s

// Each chip has its part of the gate and of the values, so nothing travels between the products.
// CHECK-LABEL: func.func @pieces(
// CHECK:       ["gate_up"] {graph.shard = #graph.shard<"tensor", dim 0, size 4096 in 2 pieces>}
// CHECK-NOT:   graph.exchange
// CHECK:       graph.slice %{{.+}} dim 1 start 1024 step 1 : tensor<64x2048xf32> -> tensor<64x1024xf32>
// CHECK-NOT:   graph.exchange
// CHECK:       graph.contract
func.func @pieces(%x: tensor<64x512xf32>) -> tensor<64x512xf32> {
  %fused = graph.parameter weight ["gate_up"] : tensor<4096x512xf32>
  %down = graph.parameter weight ["down"] : tensor<512x2048xf32>
  %both = graph.contract %x [0, 2], %fused [1, 2] -> [0, 1]
      : (tensor<64x512xf32>, tensor<4096x512xf32>) -> tensor<64x4096xf32>
  %gate = graph.slice %both dim 1 start 0 step 1 : tensor<64x4096xf32> -> tensor<64x2048xf32>
  %up = graph.slice %both dim 1 start 2048 step 1 : tensor<64x4096xf32> -> tensor<64x2048xf32>
  %hidden = graph.map %gate, %up : (tensor<64x2048xf32>, tensor<64x2048xf32>) -> tensor<64x2048xf32>
      with (%a: f32, %b: f32) {
    %product = arith.mulf %a, %b : f32
    graph.yield %product : f32
  }
  %y = graph.contract %hidden [0, 2], %down [1, 2] -> [0, 1]
      : (tensor<64x2048xf32>, tensor<512x2048xf32>) -> tensor<64x512xf32>
  return %y : tensor<64x512xf32>
}

// -----

// Where gate and values alternate, each chip has pairs of them.
// CHECK-LABEL: func.func @alternating(
// CHECK-NOT:   graph.exchange
// CHECK:       graph.slice %{{.+}} dim 1 start 1 step 2 : tensor<64x2048xf32> -> tensor<64x1024xf32>
// CHECK-NOT:   graph.exchange
// CHECK:       graph.contract
func.func @alternating(%x: tensor<64x512xf32>) -> tensor<64x512xf32> {
  %fused = graph.parameter weight ["gate_up"] : tensor<4096x512xf32>
  %down = graph.parameter weight ["down"] : tensor<512x2048xf32>
  %both = graph.contract %x [0, 2], %fused [1, 2] -> [0, 1]
      : (tensor<64x512xf32>, tensor<4096x512xf32>) -> tensor<64x4096xf32>
  %up = graph.slice %both dim 1 start 1 step 2 : tensor<64x4096xf32> -> tensor<64x2048xf32>
  %y = graph.contract %up [0, 2], %down [1, 2] -> [0, 1]
      : (tensor<64x2048xf32>, tensor<512x2048xf32>) -> tensor<64x512xf32>
  return %y : tensor<64x512xf32>
}

// -----

// The result is seen whole too, so its order must be the model's.
// CHECK-LABEL: func.func @pieces_that_escape(
// CHECK-NOT:   pieces>
// CHECK:       start 2048
func.func @pieces_that_escape(%x: tensor<64x512xf32>) -> (tensor<64x4096xf32>, tensor<64x2048xf32>) {
  %fused = graph.parameter weight ["gate_up"] : tensor<4096x512xf32>
  %both = graph.contract %x [0, 2], %fused [1, 2] -> [0, 1]
      : (tensor<64x512xf32>, tensor<4096x512xf32>) -> tensor<64x4096xf32>
  %up = graph.slice %both dim 1 start 2048 step 1 : tensor<64x4096xf32> -> tensor<64x2048xf32>
  return %both, %up : tensor<64x4096xf32>, tensor<64x2048xf32>
}

// -----

// The chips add up their rows first, without the rounding, and each adds half of the bias.
// CHECK-LABEL: func.func @late_sum(
// CHECK-NOT:   graph.exchange
// CHECK:       arith.divf
// CHECK:       %[[SUM:.+]] = graph.reduce {{.*}} -> tensor<8xf32>
// CHECK:       graph.exchange "all_reduce" %[[SUM]]
func.func @late_sum(%x: tensor<64x65536xf32>, %bias: tensor<64x8xf32>) -> tensor<8xf32> {
  %w = graph.parameter weight ["w"] : tensor<8x65536xf32>
  %rows = graph.contract %x [0, 2], %w [1, 2] -> [0, 1]
      : (tensor<64x65536xf32>, tensor<8x65536xf32>) -> tensor<64x8xf32>
  %biased = graph.map %rows, %bias : (tensor<64x8xf32>, tensor<64x8xf32>) -> tensor<64x8xbf16>
      with (%a: f32, %b: f32) {
    %total = arith.addf %a, %b : f32
    graph.yield %total : f32
  }
  %y = graph.reduce %biased dims [0] initial [0.0 : f32] : (tensor<64x8xbf16>) -> tensor<8xf32>
      with (%a: f32, %b: f32) {
    %total = arith.addf %a, %b : f32
    graph.yield %total : f32
  }
  return %y : tensor<8xf32>
}
