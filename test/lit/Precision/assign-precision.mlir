// RUN: sn-opt %s --graph-assign-precision=preset=mp0 | FileCheck %s --check-prefix=MP0
// RUN: sn-opt %s --graph-assign-precision=preset=mp1 --graph-inline-composites \
// RUN:   --graph-place-casts | FileCheck %s --check-prefix=MP1
// RUN: sn-opt %s --graph-assign-precision=preset=mp2 --graph-inline-composites \
// RUN:   --graph-place-casts | FileCheck %s --check-prefix=MP2
// RUN: sn-opt %s --graph-assign-precision=preset=mp3 --graph-inline-composites \
// RUN:   --graph-place-casts | FileCheck %s --check-prefix=MP3
// RUN: sn-opt %s --graph-assign-precision="preset=mp4 overrides=dense=model" \
// RUN:   --graph-inline-composites --graph-place-casts | FileCheck %s --check-prefix=OVERRIDE
// RUN: not sn-opt %s --graph-assign-precision=preset=mp5 2>&1 | FileCheck %s --check-prefix=PRESET
// RUN: not sn-opt %s --graph-assign-precision=overrides=dens=bf16 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNMATCHED

// MP0-NOT:   bf16

// MP1:       graph.parameter {{.*}} : tensor<4x4xbf16>
// MP1:       graph.contract {{.*}} : (tensor<4xbf16>, tensor<4x4xbf16>) -> tensor<4xf32>
// MP1-NOT:   bf16

// The residual sum reads the input as it came.
// MP2:       graph.map {{.*}} : (tensor<4xf32>, tensor<4xbf16>) -> tensor<4xf32>
// MP3:       graph.map {{.*}} : (tensor<4xf32>, tensor<4xbf16>) -> tensor<4xbf16>

// OVERRIDE:  graph.contract {{.*}} : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
// OVERRIDE:  graph.map {{.*}} : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xbf16>

// PRESET:    there is no preset 'mp5'; choose one of mp0, mp1, mp2, mp3, mp4, legacy
// UNMATCHED: there is no module 'dens'; the nearest is 'dense'
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = graph.parameter weight ["dense.weight"] trainable : tensor<4x4xf32>
  %y = graph.composite "linear" %x, %w : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
      with (%a: tensor<4xf32>, %b: tensor<4x4xf32>) {
    %c = graph.contract %a [1], %b [0, 1] -> [0] : (tensor<4xf32>, tensor<4x4xf32>) -> tensor<4xf32>
    graph.yield %c : tensor<4xf32>
  } loc(fused<#graph.operator<0, "linear", "dense">>["model.py":12:0])
  %z = graph.composite "add" %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      with (%a: tensor<4xf32>, %b: tensor<4xf32>) {
    %c = graph.map %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> with (%p: f32, %q: f32) {
      %r = arith.addf %p, %q : f32
      graph.yield %r : f32
    }
    graph.yield %c : tensor<4xf32>
  } loc(fused<#graph.operator<1, "add", "">>["model.py":13:0])
  return %z : tensor<4xf32>
}
