// RUN: sn-opt %s --flow-set-target --graph-split-microbatches=count=4 | FileCheck %s

// CHECK-LABEL: func.func @rows_pass_in_parts(
// CHECK:         %[[PART:.*]] = graph.microbatch %arg0 : tensor<8x4xf32> -> tensor<2x4xf32>
// CHECK:         %[[Y:.*]] = graph.contract %[[PART]] {{.*}} -> tensor<2x6xf32>
// CHECK-NEXT:    %[[ALL:.*]] = graph.join %[[Y]] : tensor<2x6xf32> -> tensor<8x6xf32>
// CHECK-NEXT:    return %[[ALL]]
func.func @rows_pass_in_parts(%x: tensor<8x4xf32>) -> tensor<8x6xf32> {
  %w = graph.parameter weight ["w"] : tensor<6x4xf32>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf32>, tensor<6x4xf32>) -> tensor<8x6xf32>
  return %y : tensor<8x6xf32>
}

// CHECK-LABEL: func.func @a_sum_over_the_batch_is_added_up_in_its_last_layout(
// CHECK:         %[[TERM:.*]] = graph.contract {{.*}} (tensor<2x6xf32>, tensor<2x4xf32>) -> tensor<6x4xf32>
// CHECK-NEXT:    %[[TURNED:.*]] = graph.transpose %[[TERM]]
// CHECK-NEXT:    graph.accumulate %[[TURNED]]
func.func @a_sum_over_the_batch_is_added_up_in_its_last_layout(%x: tensor<8x4xf32>) -> tensor<4x6xf32> {
  %w = graph.parameter weight ["w"] : tensor<6x4xf32>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf32>, tensor<6x4xf32>) -> tensor<8x6xf32>
  %g = graph.contract %y [2, 0], %x [2, 1] -> [0, 1] : (tensor<8x6xf32>, tensor<8x4xf32>) -> tensor<6x4xf32>
  %t = graph.transpose %g [1, 0] : tensor<6x4xf32> -> tensor<4x6xf32>
  return %t : tensor<4x6xf32>
}

// CHECK-LABEL: func.func @what_mixes_rows_gets_them_all(
// CHECK:         %[[ALL:.*]] = graph.join
// CHECK-NEXT:    graph.slice %[[ALL]] dim 0 start 7 step -1
func.func @what_mixes_rows_gets_them_all(%x: tensor<8x4xf32>) -> tensor<8x6xf32> {
  %w = graph.parameter weight ["w"] : tensor<6x4xf32>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf32>, tensor<6x4xf32>) -> tensor<8x6xf32>
  %back = graph.slice %y dim 0 start 7 step -1 : tensor<8x6xf32> -> tensor<8x6xf32>
  return %back : tensor<8x6xf32>
}

// CHECK-LABEL: func.func @columns_are_cut_from_all_rows(
// CHECK:         %[[ALL:.*]] = graph.join {{.*}} -> tensor<8x8xf32>
// CHECK:         %[[TURNED:.*]] = graph.transpose %[[ALL]]
// CHECK-NEXT:    graph.microbatch %[[TURNED]] : tensor<8x8xf32> -> tensor<2x8xf32>
func.func @columns_are_cut_from_all_rows(%x: tensor<8x4xf32>) -> tensor<8xf32> {
  %w = graph.parameter weight ["w"] : tensor<8x4xf32>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x8xf32>
  %d = graph.contract %y [0, 1], %y [1, 0] -> [0] : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8xf32>
  return %d : tensor<8xf32>
}

// CHECK-LABEL: func.func @what_no_weight_touches_stays_whole(
// CHECK:         graph.cast %arg1 : tensor<8xi64> -> tensor<8xf32>
func.func @what_no_weight_touches_stays_whole(%x: tensor<8x4xf32>, %labels: tensor<8xi64>)
    -> (tensor<8xf32>, tensor<8xf32>) {
  %w = graph.parameter weight ["w"] : tensor<4xf32>
  %y = graph.contract %x [0, 1], %w [1] -> [0] : (tensor<8x4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %wide = graph.cast %labels : tensor<8xi64> -> tensor<8xf32>
  return %y, %wide : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: func.func @a_sum_that_is_not_fp32_gets_the_whole_batch(
// CHECK:         %[[ALL:.*]] = graph.join {{.*}} -> tensor<8x6xf64>
// CHECK-NEXT:    graph.contract %[[ALL]] [2, 0], %arg0
func.func @a_sum_that_is_not_fp32_gets_the_whole_batch(%x: tensor<8x4xf64>) -> tensor<6x4xf64> {
  %w = graph.parameter weight ["w"] : tensor<6x4xf64>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf64>, tensor<6x4xf64>) -> tensor<8x6xf64>
  %g = graph.contract %y [2, 0], %x [2, 1] -> [0, 1] : (tensor<8x6xf64>, tensor<8x4xf64>) -> tensor<6x4xf64>
  return %g : tensor<6x4xf64>
}

// CHECK-LABEL: func.func @each_microbatch_has_its_own_random_numbers(
// CHECK:         %[[ALL:.*]] = graph.random {{.*}} -> tensor<8x6xf32>
// CHECK-NEXT:    graph.microbatch %[[ALL]]
func.func @each_microbatch_has_its_own_random_numbers(%x: tensor<8x4xf32>, %seed: tensor<i64>) -> tensor<8xf32> {
  %w = graph.parameter weight ["w"] : tensor<6x4xf32>
  %r = graph.random %seed stream 0 : tensor<i64> -> tensor<8x6xf32>
  %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1] : (tensor<8x4xf32>, tensor<6x4xf32>) -> tensor<8x6xf32>
  %d = graph.contract %y [0, 1], %r [0, 1] -> [0] : (tensor<8x6xf32>, tensor<8x6xf32>) -> tensor<8xf32>
  return %d : tensor<8xf32>
}
