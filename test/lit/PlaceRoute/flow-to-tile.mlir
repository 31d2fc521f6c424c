// RUN: sn-opt %s --convert-flow-to-tile | FileCheck %s --check-prefixes=CHECK,LOOPED
// RUN: sed 's/"sn40"/"sn30"/' %s | sn-opt --convert-flow-to-tile | FileCheck %s --check-prefixes=CHECK,SINGLE
// RUN: sn-opt %s --convert-flow-to-tile --tile-place=seed=3 | sn-opt --tile-route --tile-plan-memory \
// RUN:   | sn-opt --tile-check-legality | FileCheck %s --check-prefix=DONE

!slots = !flow.buffer<64 x f32, depth 2, pmus 2>

// DONE-NOT: tile.stream
// DONE:     tile.pcus @map1 split [2] at <({{[0-9]+}}, {{[0-9]+}}), ({{[0-9]+}}, {{[0-9]+}})>
// DONE:     tile.route <flow 3,
// DONE:     tile.input "x" at <hbm
module attributes {flow.target = #flow.target<"sn40", tiles 1, chips 1>} {
  // CHECK-LABEL: tile.section @negate type "fwd" rule "r" arguments 2 attributes {expected_cycles = 90 : i64}
  // CHECK-NEXT:    tile.address_generators @load0 argument 0 split [1]
  // CHECK:         tile.pmus @buffer0 holds !flow.buffer<64 x f32, depth 2, pmus 2>
  // CHECK-NEXT:    tile.stream @load0 -> @buffer0 port 0
  // CHECK-NEXT:    tile.pcus @map1 split [2]
  // CHECK:           arith.negf
  // CHECK:         tile.stream @buffer0 -> @map1 port 0 bytes 256
  // CHECK:         tile.stream @map1 -> @buffer1 port 0 bytes 128
  // CHECK-NEXT:    tile.address_generators @store2 argument 1 split [1]
  flow.section @negate type "fwd" rule "r" attributes {expected_cycles = 90} with (%x: tensor<64xf32>) {
    %a = flow.stage (%x) <load loops [64] reads tensor<64xf32>[d0] writes tensor<64xf32>[d0]>
        : (tensor<64xf32>) -> !slots
    %b = flow.stage (%a) split [2] <map loops [64] reads tensor<64xf32>[d0] writes tensor<64xf32>[d0]>
        {expected_cycles = 50, expected_bytes = array<i64: 256, 128>} : (!slots) -> !slots with (%v: f32) {
      %n = arith.negf %v : f32
      graph.yield %n : f32
    }
    %y = flow.stage (%b) <store loops [64] reads tensor<64xf32>[d0] writes tensor<64xf32>[d0]>
        : (!slots) -> tensor<64xf32>
    graph.yield %y : tensor<64xf32>
  }

  flow.section @overwrite type "opt" with (%x: tensor<64xf32>, %old: tensor<64xf32>) {
    %a = flow.stage (%x) <load loops [64] reads tensor<64xf32>[d0] writes tensor<64xf32>[d0]>
        : (tensor<64xf32>) -> !slots
    %y = flow.stage (%a) into (%old : tensor<64xf32>)
        <store loops [64] reads tensor<64xf32>[d0] writes tensor<64xf32>[d0]> : (!slots) -> tensor<64xf32>
    graph.yield %y : tensor<64xf32>
  }

  // CHECK-LABEL: tile.program
  // CHECK-NEXT:    %[[W:.+]] = tile.resident buffer ["state"] updated :
  // CHECK-NEXT:    %[[C:.+]] = tile.resident constant ["constant0"] = dense<2.000000e+00>
  // CHECK-NEXT:    tile.graph "main"
  // CHECK-NEXT:      %[[X:.+]] = tile.input "x" : tensor<8x8xf32>
  // LOOPED:          tile.launch @negate (%[[X]], %[[A:.+]]), (%[[A]], %[[B:.+]])
  // SINGLE:          tile.launch @negate (%[[X]], %[[A:.+]]){{$}}
  // SINGLE:          tile.launch @negate (%[[A]], %[[B:.+]]){{$}}
  // CHECK-NEXT:      tile.launch @overwrite (%[[B]], %[[W]], %[[W]])
  // CHECK-NEXT:      tile.output "y" %[[B]] : tensor<64xf32>
  // CHECK-NEXT:      tile.output "same" %[[X]] : tensor<64xf32>
  // CHECK-NEXT:      tile.output "two" %[[C]] : tensor<2xf32>
  // CHECK-NEXT:      tile.output "again" %[[C]] : tensor<2xf32>
  func.func @main(%x: tensor<8x8xf32> {graph.name = "x"})
      -> (tensor<64xf32> {graph.name = "y"}, tensor<64xf32> {graph.name = "same"},
          tensor<2xf32> {graph.name = "two"}, tensor<2xf32> {graph.name = "again"}) {
    %w = graph.parameter buffer ["state"] : tensor<64xf32>
    %two = graph.constant dense<2.0> : tensor<2xf32>
    %again = graph.constant dense<2.0> : tensor<2xf32>
    %flat = graph.reshape %x : tensor<8x8xf32> -> tensor<64xf32>
    %a = flow.call @negate(%flat) : (tensor<64xf32>) -> tensor<64xf32>
    %b = flow.call @negate(%a) : (tensor<64xf32>) -> tensor<64xf32>
    %new = flow.call @overwrite(%b, %w) : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
    graph.assign %w = %new : tensor<64xf32>
    return %b, %flat, %two, %again : tensor<64xf32>, tensor<64xf32>, tensor<2xf32>, tensor<2xf32>
  }
}
