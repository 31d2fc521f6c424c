// Finds the loops that a run-time extent may end.

#pragma once

#include "lib/Mapping/Nests/NestAnalysis.h"

namespace sn {

/// A dimension of a tensor, which each access may see in a shape of its own.
struct TensorDim {
  int64_t stride = 0;
  int64_t size = 0;

  static TensorDim of(mlir::Value tensor, int64_t dim);
  bool operator==(const TensorDim &) const = default;
};

/// Follows dimensions forwards, to the reductions that end them. What the cut nests read besides,
/// such as a mask, is computed whole, so it needs no following.
class ExtentFollower {
public:
  /// A dimension that ends at the extent.
  struct ExtentDim {
    TensorDim dim;
    /// The dimension whose index selects the length.
    std::optional<TensorDim> selector;
    /// Tells apart the values that the extent takes within one step.
    size_t source = 0;
    /// The extent's elements for each of its indices.
    int64_t unit = 1;
  };

  struct Obstacle {
    size_t nest = 0;
    llvm::StringRef reason;
  };

  /// With `trustsIndices`, no gather reads past the extent where that would matter.
  ExtentFollower(const FunctionNests &nests, bool trustsIndices)
      : nests(nests), trustsIndices(trustsIndices), extentDims(nests.values.size()) {}

  void begin(size_t tensor, ExtentDim followed) { extentDims[tensor].push_back(followed); }
  /// Says why a nest cannot be cut, if one cannot.
  std::optional<Obstacle> follow();
  /// Writes the extent into the stages.
  void mark(std::string_view name) const;
  /// Per nest, the source of the extent that cuts it.
  std::vector<std::optional<size_t>> sources() const;

private:
  struct Cut {
    size_t nest = 0;
    size_t loop = 0;
    std::optional<size_t> selecting;
    size_t source = 0;
    int64_t unit = 1;
  };

  std::optional<llvm::StringRef> visit(size_t index);
  bool passOn(const Cut &cut);

  const FunctionNests &nests;
  bool trustsIndices;
  /// Per tensor.
  std::vector<llvm::SmallVector<ExtentDim, 1>> extentDims;
  /// Tensors whose elements past the extent are never written.
  llvm::DenseSet<size_t> isPartial;
  std::vector<Cut> cuts;
};

} // namespace sn
