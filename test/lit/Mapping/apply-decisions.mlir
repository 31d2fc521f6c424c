// RUN: sn-opt %s --flow-set-target=arch=tiny --convert-graph-to-flow -o %t
// RUN: sn-opt %t --flow-apply-decisions | FileCheck %s --check-prefix=UNASKED
// RUN: sn-opt %t --flow-apply-decisions=microbatch=2 | FileCheck %s --check-prefix=MICROBATCH
// RUN: sn-opt %t --flow-apply-decisions=spatial | FileCheck %s --check-prefix=SPATIAL
// RUN: not sn-opt %t --flow-apply-decisions=microbatch=9 2>&1 | FileCheck %s --check-prefix=LARGE
// RUN: not sn-opt %t --flow-apply-decisions="spatial spatial-batches=3" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNEVEN

// UNASKED-NOT: graph.hints

// The batch is followed into the second product, where it is the second loop.
// MICROBATCH: tile = array<i64: 2, 0, 0>
// MICROBATCH: tile = array<i64: 0, 2, 0>

// SPATIAL: section = "begin"
// SPATIAL: section = "continue"

// LARGE: the microbatch is 9, but the batch, which is the first input's first dimension, is 8
// UNEVEN: the batch of 8 is not 3 spatial batches of one size
func.func @main(%x: tensor<8x16xf32>, %w: tensor<16x16xf32>) -> tensor<16x8xf32> {
  %h = graph.contract %x [0, 2], %w [1, 2] -> [0, 1]
      : (tensor<8x16xf32>, tensor<16x16xf32>) -> tensor<8x16xf32>
  %y = graph.contract %w [0, 2], %h [1, 2] -> [0, 1]
      : (tensor<16x16xf32>, tensor<8x16xf32>) -> tensor<16x8xf32>
  return %y : tensor<16x8xf32>
}
