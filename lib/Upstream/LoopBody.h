// Computes the scalars of a body for all iterations of its loops at once.

#pragma once

#include "lib/Upstream/Operator.h"
#include "lib/Upstream/Scalars.h"

#include "llvm/ADT/SetVector.h"

namespace sn::upstream {

/// A scalar in every iteration. It is the same along the loops that it lacks.
struct Looped {
  Tensor tensor;
  /// The loop of each dimension; none has a single step.
  Shape loops;
};

class LoopBody {
public:
  /// `order` lists all loops, as the dimensions of what is computed should lie.
  LoopBody(Operator &source, Shape sizes, Shape order);

  /// Says that an argument of the body is an element of `tensor`, or the step of a loop.
  void bind(mlir::Value argument, Tensor tensor, mlir::AffineMap indices);
  void bindToLoop(mlir::Value argument, int64_t loop);
  /// Call it once, after the arguments are bound.
  void readLookups();

  Looped evaluate(mlir::Value scalar);
  /// With a dimension for each of `loops`, which include its own.
  Tensor spread(const Looped &value, const Shape &loops);
  /// Those that any of the values has, in order.
  Shape loopsOf(llvm::ArrayRef<Looped> values) const;
  /// Without those of a single step.
  Shape longLoops(Shape loops) const;
  Shape sizesOf(const Shape &loops) const;

  /// Writes the operations that lead to `results`, from the values that have `registers`.
  std::vector<int> write(ProgramWriter &code, mlir::ValueRange results,
                         llvm::DenseMap<mlir::Value, int> registers) const;

private:
  /// An index as `offset` plus a multiple of each loop's step.
  struct Linear {
    Shape factors;
    int64_t offset = 0;
  };
  /// `computed` is set unless `linear` is.
  struct Index {
    std::optional<Linear> linear;
    Looped computed;
  };

  std::optional<Linear> linearOf(mlir::AffineExpr expr) const;
  void followIndex(mlir::Operation *op);
  Shape loopsOf(const Linear &index) const;
  Looped compute(const Linear &index);
  Looped clamp(const Looped &index, int64_t size);
  void computeWhatNoViewGives(std::vector<Index> &indices);
  Tensor view(Tensor table, int64_t dim, Linear index, Shape &loopOfDim);
  Looped lookUp(Tensor table, std::vector<Index> indices, bool isGuarded = false);
  Looped callCatalogue(mlir::Operation *op);
  std::optional<Looped> findKnown(mlir::Value scalar) const;

  Operator &source;
  catalog::Builder &builder;
  Shape sizes;
  Shape order;
  llvm::DenseMap<mlir::Value, Looped> known;
  llvm::DenseMap<mlir::Value, mlir::AffineExpr> affineIndices;
  /// Each after those that it reads. An operation outside the body has position 0.
  llvm::DenseMap<mlir::Operation *, size_t> positions;
  llvm::SmallVector<mlir::Operation *> ops;
};

/// What a scalar is computed from: an operation's operands, or a branch's condition and results.
llvm::SmallVector<mlir::Value> sourcesOf(mlir::Value scalar);

} // namespace sn::upstream
