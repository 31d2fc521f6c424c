// The graph dialect's operations. test/lit/Graph/round-trip.mlir parses the examples.

#ifndef SN_GRAPH_OPS_TD
#define SN_GRAPH_OPS_TD

include "dialects/Graph/GraphBase.td"

//===------------------------------------------------------------------------------------------===//
// Sources and state
//===------------------------------------------------------------------------------------------===//

def Graph_ConstantOp : Graph_PrimitiveOp<"constant", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Values that are kept in the IR";
  let description = [{
    A splat takes no room, whatever its shape. Weights are parameters instead.

    ```mlir
    %c = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttrBase<CPred<"::llvm::isa<::mlir::DenseElementsAttr>($_self)">,
                                        "dense elements">:$value);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
  let extraClassDeclaration = [{
    ::mlir::DenseElementsAttr getElements() {
      return ::llvm::cast<::mlir::DenseElementsAttr>(getValue());
    }
  }];
}

def Graph_ParameterOp : Graph_Op<"parameter"> {
  let summary = "A weight or buffer whose values stay outside the IR";
  let description = [{
    Gives the value at the start of the step. A tied weight has several names, and one on the meta
    device has no source. It is never dead, because saved state lists it. One that the compiler
    adds has a `fill` instead: the first value of all its elements, in the compute type. One with a
    `graph.quantized` attribute holds the codes of its source's floats.

    ```mlir
    %w = graph.parameter weight ["dense.weight"] trainable
        from <"model.pt2", offset 64, strides [4, 1], f32> : tensor<2x4xbf16>
    ```
  }];
  let arguments = (ins StrArrayAttr:$names, Graph_Role:$role, UnitAttr:$trainable,
                       OptionalAttr<Graph_SourceAttr>:$source,
                       OptionalAttr<TypedAttrInterface>:$fill);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $role $names (`trainable` $trainable^)? (`from` $source^)? (`fill` `(` $fill^ `)`)? attr-dict
    `:` type($result)
  }];
  let extraClassDeclaration = [{
    /// The name under which it is saved and reported.
    ::llvm::StringRef getFirstName() {
      return ::llvm::cast<::mlir::StringAttr>(getNames()[0]).getValue();
    }
  }];
  let hasVerifier = 1;
}

def Graph_AssignOp : Graph_Op<"assign", [AllTypesMatch<["parameter", "value"]>]> {
  let summary = "Gives a parameter its value for the next step";
  let description = [{
    Takes effect at the end of the step, so every reader sees the old value. A `gradient` is the
    exception: it is read only after it is assigned, and the host may change it in between.

    ```mlir
    graph.assign %w = %updated : tensor<2x4xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$parameter, Graph_Tensor:$value);
  let assemblyFormat = "$parameter `=` $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Graph_IotaOp : Graph_PrimitiveOp<"iota"> {
  let summary = "Each element's index along one dimension";
  let description = [{
    ```mlir
    %columns = graph.iota dim 1 : tensor<2x4xi64>
    ```
  }];
  let arguments = (ins Graph_IntAttr:$dim);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "`dim` $dim attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_RandomOp : Graph_PrimitiveOp<"random"> {
  let summary = "Uniform values in [0, 1), as a function of seed, stream and position";
  let description = [{
    With `mix` as SplitMix64's output function and `g` as its increment, the element at row-major
    position `p` is the top 24 bits of `mix(mix(mix(seed) + g * (stream + 1)) + g * (p + 1))`, over
    2^24. It has no state, so tiling and sharding change no value.

    ```mlir
    %r = graph.random %seed stream 3 : tensor<i64> -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$seed, Graph_IntAttr:$stream);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$seed `stream` $stream attr-dict `:` type($seed) `->` type($result)";
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

def Graph_MapOp : Graph_PrimitiveOp<"map", [IsolatedFromAbove]> {
  let summary = "Applies a scalar region to each element";
  let description = [{
    Inputs and results have one shape. The body takes and yields their compute types.

    ```mlir
    %sum = graph.map %a, %b : (tensor<4xbf16>, tensor<4xf32>) -> tensor<4xbf16>
        with (%x: f32, %y: f32) {
      %z = arith.addf %x, %y : f32
      graph.yield %z : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "$inputs attr-dict `:` functional-type($inputs, $outputs) `` custom<Body>($body)";
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Graph_CastOp : Graph_PrimitiveOp<"cast"> {
  let summary = "Changes the element type";
  let description = [{
    Converts to the result's compute type, then stores: floats round to nearest even, and integers
    wrap. A cast folds away an exact one before it, as in `bf16 -> f32 -> bf16`. The pair
    `f32 -> bf16 -> f32` stays, because it rounds.

    ```mlir
    %wide = graph.cast %a : tensor<4xbf16> -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Graph_ReduceOp : Graph_PrimitiveOp<"reduce", [IsolatedFromAbove]> {
  let summary = "Combines the elements along some dimensions, which it removes";
  let description = [{
    Each input has an accumulator, and a result of its compute type. The combiner takes all the
    accumulators, then all the new values, so they may be coupled, as in an arg max. It must be
    associative and commutative, with `initial` as its identity.

    ```mlir
    %rows = graph.reduce %m dims [1] initial [0.0 : f32] : (tensor<2x4xbf16>) -> tensor<2xf32>
        with (%sum: f32, %x: f32) {
      %z = arith.addf %sum, %x : f32
      graph.yield %z : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, DenseI64ArrayAttr:$dims, ArrayAttr:$initial);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $inputs `dims` $dims `initial` $initial attr-dict `:` functional-type($inputs, $outputs)
    `` custom<Body>($combiner)
  }];
  let hasRegionVerifier = 1;
}

def Graph_ContractOp : Graph_PrimitiveOp<"contract"> {
  let summary = "Einstein summation of two tensors";
  let description = [{
    Each dimension has a label, none twice in one list. A label that the result lacks is in both
    operands, and is summed. The result has the operands' compute type; booleans sum with `or`.

    ```mlir
    %y = graph.contract %x [0, 2], %w [1, 2] -> [0, 1]
        : (tensor<8x4xbf16>, tensor<2x4xbf16>) -> tensor<8x2xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs, DenseI64ArrayAttr:$lhs_labels,
                       DenseI64ArrayAttr:$rhs_labels, DenseI64ArrayAttr:$result_labels);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $lhs $lhs_labels `,` $rhs $rhs_labels `->` $result_labels attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Graph_ScanOp : Graph_PrimitiveOp<"scan", [IsolatedFromAbove]> {
  let summary = "The inclusive running reduction along one dimension";
  let description = [{
    As `graph.reduce`, but it keeps every partial result, and the combiner need not be commutative.

    ```mlir
    %running = graph.scan %n dim 0 initial [0] : (tensor<4xi32>) -> tensor<4xi64>
        with (%sum: i64, %x: i64) {
      %z = arith.addi %sum, %x : i64
      graph.yield %z : i64
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_IntAttr:$dim, ArrayAttr:$initial);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $inputs `dim` $dim `initial` $initial attr-dict `:` functional-type($inputs, $outputs)
    `` custom<Body>($combiner)
  }];
  let hasRegionVerifier = 1;
}

def Graph_SortOp : Graph_PrimitiveOp<"sort"> {
  let summary = "Sorts along one dimension, and says where each value came from";
  let description = [{
    Stable in both directions, with NaN as the largest value.

    ```mlir
    %values, %positions = graph.sort %a dim 0 descending
        : (tensor<4xbf16>) -> (tensor<4xbf16>, tensor<4xi64>)
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IntAttr:$dim, UnitAttr:$descending);
  let results = (outs Graph_Tensor:$values, Graph_Tensor:$positions);
  let assemblyFormat = [{
    $input `dim` $dim (`descending` $descending^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Graph_UnwindowOp : Graph_PrimitiveOp<"unwindow"> {
  let summary = "Adds overlapping windows up: the adjoint of `graph.window`";
  let description = [{
    `result[.., w * stride + k * dilation, ..] += input[.., w, .., k]`, from zero, in the input's
    compute type. Every window must fit in the result.

    ```mlir
    %total = graph.unwindow %windows dim 0 stride 2 dilation 1 : tensor<4x3xf32> -> tensor<9xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IntAttr:$dim, Graph_IntAttr:$stride,
                       Graph_IntAttr:$dilation);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `dim` $dim `stride` $stride `dilation` $dilation attr-dict
    `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Views
//===------------------------------------------------------------------------------------------===//

def Graph_ReshapeOp : Graph_ViewOp<"reshape"> {
  let summary = "The same elements in row-major order, under another shape";
  let description = [{
    ```mlir
    %flat = graph.reshape %m : tensor<2x4xbf16> -> tensor<8xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input);
  let hasFolder = 1;
}

def Graph_TransposeOp : Graph_ViewOp<"transpose", "$permutation"> {
  let summary = "Reorders the dimensions";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input.

    ```mlir
    %t = graph.transpose %m [1, 0] : tensor<2x4xbf16> -> tensor<4x2xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let hasFolder = 1;
}

def Graph_BroadcastOp : Graph_ViewOp<"broadcast"> {
  let summary = "Repeats dimensions of size 1, keeping the rank";
  let description = [{
    ```mlir
    %rows = graph.broadcast %row : tensor<1x4xf32> -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input);
  let hasFolder = 1;
}

def Graph_SliceOp : Graph_ViewOp<"slice", "`dim` $dim `start` $start `step` $step"> {
  let summary = "Evenly spaced elements along one dimension";
  let description = [{
    Element `i` is the input's `start + i * step`. A negative step reverses the order.

    ```mlir
    %reversed = graph.slice %a dim 0 start 3 step -1 : tensor<4xbf16> -> tensor<4xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IntAttr:$dim, Graph_IntAttr:$start,
                       Graph_IntAttr:$step);
  let hasFolder = 1;
}

def Graph_PadOp : Graph_ViewOp<"pad", "`low` $low `high` $high `fill` `(` $fill `)`"> {
  let summary = "Surrounds a tensor with one value";
  let description = [{
    The amounts are not negative. `fill` has the compute type, and is rounded like any element.

    ```mlir
    %padded = graph.pad %a low [1] high [2] fill(0.0 : f32) : tensor<4xbf16> -> tensor<7xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high,
                       TypedAttrInterface:$fill);
  let hasFolder = 1;
}

def Graph_WindowOp : Graph_ViewOp<"window", "`dim` $dim `stride` $stride `dilation` $dilation"> {
  let summary = "Sliding windows along one dimension";
  let description = [{
    `dim` comes to count the windows that fit, and a new last dimension runs through each:
    `result[.., w, .., k] = input[.., w * stride + k * dilation, ..]`. A convolution is a
    contraction of windows, and pooling is a reduction of them.

    ```mlir
    %windows = graph.window %line dim 0 stride 2 dilation 1 : tensor<9xf32> -> tensor<4x3xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IntAttr:$dim, Graph_IntAttr:$stride,
                       Graph_IntAttr:$dilation);
}

//===------------------------------------------------------------------------------------------===//
// Data movement
//===------------------------------------------------------------------------------------------===//

def Graph_ConcatOp : Graph_PrimitiveOp<"concat"> {
  let summary = "Joins tensors along one dimension";
  let description = [{
    ```mlir
    %twice = graph.concat %a, %a dim 0 : (tensor<4xbf16>, tensor<4xbf16>) -> tensor<8xbf16>
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_IntAttr:$dim);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$inputs `dim` $dim attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Graph_GatherOp : Graph_PrimitiveOp<"gather"> {
  let summary = "Reads the parts of a table that indices name";
  let description = [{
    `result[i.., j..] = table[indices[0][i..], indices[1][i..], .., j..]`, for integer tensors of
    one shape. An index outside its dimension, or negative, fails the run.

    ```mlir
    %rows = graph.gather %table[%ids] : (tensor<10x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$table, Variadic<Graph_Tensor>:$indices);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_ScatterOp : Graph_PrimitiveOp<"scatter", [IsolatedFromAbove]> {
  let summary = "A copy of a table, with the parts that indices name updated";
  let description = [{
    The elements that `graph.gather` would read become `combiner(old, update)`, or the update if
    there is no combiner. Updates apply in row-major order, and each is stored before the next.

    ```mlir
    %new = graph.scatter %table[%ids], %rows
        : (tensor<10x4xf32>, tensor<3xi64>, tensor<3x4xf32>) -> tensor<10x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$table, Variadic<Graph_Tensor>:$indices, Graph_Tensor:$updates);
  let results = (outs Graph_Tensor:$result);
  let regions = (region MaxSizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $table `[` $indices `]` `,` $updates attr-dict
    `:` functional-type(operands, results) `` custom<Body>($combiner)
  }];
  let hasRegionVerifier = 1;
}

def Graph_ExchangeOp : Graph_PrimitiveOp<"exchange"> {
  let summary = "Moves data among the chips, all of which run the same function";
  let description = [{
    `collective` names what it is a step of. For `all_gather` and `all_reduce`, `result[p]` is chip
    `p`'s input. For `all_to_all` and `reduce_scatter`, `result[p]` on chip `c` is chip `p`'s
    `input[c]`. A reduction is a `graph.reduce` of the result's first dimension.

    ```mlir
    %all = graph.exchange "all_gather" %a : tensor<4xbf16> -> tensor<2x4xbf16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, StrAttr:$collective);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$collective $input attr-dict `:` type($input) `->` type($result)";
  let extraClassDeclaration = [{
    /// Each chip sends every other a different part.
    bool scatters() { return getInput().getType() == getResult().getType(); }
  }];
  let hasVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Structure
//===------------------------------------------------------------------------------------------===//

def Graph_CompositeOp : Graph_Op<"composite", [IsolatedFromAbove, RecursiveMemoryEffects]> {
  let summary = "A framework's operator, whose meaning is its body";
  let description = [{
    Keeps the traced name for fusion rules, which put composites into a `group` and leave their own
    name in `rule`. A pass that does not know the name uses the body.

    ```mlir
    %y = graph.composite "flatten" %m group 2 rule "mlp" : (tensor<2x4xbf16>) -> tensor<8xbf16>
        with (%x: tensor<2x4xbf16>) {
      %flat = graph.reshape %x : tensor<2x4xbf16> -> tensor<8xbf16>
      graph.yield %flat : tensor<8xbf16>
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, StrAttr:$op_type,
                       OptionalAttr<Graph_IntAttr>:$group, OptionalAttr<StrAttr>:$rule);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $op_type $inputs (`group` $group^)? (`rule` $rule^)? attr-dict
    `:` functional-type($inputs, $outputs) `` custom<Body>($body)
  }];
  let hasRegionVerifier = 1;
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives a region's results to its parent, which checks them";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Graph_RoundOp : Graph_Op<"round", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "A scalar as it would be after being stored and read back";
  let description = [{
    Lets fused maps keep the rounding of the tensor that was between them.

    ```mlir
    %rounded = graph.round %x to bf16 : f32
    ```
  }];
  let arguments = (ins AnyTypeOf<[F32, F64, I64]>:$input, TypeAttr:$stored);
  let results = (outs AnyTypeOf<[F32, F64, I64]>:$result);
  let assemblyFormat = "$input `to` $stored attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_RoundStochasticOp : Graph_Op<"round_stochastic", [Pure]> {
  let summary = "One of a scalar's two BF16 neighbours, chosen by a draw from [0, 1)";
  let description = [{
    With a uniform draw, the result's mean is the input.

    ```mlir
    %rounded = graph.round_stochastic %x, %draw
    ```
  }];
  let arguments = (ins F32:$input, F32:$draw);
  let results = (outs F32:$result);
  let assemblyFormat = "$input `,` $draw attr-dict";
}

#endif // SN_GRAPH_OPS_TD
