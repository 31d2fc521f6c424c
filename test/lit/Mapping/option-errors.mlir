// RUN: not sn-opt %s --flow-set-target=arch=tinny 2>&1 | FileCheck %s --check-prefix=CHIP
// RUN: sn-opt %s --flow-set-target=arch=tiny --convert-graph-to-flow -o %t
// RUN: not sn-opt %t --flow-mark-extents=extents=rows 2>&1 | FileCheck %s --check-prefix=FORM
// RUN: not sn-opt %t --flow-mark-extents=extents=n=cache:0 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not sn-opt %t --flow-mark-extents=extents=n=rows:2 2>&1 | FileCheck %s --check-prefix=DIM

// CHIP: error: {{.*}}'tinny'
// FORM: --extent takes NAME=BUFFERS:DIM
// NAME: no buffer matches 'cache'
// DIM: and so no dimension 2
func.func @main(%weights: tensor<64xf32>) -> tensor<8xf32> {
  %rows = graph.parameter buffer ["rows"] : tensor<64x8xf32>
  %sum = graph.contract %rows [1, 0], %weights [1] -> [0]
      : (tensor<64x8xf32>, tensor<64xf32>) -> tensor<8xf32>
  return %sum : tensor<8xf32>
}
