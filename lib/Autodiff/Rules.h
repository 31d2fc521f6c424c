// The gradient of each primitive. Gradients have compute types, and `g` is that of the primitive's
// result. A rule may build or read more than it turns out to need: what is dead is removed, and not
// saved.

#pragma once

#include "lib/Autodiff/Conventions.h"
#include "lib/Catalog/Value.h"

namespace sn::autodiff {

using Tensor = catalog::Value;
using Tensors = catalog::Values;
/// Nothing stands for zeros.
using Gradient = catalog::OptionalValue;
using Gradients = std::vector<Gradient>;

/// A map, reduction, scan or scatter of the forward pass, with the gradients of its results.
struct Application {
  const ScalarProgram &program;
  Tensors operands;
  Tensors results;
  Gradients resultGradients;
  const Conventions &conventions;
};

Tensor accumulate(const Gradient &total, Tensor term);

/// These give the gradient of `operands[operand]`, and throw `Error` if they have no rule.
Gradient mapGradient(const Application &map, size_t operand);
Gradient reduceGradient(const Application &reduce, size_t operand, const Shape &dims,
                        const std::vector<Scalar> &initial);
Gradient scanGradient(const Application &scan, size_t operand, int64_t dim,
                      const std::vector<Scalar> &initial);
/// The operands are the table, the indices and the updates.
Gradient scatterGradient(const Application &scatter, size_t operand);

/// Spreads `g`, which is zero but for one element of `x`, over all that equal that element.
Tensor sharedAmongEquals(Tensor g, Tensor x);

/// Of the operand with `labels`.
Tensor contractGradient(Tensor g, const Shape &resultLabels, Tensor other, const Shape &otherLabels,
                        const Shape &labels);
Tensor sortGradient(Tensor g, int64_t dim, Tensor positions);
/// Adds into `total`, so that a tied embedding needs no table of zeros.
Tensor gatherGradient(Tensor g, const Shape &tableShape, const Tensors &indices,
                      const Gradient &total, const Conventions &conventions);

/// `shape` is the operand's.
Tensor transposeGradient(Tensor g, const Shape &permutation);
Tensor broadcastGradient(Tensor g, const Shape &shape);
Tensor sliceGradient(Tensor g, const Shape &shape, int64_t dim, int64_t start, int64_t step);
Tensor padGradient(Tensor g, const Shape &shape, const Shape &low);
Tensor windowGradient(Tensor g, const Shape &shape, int64_t dim, int64_t stride, int64_t dilation);
Tensor unwindowGradient(Tensor g, const Shape &shape, int64_t dim, int64_t stride,
                        int64_t dilation);

} // namespace sn::autodiff
