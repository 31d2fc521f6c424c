// RUN: sn-opt %s --graph-place-casts | FileCheck %s

// CHECK-LABEL: func.func @casts_merge_in_the_producers_group(
// CHECK-NEXT:    %[[SUM:.+]] = graph.contract
// CHECK-NEXT:    %[[N:.+]] = graph.cast %[[SUM]] {graph.group = 1 : i64}
// CHECK-NEXT:    %[[V:.+]] = graph.window %[[N]]
// CHECK-NEXT:    return %[[V]], %[[N]] :
func.func @casts_merge_in_the_producers_group(%x: tensor<4xf32>)
    -> (tensor<3x2xbf16>, tensor<4xbf16>) {
  %0 = graph.contract %x [0], %x [0] -> [0] {graph.group = 1}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = graph.window %0 dim 0 stride 1 dilation 1 : tensor<4xf32> -> tensor<3x2xf32>
  %2 = graph.cast %1 {graph.group = 2} : tensor<3x2xf32> -> tensor<3x2xbf16>
  %3 = graph.cast %0 {graph.group = 3} : tensor<4xf32> -> tensor<4xbf16>
  return %2, %3 : tensor<3x2xbf16>, tensor<4xbf16>
}

// CHECK-LABEL: func.func @contractions_read_the_narrow_tensor(
// CHECK-NOT:     graph.cast
// CHECK:         graph.contract {{.*}} : (tensor<4xbf16>, tensor<4xbf16>)
func.func @contractions_read_the_narrow_tensor(%x: tensor<2x2xbf16>) -> tensor<f32> {
  %0 = graph.cast %x : tensor<2x2xbf16> -> tensor<2x2xf32>
  %1 = graph.reshape %0 : tensor<2x2xf32> -> tensor<4xf32>
  %2 = graph.contract %1 [0], %1 [0] -> [] : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
  return %2 : tensor<f32>
}

// CHECK-LABEL: func.func @a_fill_that_would_round_keeps_the_pad_wide(
// CHECK:         graph.pad {{.*}} -> tensor<5xf32>
func.func @a_fill_that_would_round_keeps_the_pad_wide(%x: tensor<4xbf16>) -> tensor<5xf32> {
  %0 = graph.cast %x : tensor<4xbf16> -> tensor<4xf32>
  %1 = graph.pad %0 low [1] high [0] fill(0.1 : f32) : tensor<4xf32> -> tensor<5xf32>
  return %1 : tensor<5xf32>
}

// CHECK-LABEL: func.func @only_the_slice_of_an_input_is_cast(
// CHECK:         graph.cast {{.*}} : tensor<2xf32> -> tensor<2xbf16>
func.func @only_the_slice_of_an_input_is_cast(%x: tensor<64xf32>) -> tensor<2xbf16> {
  %0 = graph.slice %x dim 0 start 3 step 1 : tensor<64xf32> -> tensor<2xf32>
  %1 = graph.cast %0 : tensor<2xf32> -> tensor<2xbf16>
  return %1 : tensor<2xbf16>
}

// CHECK-LABEL: func.func @a_tied_table_is_stored_twice(
// CHECK-NEXT:    %[[COPY:.+]] = graph.parameter constant ["bf16/table"] : tensor<8x2xbf16>
// CHECK-NEXT:    graph.parameter weight ["table"] trainable : tensor<8x2xf32>
// CHECK:         return %{{.+}}, %[[COPY]] :
func.func @a_tied_table_is_stored_twice(%ids: tensor<3xi64>)
    -> (tensor<3x2xf32>, tensor<8x2xbf16>) {
  %table = graph.parameter weight ["table"] trainable : tensor<8x2xf32>
  %0 = graph.gather %table[%ids] : (tensor<8x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  %1 = graph.cast %table : tensor<8x2xf32> -> tensor<8x2xbf16>
  return %0, %1 : tensor<3x2xf32>, tensor<8x2xbf16>
}

// CHECK-LABEL: func.func @state_keeps_its_type(
// CHECK-NEXT:    graph.parameter buffer ["state"] : tensor<4xf32>
// CHECK-NEXT:    graph.cast
func.func @state_keeps_its_type(%x: tensor<4xf32>) -> tensor<4xbf16> {
  %state = graph.parameter buffer ["state"] : tensor<4xf32>
  %0 = graph.cast %state : tensor<4xf32> -> tensor<4xbf16>
  graph.assign %state = %x : tensor<4xf32>
  return %0 : tensor<4xbf16>
}

// CHECK-LABEL: func.func @two_roundings_stay_two(
// CHECK-NEXT:    graph.cast {{.*}} -> tensor<4xf16>
// CHECK-NEXT:    graph.cast {{.*}} -> tensor<4xbf16>
func.func @two_roundings_stay_two(%x: tensor<4xf32>) -> tensor<4xbf16> {
  %0 = graph.cast %x : tensor<4xf32> -> tensor<4xf16>
  %1 = graph.cast %0 : tensor<4xf16> -> tensor<4xbf16>
  return %1 : tensor<4xbf16>
}
