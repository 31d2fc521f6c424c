#include "lib/Mapping/Nests/Refinement.h"

#include "lib/Mapping/Nests/LoopSpace.h"

#include <deque>
#include <set>

namespace sn {
namespace {

/// The strides at which some access to a tensor starts a new dimension.
using Cuts = std::set<int64_t>;

bool splitDimension(LoopSpace &space, Access &access, size_t dim, int64_t modulus,
                    bool maySplitLoop) {
  const int64_t size = access.shape[dim];
  if (modulus <= 1 || modulus >= size || size % modulus != 0)
    return false;
  const std::optional<LoopSpace::Digits> digits =
      space.divide(access.indices[dim], modulus, maySplitLoop);
  if (!digits)
    return false;
  const auto position = static_cast<std::ptrdiff_t>(dim);
  access.shape[dim] = modulus;
  access.shape.insert(access.shape.begin() + position, size / modulus);
  access.indices[dim] = digits->remainder;
  access.indices.insert(access.indices.begin() + position, digits->quotient);
  return true;
}

bool splitOneDimension(LoopSpace &space, Access &access, const Cuts &cuts) {
  if (access.shape.size() >= LoopSpace::loopLimit)
    return false;
  const Shape strides = rowMajorStrides(access.shape);
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    // A padded dimension keeps the index that its guard speaks of.
    if (!space.staysWithin(access.indices[dim], access.shape[dim]))
      continue;
    for (int64_t modulus : space.digitBoundaries(access.indices[dim]))
      if (splitDimension(space, access, dim, modulus, /*maySplitLoop=*/false))
        return true;
    for (int64_t cut : cuts)
      if (cut % strides[dim] == 0 &&
          splitDimension(space, access, dim, cut / strides[dim], /*maySplitLoop=*/true))
        return true;
  }
  return false;
}

template <typename Visitor>
void forEachAccess(Nest &nest, Visitor visit) {
  // Data chooses the elements that a gather reads and a scatter writes; nothing is tiled by them.
  for (size_t input = 0; input < nest.inputs.size(); ++input)
    if (!nest.kernel.readsOffChip(input))
      visit(nest.kernel.inputs[input], nest.inputs[input]);
  if (!nest.kernel.writesOffChip())
    for (size_t output = 0; output < nest.outputs.size(); ++output)
      visit(nest.kernel.outputs[output], nest.outputs[output]);
}

void refine(Nest &nest, const std::vector<Cuts> &cuts) {
  LoopSpace space;
  std::vector<Affine> loops;
  for (const Loop &loop : nest.kernel.loops)
    loops.push_back(space.addLoop(loop.size, loop.reduced));
  forEachIndex(nest.kernel, [&](Affine &index) {
    Affine rewritten{index.offset, {}};
    for (size_t loop = 0; loop < loops.size(); ++loop)
      rewritten = rewritten + loops[loop] * index.coefficients[loop];
    index = rewritten;
  });
  for (bool changed = true; changed;) {
    changed = false;
    forEachAccess(nest, [&](Access &access, size_t tensor) {
      changed |= splitOneDimension(space, access, cuts[tensor]);
    });
  }
  space.finish(nest.kernel);
}

} // namespace

void refineLoops(NestGraph &graph) {
  std::vector<std::vector<size_t>> users(graph.tensors.size());
  std::deque<size_t> pending;
  for (size_t index = 0; index < graph.nests.size(); ++index) {
    forEachAccess(graph.nests[index],
                  [&](Access &, size_t tensor) { users[tensor].push_back(index); });
    pending.push_back(index);
  }
  std::vector<bool> isPending(graph.nests.size(), true);
  std::vector<Cuts> cuts(graph.tensors.size());
  for (; !pending.empty(); pending.pop_front()) {
    Nest &nest = graph.nests[pending.front()];
    isPending[pending.front()] = false;
    refine(nest, cuts);
    forEachAccess(nest, [&](Access &access, size_t tensor) {
      const size_t known = cuts[tensor].size();
      for (int64_t stride : rowMajorStrides(access.shape))
        if (stride > 1)
          cuts[tensor].insert(stride);
      if (cuts[tensor].size() == known)
        return;
      for (size_t user : users[tensor])
        if (!isPending[user]) {
          isPending[user] = true;
          pending.push_back(user);
        }
    });
  }
}

} // namespace sn
