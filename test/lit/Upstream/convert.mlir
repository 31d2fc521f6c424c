// RUN: sn-opt %s --split-input-file --convert-upstream-to-graph --graph-inline-composites \
// RUN:   --graph-canonicalize | FileCheck %s
// RUN: sn-opt %s --split-input-file --convert-upstream-to-graph --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s --check-prefix=PLACE

#image = affine_map<(w, f, k) -> (2 * w + 3 * k)>
#filter = affine_map<(w, f, k) -> (f, k)>
#result = affine_map<(w, f, k) -> (w, f)>

// The narrow factors go straight in, and nothing adds the zeros that the sum starts from.
// CHECK-LABEL: func.func @convolution(
// CHECK-SAME:    %[[X:[^:]+]]: tensor<15xbf16> {graph.name = "arg0"}, %[[F:[^:]+]]: tensor<4x3xbf16> {graph.name = "arg1"}
// CHECK-NEXT:    %[[WINDOWS:.+]] = graph.window %[[X]] dim 0 stride 2 dilation 3
// CHECK-NEXT:    %[[SUMS:.+]] = graph.contract %[[WINDOWS]] [0, 2], %[[F]] [1, 2] -> [0, 1]
// CHECK-NEXT:    return %[[SUMS]]
func.func @convolution(%x: tensor<15xbf16>, %f: tensor<4x3xbf16>) -> tensor<5x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<5x4xf32>
  // PLACE: graph.composite "contract"
  // PLACE: convert.mlir{{.*}}":[[@LINE+1]]:0
  %y = linalg.generic {indexing_maps = [#image, #filter, #result],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %f : tensor<15xbf16>, tensor<4x3xbf16>) outs(%zeros : tensor<5x4xf32>) {
  ^bb0(%a: bf16, %b: bf16, %sum: f32):
    %wideA = arith.extf %a : bf16 to f32
    %wideB = arith.extf %b : bf16 to f32
    %next = math.fma %wideA, %wideB, %sum : f32
    linalg.yield %next : f32
  } -> tensor<5x4xf32>
  return %y : tensor<5x4xf32>
}

// -----

// Only the rows are looked up; the columns, which run backwards, are a view.
// CHECK-LABEL: func.func @lookup(
// CHECK-SAME:    %[[TABLE:[^:]+]]: tensor<10x4xf32> {{.+}}, %[[IDS:[^:]+]]: tensor<3xi64>
// CHECK-DAG:     %[[FLIPPED:.+]] = graph.slice %[[TABLE]] dim 1 start 3 step -1
// CHECK:         graph.gather %[[FLIPPED]][%[[IDS]]] : {{.+}} -> tensor<3x4xf32>
func.func @lookup(%table: tensor<10x4xf32>, %ids: tensor<3xindex>) -> tensor<3x4xf32> {
  %last = arith.constant 3 : index
  %y = tensor.generate {
  ^bb0(%i: index, %j: index):
    %row = tensor.extract %ids[%i] : tensor<3xindex>
    %column = arith.subi %last, %j : index
    %element = tensor.extract %table[%row, %column] : tensor<10x4xf32>
    tensor.yield %element : f32
  } : tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: func.func @insertions(
// CHECK:         graph.pad {{.+}} low [1] high [2]
// CHECK:         graph.concat
// CHECK:         graph.scatter
func.func @insertions(%part: tensor<2xf32>, %whole: tensor<5xf32>, %at: index)
    -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>) {
  %empty = tensor.empty() : tensor<5xf32>
  %padded = tensor.insert_slice %part into %empty[1] [2] [1] : tensor<2xf32> into tensor<5xf32>
  %joined = tensor.insert_slice %part into %whole[1] [2] [1] : tensor<2xf32> into tensor<5xf32>
  %moved = tensor.insert_slice %part into %whole[%at] [2] [1] : tensor<2xf32> into tensor<5xf32>
  return %padded, %joined, %moved : tensor<5xf32>, tensor<5xf32>, tensor<5xf32>
}

// -----

// CHECK-LABEL: func.func @graph_is_left_alone(
// CHECK-SAME:    {graph.name = "own"}
// CHECK-NEXT:    graph.map
// CHECK-NEXT:    math.exp
func.func @graph_is_left_alone(%x: tensor<4xf32> {graph.name = "own"}) -> tensor<4xf32> {
  %y = graph.map %x : (tensor<4xf32>) -> tensor<4xf32> with (%a: f32) {
    %b = math.exp %a : f32
    graph.yield %b : f32
  }
  return %y : tensor<4xf32>
}

// -----

// A run takes the first graph.
// CHECK-LABEL: func.func @main(
// CHECK-LABEL: func.func @stands_before_main(
func.func @stands_before_main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
