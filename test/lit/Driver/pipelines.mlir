// RUN: sn-opt %s --sn-import | FileCheck %s --check-prefix=IMPORT
// RUN: sn-opt %s --sn-import --flow-set-target=arch=tiny --sn-graph --sn-flow | FileCheck %s --check-prefix=FLOW
// RUN: sn-opt %s --sn-import --flow-set-target=arch=tiny --sn-graph=o0 --sn-flow --sn-tile=seed=1 \
// RUN:   | FileCheck %s --check-prefix=APART
// RUN: sn-opt %s --emit-bytecode | sn-opt --sn-import | FileCheck %s --check-prefix=IMPORT

// RUN: sn-compile %s --compile-to graph --output-folder %t --passes-after 'import=builtin.module(graph-group-operators)'
// RUN: FileCheck %s --check-prefix=GROUPED < %t/pipelines/pipelines.graph.mlir
// RUN: not sn-compile %s --output-folder %t --passes-after graph=no-such-pass 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not sn-compile %s --output-folder %t --passes-after place=cse 2>&1 | FileCheck %s --check-prefix=PHASE
// RUN: not sn-compile %s --output-folder %t --load-pass-plugin absent.so 2>&1 | FileCheck %s --check-prefix=PLUGIN
// RUN: not sn-compile %s --output-folder %t --passes-after import=convert-graph-to-flow 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FAILED

// IMPORT:      graph.composite "batch_matmul"
// IMPORT-NEXT: graph.reshape
// IMPORT:      graph.contract
// IMPORT:      graph.composite "tanh"

// FLOW-COUNT-1: flow.section
// FLOW-NOT:     flow.section

// APART-COUNT-2: tile.launch
// APART-NOT:     tile.launch

// GROUPED: graph.contract {{.+}}graph.group
// UNKNOWN: error: --passes-after: 'no-such-pass' is no pipeline
// FAILED:  --passes-after 'convert-graph-to-flow' failed
// PHASE:   error: 'place' is no phase; they are import, graph, flow, tile
// PLUGIN:  error: --load-pass-plugin: {{.+}}absent.so
func.func @main(%x: tensor<1x8x4xf32>, %w: tensor<1x4x2xf32>) -> tensor<1x8x2xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %sums = tosa.matmul %x, %w, %zero, %zero
      : (tensor<1x8x4xf32>, tensor<1x4x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x8x2xf32>
  %y = tosa.tanh %sums : (tensor<1x8x2xf32>) -> tensor<1x8x2xf32>
  return %y : tensor<1x8x2xf32>
}
