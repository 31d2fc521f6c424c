#include "lib/Mapping/NestGraph.h"

#include <algorithm>
#include <unordered_map>

namespace sn {

void NestGraph::append(Nest nest) {
  for (size_t tensor : nest.inputs)
    tensors[tensor].lastReader = nests.size();
  for (size_t tensor : nest.destinations)
    tensors[tensor].lastReader = nests.size();
  for (size_t output = 0; output < nest.outputs.size(); ++output) {
    tensors[nest.outputs[output]].producer = nests.size();
    tensors[nest.outputs[output]].escapes |= output < nest.destinations.size();
  }
  nests.push_back(std::move(nest));
}

bool NestGraph::isProducedIn(size_t tensor, NestRange range) const {
  const std::optional<size_t> producer = tensors[tensor].producer;
  return producer && range.contains(*producer);
}

bool NestGraph::leaves(size_t tensor, NestRange range) const {
  // An accumulator that nothing reads is stored too, so that every buffer drains.
  const std::optional<size_t> lastReader = tensors[tensor].lastReader;
  return tensors[tensor].escapes || !lastReader || *lastReader >= range.end;
}

std::vector<int64_t> NestGraph::structureOf(NestRange range) const {
  std::unordered_map<size_t, int64_t> numbers;
  auto numberOf = [&](size_t tensor) {
    return numbers.try_emplace(tensor, static_cast<int64_t>(numbers.size())).first->second;
  };
  std::vector<int64_t> structure;
  for (const Nest &nest : std::span(nests).subspan(range.begin, range.size())) {
    structure.insert(structure.end(), {nest.identity, std::ssize(nest.destinations)});
    for (const auto *tensorList : {&nest.inputs, &nest.destinations})
      for (size_t tensor : *tensorList)
        structure.push_back(numberOf(tensor));
    for (size_t tensor : nest.outputs)
      structure.push_back(leaves(tensor, range) ? ~numberOf(tensor) : numberOf(tensor));
  }
  return structure;
}

std::vector<size_t> NestGraph::earliestCompanions() const {
  std::vector<size_t> earliest(nests.size());
  std::vector<size_t> afterLastUse(tensors.size());
  for (size_t index = 0; index < nests.size(); ++index) {
    const Nest &nest = nests[index];
    for (size_t tensor : nest.destinations)
      earliest[index] = std::max(earliest[index], afterLastUse[tensor]);
    for (size_t input = 0; input < nest.inputs.size(); ++input) {
      const std::optional<size_t> producer = tensors[nest.inputs[input]].producer;
      if (producer && (nest.kernel.readsOffChip(input) || nests[*producer].kernel.writesOffChip()))
        earliest[index] = std::max(earliest[index], *producer + 1);
    }
    for (const auto *tensorList : {&nest.inputs, &nest.outputs})
      for (size_t tensor : *tensorList)
        afterLastUse[tensor] = index + 1;
  }
  return earliest;
}

std::optional<size_t> loopThrough(const Kernel &kernel, const Access &access, size_t dim) {
  const auto &[offset, coefficients] = access.indices[dim];
  const auto found = std::ranges::find(coefficients, 1);
  if (offset != 0 || found == coefficients.end() ||
      std::ranges::count(coefficients, 0) + 1 != std::ssize(coefficients))
    return std::nullopt;
  const auto loop = static_cast<size_t>(found - coefficients.begin());
  const auto uses = std::ranges::count_if(
      access.indices, [&](const Affine &index) { return index.coefficients[loop] != 0; });
  if (uses != 1 || kernel.loops[loop].size != access.shape[dim])
    return std::nullopt;
  return loop;
}

std::string_view extentAlong(const Kernel &kernel, const Access &access, size_t dim) {
  const std::optional<size_t> loop = loopThrough(kernel, access, dim);
  return loop ? std::string_view(kernel.loops[*loop].extent) : std::string_view();
}

bool coversOnce(const Kernel &kernel, const Access &access) {
  for (size_t dim = 0; dim < access.shape.size(); ++dim)
    if (!loopThrough(kernel, access, dim))
      return false;
  return access.guards.empty();
}

} // namespace sn
