// Builds what changes a tensor's form on the chips: collectives, and each chip's own selection.

#pragma once

#include "lib/Partition/Search.h"
#include "sn/Catalog/IrBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sn::partition {

using catalog::Tensor;
using catalog::Tensors;

/// What one chip holds of a tensor.
struct Shard {
  Tensor values;
  Sharding sharding;
  /// Of the divided dimension, in the whole tensor.
  int64_t wholeSize = 0;

  /// Some chip holds indices beyond the tensor's end. Their values are arbitrary.
  bool isPadded(int64_t chips) const {
    return sharding.divides() && chips / sharding.replicas * sharding.chunk > wholeSize;
  }
};

/// How partial results become whole ones.
struct Reduction {
  ScalarProgram combiner;
  std::vector<Scalar> initial;

  /// Exact where all terms but one are `initial`, even for a negative zero.
  static Reduction sumOf(DType type);
};

/// The function that is being partitioned.
struct Context {
  mlir::func::FuncOp function;
  Cluster cluster;
  bool explain = false;
  /// Made when it is first needed.
  mlir::Value chipIndex;
};

/// What it builds takes the location, group and section type of `neighbour`.
class CollectiveBuilder {
public:
  CollectiveBuilder(Context &context, mlir::Operation *neighbour, mlir::Operation *before);

  Shard convert(const Shard &from, const Sharding &to);
  /// Combines the chips' partial results, of which `replicas` in a row are the same. They come out
  /// sharded by `to`, which gives no two chips the same part.
  std::vector<Shard> reduce(const Tensors &partials, const Reduction &reduction, int64_t replicas,
                            const Sharding &to);
  /// Sets the padding to `fill`, and stores the result as `type`.
  Tensor mask(const Shard &shard, Scalar fill, DType type);
  /// From indices within a shard to those within the whole.
  Tensor globalIndices(Tensor local, const Sharding &sharding);

  struct RowLookup {
    /// Row 0 where another chip has the row. An index outside the table stays outside.
    Tensor rows;
    Tensor isOwn;
  };
  RowLookup lookUpRows(Tensor indices, const Shard &table);
  /// Leaves `Reduction::sumOf`'s initial value where `isOwn` fails, on leading dimensions.
  Tensor keepOwnRows(Tensor rows, Tensor isOwn);

  catalog::Builder builder;

private:
  Tensor exchange(llvm::StringRef collective, Tensor input, bool scatters);
  Tensor stack(Tensor tensor, const Sharding &sharding, int64_t parts);
  Tensor unstack(Tensor stacked, const Shard &form);
  Tensor withoutReplicas(Tensor stacked, int64_t replicas);
  Tensor selectOwn(Tensor tensor, const Sharding &to, int64_t parts);
  Tensor chipIndex(const Shape &shape);

  Context &context;
  int64_t chips;
  mlir::Operation *neighbour;
  mlir::Operation *before;
};

} // namespace sn::partition
