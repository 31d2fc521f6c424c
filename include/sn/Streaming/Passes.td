// Rewrites that divide large tensors, so that the mapper can pipeline them or leave parts out. All
// need inlined, canonical primitives and a target. The tests are in test/lit/Streaming.

include "mlir/Pass/PassBase.td"

def SkipMaskedKeysPass : Pass<"graph-skip-masked-keys", "::mlir::ModuleOp"> {
  let summary = "Give each band of an attention's queries only the keys that its mask may leave it";
  let description = [{
    Takes the operations that work on each pair of a query and a key, from their product to the
    sums along either, in the forward and the backward pass. Interval arithmetic on positions and
    constants shows which keys add nothing for a range of queries. The operations are repeated for
    each such band, on slices, and the results are joined, or added up if they sum over queries.

    The number of bands weighs the work that they save against a cost for each. Run
    `graph-expand-primitives` afterwards, for the concatenations.
  }];
  let options = [
    Option<"bandCount", "bands", "int64_t", "0", "The bands of each attention; 0 to choose by cost">,
    Option<"explain", "explain", "bool", "false", "Remark on each attention that gets bands">
  ];
}

def SimplifyLookupsPass : Pass<"graph-simplify-lookups", "::mlir::ModuleOp"> {
  let summary = "Keep computed tables of gathers and scatters out of off-chip memory";
  let description = [{
    A table must be whole in off-chip memory, so computing it ends a section. If a stack of matrices
    is decoded from stored ones, as quantised experts are, the stored ones are looked up and then
    decoded. If indices that provably stay in a row of up to 512 floats pick from it or write to it,
    as a router's do, comparisons with the positions take the place of the gather or scatter.
  }];
}

def GroupRowsPass : Pass<"graph-group-rows", "::mlir::ModuleOp"> {
  let summary = "Sort rows by the matrix that each is multiplied by, so that they share its load";
  let description = [{
    Finds contractions of rows with matrices that a vector of indices looks up, as in
    `bmm(x, experts[ids])`. If the rows are likely to share matrices, a counting sort lays them out
    in tiles, each with one matrix. The contractions, and the rowwise operations between them, are
    repeated on the tiles. Other readers get the rows back in their own order. The matrices'
    gradient becomes one product for each tile. A `graph.ragged` says which tiles and rows are in use.

    Grouped or not, matrices are looked up right before their product, so that no section ends
    between the two.

    With `parts`, each equal run of the matrices has its own tiles, for `graph-partition` to give to
    one group of chips.
  }];
  let options = [
    Option<"parts", "parts", "int64_t", "1", "Into how many runs the matrices are divided">,
    Option<"explain", "explain", "bool", "false", "Remark on each grouping">
  ];
}

def WriteStateRowsPass : Pass<"graph-write-state-rows", "::mlir::ModuleOp"> {
  let summary = "Write rows of state in place, and hand a single row straight to its readers";
  let description = [{
    `cache.index_copy_(2, positions, keys)` arrives as a scatter between two transposes, each of
    which would copy the cache. It becomes a scatter into the cache itself.

    A reader of a scatter's result must be in a later section. So if there is one position, and all
    readers go through the whole state anyway, they get a map that selects the new row as the old
    state streams past. The scatter then moves to the assignment, where those of all layers share a
    section. Run `graph-expand-primitives` afterwards, for scatters with many indices.

    A buffer that the step writes but never reads, as a prompt does its cache, is written as soon as
    its rows are there. The rows of all layers then need not wait in memory for the last.
  }];
}

def StreamAttentionPass : Pass<"graph-stream-attention", "::mlir::ModuleOp"> {
  let summary = "Compute attention on blocks of keys, with a running softmax";
  let description = [{
    Finds a contraction, pointwise operations, a softmax along the last dimension, casts and a
    contraction that sums along it, all in one group with the `SDPA` heuristic. Each block of keys
    gets its own maximum, sum and product with the values, and one reduction merges the blocks
    (Milakov and Gimelshein, arXiv 1805.02867). Probabilities are rounded as before, but ahead of
    their normalisation. A mask that is computed from small tensors is computed again for each score.

    Leaves alone attention whose rows fit a PMU, and attention whose scores or probabilities
    something else reads. Keys that end at one of the `extents` get only blocks that divide them, so
    that `flow-mark-extents` can end the loop over the blocks.
  }];
  let options = [
    ListOption<"extents", "extents", "std::string", "Each is NAME=BUFFERS:DIM">,
    Option<"everywhere", "everywhere", "bool", "false", "Need no heuristic, as at -o3">,
    Option<"forbidCuts", "forbid-cuts", "bool", "true",
           "Hint `section = continue` on a small chip that has the units for one section">,
    Option<"blockKeys", "block", "int64_t", "0", "Keys in a block; 0 to choose by the chip">,
    Option<"explain", "explain", "bool", "false", "Remark on each attention">
  ];
}

def TileConvolutionsPass : Pass<"graph-tile-convolutions", "::mlir::ModuleOp"> {
  let summary = "Compute chains of convolutions and pools on overlapping tiles";
  let description = [{
    Each tensor of a chain gets a leading dimension that counts tiles for each of up to two image
    dimensions. A tile holds all that its readers need, halo included, so tiles are independent.
    Padding inside the chain becomes a mask. What is read outside the chain is put together again.

    A chain stays within a group, and ends where tiles that fit the chip would repeat too much work.
    One that fits whole, or in which no windows overlap on a computed tensor, is left alone.
  }];
  let options = [
    Option<"tileSize", "tile", "int64_t", "0",
           "The side of a tile at a chain's coarsest tensor; 0 to choose by the chip">,
    Option<"explain", "explain", "bool", "false", "Remark on each tiled chain">
  ];
}
