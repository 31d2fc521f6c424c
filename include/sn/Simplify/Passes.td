// Passes that bring a graph to the form that the mapper takes. Their tests are in
// test/lit/Simplify.

include "mlir/Pass/PassBase.td"

def GroupOperators : Pass<"graph-group-operators"> {
  let summary = "Give every operator a group of its own, so that none is fused";
  let description = [{
    Numbers the outermost composites in order, replacing any earlier group and rule. This is `-o0`.
  }];
}

def InlineComposites : Pass<"graph-inline-composites"> {
  let summary = "Replace each composite by its body";
  let description = [{
    The primitives of a composite with `group 2 rule "mlp"` get `graph.group = 2` and
    `graph.rule = "mlp"`. Their locations still say which operator they came from.
  }];
}

def Canonicalize : Pass<"graph-canonicalize"> {
  let summary = "Fold views and casts, and remove dead results";
  let description = [{
    Applies the graph dialect's folders and canonicalizations. Unlike MLIR's own `canonicalize`, it
    leaves scalar regions as they were written.
  }];
}

def SimplifyRepeats : Pass<"graph-simplify-repeats"> {
  let summary = "Leave in each repeat only the work that must be done trip by trip";
  let description = [{
    Runs after composites are inlined, and canonicalizes as it goes.

    | In a repeat | Becomes |
    |---|---|
    | Work on invariants alone | An invariant |
    | An operand that is a view, a splat, a widening cast, or a mask made of positions | The same inside the body, where its readers absorb it |
    | A stack of slices, of an invariant, or of a view | The sequence, a broadcast, or a view of a stack |
    | A stack of a carried value | Its first value, joined to the stack of its next ones |
    | In a backward pass, a carried sum of products | One product of stacks |
    | What no result depends on | Nothing |
  }];
}

def UnrollRepeats : Pass<"graph-unroll-repeats"> {
  let summary = "Replace short repeats by a copy of the body for each trip";
  let description = [{
    A repeat begins and ends a section, which costs a short one more than it saves. Of two nested
    repeats, that with fewer trips is unrolled too, and so is one with an empty operand or result.
  }];
  let options = [
    Option<"mostOperations", "most-operations", "int64_t", "256",
           "The most primitives, other than views, of all trips of a short repeat">,
    Option<"all", "all", "bool", "false", "Unroll those that are long too">,
    Option<"layers", "layers", "bool", "false", "Unroll those of layers, which the others leave">
  ];
}

def ExpandPrimitives : Pass<"graph-expand-primitives"> {
  let summary = "Rewrite what the mapper does not take in terms of what it does";
  let description = [{
    Runs after composites are inlined, and canonicalizes as it goes. New operations inherit the
    location and the `graph.*` attributes of the one that they replace.

    | Operation | Becomes |
    |---|---|
    | `scan` | A map per doubling of the distance, on shifted copies; a large one first halves its length by pairing |
    | `sort` | A bitonic network of maps, for up to 2^31 elements along the dimension. If only slices of its first elements are read, it finds only those |
    | `random` | Integer hashing in a map on an iota |
    | `contract` of integers or booleans | A map and a reduction |
    | `unwindow` with both a stride and a dilation | One without dilation, of spread windows |
    | `concat` of more than 3 inputs | A tree of them |
    | `map` beyond the limits below | A map per operation |
    | `gather` or `scatter` with more than 3 indices that are not views of an iota | One with a single linear index |
    | Any with an empty operand or result | Constants, or a simpler operation |

    Afterwards only constants, arguments and parameters are empty, and only the return reads them.
    Indexing a dimension of size 0 is an error.
  }];
  let options = [
    Option<"maxInputs", "max-inputs", "int64_t", "4", "The most inputs of a map; at least 3">,
    Option<"maxOutputs", "max-outputs", "int64_t", "3", "The most results of a map">,
    Option<"maxOperations", "max-operations", "int64_t", "24",
           "The most operations of a map, apart from constants">
  ];
}

def EliminateDuplicates : Pass<"graph-eliminate-duplicates"> {
  let summary = "Merge equal operations and remove dead ones";
  let description = [{
    Of equal operations in one block and one group, the first stays, with its location. Parameters
    stay even if nothing reads them, because saved state lists them.
  }];
}
