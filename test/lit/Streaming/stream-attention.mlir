// DEFINE: %{stream} = sn-opt --flow-set-target=arch=tiny --graph-stream-attention="everywhere block=4"
// RUN: %{stream} %s | FileCheck %s

// No heuristic asks for it; the rows fit; the probabilities are read; the scores are another group's.
// RUN: sn-opt %s --flow-set-target --graph-stream-attention=block=4 | FileCheck %s --check-prefix=KEPT
// RUN: sn-opt %s --flow-set-target --graph-stream-attention=everywhere | FileCheck %s --check-prefix=KEPT
// RUN: sed 's/^  return/  "func.call"(%%p) {callee = @read} : (tensor<4x10xbf16>) -> () return/' %s \
// RUN:   | %{stream} | FileCheck %s --check-prefix=KEPT
// RUN: sed 's/-> .0, 1.$/& {graph.group = 1}/' %s | %{stream} | FileCheck %s --check-prefix=KEPT

// KEPT:      graph.contract {{.*}} -> tensor<4x10xf32>
// KEPT:      %[[Y:.+]] = graph.contract {{.*}} (tensor<4x10xbf16>, tensor<10x3xbf16>)
// KEPT:      return %[[Y]]

func.func private @read(tensor<4x10xbf16>)

// CHECK-LABEL: func.func @attention(
// CHECK:         graph.pad {{.*}} -> tensor<12x2xbf16>
// CHECK:         %[[S:.+]] = graph.contract
// CHECK-NOT:       continue
// CHECK-SAME:      -> tensor<4x3x4xf32>
// CHECK:         %[[MASKED:.+]] = graph.map %[[S]], {{.*}}section = "continue"
// CHECK:           arith.constant 10 : i64
// CHECK:         graph.reduce %[[MASKED]] dims [2]
// CHECK:         %[[P:.+]] = graph.map %[[MASKED]], {{.*}} -> tensor<4x3x4xbf16>
// CHECK:         graph.reduce %[[P]] dims [2]
// CHECK:         %[[MIXED:.+]] = graph.contract %[[P]] {{.*}} -> tensor<3x4x3xf32>
// CHECK:         %[[R:.+]]:3 = graph.reduce %{{.+}}, %{{.+}}, %[[MIXED]] dims [0]
// CHECK:         %[[Y:.+]] = graph.map %[[R]]#0, %[[R]]#1, %[[R]]#2
// CHECK:         return %[[Y]]
func.func @attention(%q: tensor<4x2xbf16>, %k: tensor<10x2xbf16>, %v: tensor<10x3xbf16>)
    -> tensor<4x3xf32> {
  %s = graph.contract %q [0, 2], %k [1, 2] -> [0, 1]
      : (tensor<4x2xbf16>, tensor<10x2xbf16>) -> tensor<4x10xf32>
  %max = graph.reduce %s dims [1] initial [0xFF800000 : f32]
      : (tensor<4x10xf32>) -> tensor<4xf32> with (%a: f32, %b: f32) {
    %c = arith.maximumf %a, %b : f32
    graph.yield %c : f32
  }
  %column = graph.reshape %max : tensor<4xf32> -> tensor<4x1xf32>
  %peak = graph.broadcast %column : tensor<4x1xf32> -> tensor<4x10xf32>
  %powers = graph.map %s, %peak : (tensor<4x10xf32>, tensor<4x10xf32>) -> tensor<4x10xf32>
      with (%a: f32, %b: f32) {
    %c = arith.subf %a, %b : f32
    %d = math.exp %c : f32
    graph.yield %d : f32
  }
  %sum = graph.reduce %powers dims [1] initial [0.0 : f32]
      : (tensor<4x10xf32>) -> tensor<4xf32> with (%a: f32, %b: f32) {
    %c = arith.addf %a, %b : f32
    graph.yield %c : f32
  }
  %total = graph.reshape %sum : tensor<4xf32> -> tensor<4x1xf32>
  %inverse = graph.map %total : (tensor<4x1xf32>) -> tensor<4x1xf32> with (%a: f32) {
    %one = arith.constant 1.0 : f32
    %c = arith.divf %one, %a : f32
    graph.yield %c : f32
  }
  %scale = graph.broadcast %inverse : tensor<4x1xf32> -> tensor<4x10xf32>
  %p = graph.map %powers, %scale : (tensor<4x10xf32>, tensor<4x10xf32>) -> tensor<4x10xbf16>
      with (%a: f32, %b: f32) {
    %c = arith.mulf %a, %b : f32
    graph.yield %c : f32
  }
  %y = graph.contract %p [0, 1], %v [1, 2] -> [0, 2]
      : (tensor<4x10xbf16>, tensor<10x3xbf16>) -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}
