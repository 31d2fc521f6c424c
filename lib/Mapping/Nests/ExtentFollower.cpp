#include "lib/Mapping/Nests/ExtentFollower.h"

#include "dialects/Flow/KernelAttrs.h"

using namespace mlir;

namespace sn {
namespace {

/// A transfer can be cut only along a dimension that the loop alone runs through.
bool isRegular(const Kernel &kernel, size_t loop) {
  for (const Access &access : llvm::concat<const Access>(kernel.inputs, kernel.outputs))
    for (auto [dim, index] : llvm::enumerate(access.indices))
      if (index.coefficients[loop] != 0 && loopThrough(kernel, access, dim) != loop)
        return false;
  return true;
}

std::optional<size_t> loopAlong(const Kernel &kernel, const Access &access, TensorDim wanted) {
  for (auto [dim, stride] : llvm::enumerate(rowMajorStrides(access.shape)))
    if (TensorDim{stride, access.shape[dim]} == wanted)
      if (const auto loop = loopThrough(kernel, access, dim); loop && isRegular(kernel, *loop))
        return loop;
  return std::nullopt;
}

/// What counts the blocks, if the access sees the dimension in several. Otherwise the dimension.
TensorDim outerPartOf(const Access &access, TensorDim whole) {
  for (auto [size, stride] : llvm::zip_equal(access.shape, rowMajorStrides(access.shape)))
    if (size > 1 && whole.size % size == 0 && stride * size == whole.stride * whole.size)
      return {stride, size};
  return whole;
}

std::optional<TensorDim> dimAlong(const Access &access, std::optional<size_t> loop) {
  for (auto [dim, stride] : llvm::enumerate(rowMajorStrides(access.shape)))
    if (loop && access.indices[dim].coefficients[*loop] != 0)
      return TensorDim{stride, access.shape[dim]};
  return std::nullopt;
}

} // namespace

TensorDim TensorDim::of(Value tensor, int64_t dim) {
  const Shape shape = graph::shapeOf(tensor);
  return {rowMajorStrides(shape)[dim], shape[dim]};
}

std::optional<ExtentFollower::Obstacle> ExtentFollower::follow() {
  for (size_t index = 0; index < nests.stages.size(); ++index)
    if (const std::optional<StringRef> reason = visit(index))
      return Obstacle{index, *reason};
  return std::nullopt;
}

std::optional<StringRef> ExtentFollower::visit(size_t index) {
  const Nest &nest = nests.graph.nests[index];
  const Kernel &kernel = nest.kernel;
  SmallVector<Cut> own;
  for (auto [port, access, tensor] : llvm::enumerate(kernel.inputs, nest.inputs))
    for (const ExtentDim &followed : extentDims[tensor]) {
      if (trustsIndices && kernel.readsOffChip(port))
        continue;
      // The rest of a last block exists only in a tensor that is whole.
      const TensorDim dim =
          isPartial.contains(tensor) ? followed.dim : outerPartOf(access, followed.dim);
      const int64_t unit = followed.unit * (followed.dim.size / dim.size);
      const std::optional<size_t> loop = loopAlong(kernel, access, dim);
      if (!loop || kernel.kind == KernelKind::Exchange || kernel.readsOffChip(port) ||
          (kernel.writesOffChip() && !trustsIndices))
        return "the dimension is sliced, split, joined, indexed or sent to another chip";
      if (!own.empty() && own.front().source != followed.source)
        return "the dimension has another extent already";
      auto *cut = std::ranges::find(own, *loop, &Cut::loop);
      if (cut == own.end())
        cut = &own.emplace_back(Cut{index, *loop, std::nullopt, followed.source, unit});
      if (followed.selector && !cut->selecting)
        cut->selecting = loopAlong(kernel, access, *followed.selector);
    }
  for (auto [old, updated] : llvm::zip_first(nest.destinations, nest.outputs)) {
    if (isPartial.contains(old))
      return "a tensor that has the dimension is updated, and is not one of its buffers";
    extentDims[updated] = extentDims[old];
  }
  for (const Cut &cut : own) {
    if (!kernel.loops[cut.loop].extent.empty())
      return "the dimension has another extent already";
    if (!passOn(cut))
      return "an output or a buffer would be computed only in part";
    cuts.push_back(cut);
  }
  return std::nullopt;
}

bool ExtentFollower::passOn(const Cut &cut) {
  const Nest &nest = nests.graph.nests[cut.nest];
  for (auto [access, tensor] : llvm::zip_equal(nest.kernel.outputs, nest.outputs))
    if (const std::optional<TensorDim> dim = dimAlong(access, cut.loop)) {
      if (nests.graph.tensors[tensor].escapes)
        return false;
      extentDims[tensor].push_back({*dim, dimAlong(access, cut.selecting), cut.source, cut.unit});
      isPartial.insert(tensor);
    }
  return true;
}

void ExtentFollower::mark(std::string_view name) const {
  for (const Cut &cut : cuts) {
    flow::StageOp stage = nests.stages[cut.nest];
    Kernel kernel = stage.getKernel().getValue();
    kernel.loops[cut.loop].extent = name;
    kernel.loops[cut.loop].extentUnit = cut.unit;
    if (cut.selecting)
      kernel.loops[*cut.selecting].selects = true;
    stage.setKernelAttr(flow::kernelAttrOf(stage.getContext(), kernel));
  }
}

std::vector<std::optional<size_t>> ExtentFollower::sources() const {
  std::vector<std::optional<size_t>> found(nests.stages.size());
  for (const Cut &cut : cuts)
    found[cut.nest] = cut.source;
  return found;
}

} // namespace sn
