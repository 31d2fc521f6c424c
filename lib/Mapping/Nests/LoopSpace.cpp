#include "lib/Mapping/Nests/LoopSpace.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace sn {

Affine operator+(Affine lhs, const Affine &rhs) {
  lhs.offset += rhs.offset;
  lhs.coefficients.resize(std::max(lhs.coefficients.size(), rhs.coefficients.size()));
  for (size_t loop = 0; loop < rhs.coefficients.size(); ++loop)
    lhs.coefficients[loop] += rhs.coefficients[loop];
  return lhs;
}

Affine operator+(Affine index, int64_t offset) {
  index.offset += offset;
  return index;
}

Affine operator*(Affine index, int64_t factor) {
  index.offset *= factor;
  for (int64_t &coefficient : index.coefficients)
    coefficient *= factor;
  return index;
}

Affine LoopSpace::add(Variable variable) {
  if (variable.size == 1 && !variable.unknown)
    return {};
  variables.push_back(variable);
  Affine index{0, std::vector<int64_t>(variables.size())};
  index.coefficients.back() = 1;
  return index;
}

Affine LoopSpace::addLoop(int64_t size, bool reduced) {
  return add({.size = size, .reduced = reduced});
}

Affine LoopSpace::addUnknown(int64_t size) { return add({.size = size, .unknown = true}); }

int64_t LoopSpace::take(Affine &index, const Affine &unknown) {
  const size_t variable = unknown.coefficients.size() - 1;
  return variable < index.coefficients.size() ? std::exchange(index.coefficients[variable], 0) : 0;
}

Affine LoopSpace::expand(Affine index) const {
  index.coefficients.resize(variables.size());
  // Digits come after the variable that they split, so one sweep reaches digits of digits.
  for (size_t variable = 0; variable < variables.size(); ++variable)
    if (const std::optional<size_t> high = variables[variable].high) {
      const int64_t coefficient = std::exchange(index.coefficients[variable], 0);
      index.coefficients[*high] += coefficient * variables[*high + 1].size;
      index.coefficients[*high + 1] += coefficient;
    }
  return index;
}

Range LoopSpace::rangeOf(const Affine &index) const {
  const Affine expanded = expand(index);
  Range range{index.offset, index.offset + 1};
  for (size_t variable = 0; variable < variables.size(); ++variable) {
    const int64_t reach = expanded.coefficients[variable] * (variables[variable].size - 1);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool LoopSpace::staysWithin(const Affine &index, int64_t size) const {
  const Range range = rangeOf(index);
  return range.begin >= 0 && range.end <= size;
}

std::vector<int64_t> LoopSpace::digitBoundaries(const Affine &index) const {
  const Affine expanded = expand(index);
  if (std::ranges::count(expanded.coefficients, 0) + 1 >= std::ssize(variables))
    return {};
  std::vector<int64_t> boundaries;
  for (size_t variable = 0; variable < variables.size(); ++variable)
    if (const int64_t step = std::abs(expanded.coefficients[variable]); step != 0)
      boundaries.insert(boundaries.end(), {step, step * variables[variable].size});
  return boundaries;
}

void LoopSpace::splitAcross(const Affine &expanded, int64_t modulus) {
  for (size_t variable = 0; variable < expanded.coefficients.size(); ++variable) {
    const int64_t step = std::abs(expanded.coefficients[variable]);
    if (step == 0 || step >= modulus || modulus % step != 0)
      continue;
    const int64_t low = modulus / step;
    const Variable whole = variables[variable];
    const auto leaves =
        std::ranges::count_if(variables, [](const Variable &each) { return !each.high; });
    if (whole.unknown || whole.size <= low || whole.size % low != 0 ||
        leaves >= static_cast<int64_t>(loopLimit))
      continue;
    variables[variable].high = variables.size();
    variables.push_back({.size = whole.size / low, .reduced = whole.reduced, .root = false});
    variables.push_back({.size = low, .reduced = whole.reduced, .root = false});
  }
}

std::optional<LoopSpace::Digits> LoopSpace::divide(const Affine &index, int64_t modulus,
                                                   bool maySplit) {
  const std::vector<Variable> before = variables;
  if (maySplit)
    splitAcross(expand(index), modulus);
  Digits digits{{0, std::vector<int64_t>(variables.size())}, expand(index)};
  for (size_t variable = 0; variable < variables.size(); ++variable)
    if (int64_t &coefficient = digits.remainder.coefficients[variable]; coefficient % modulus == 0)
      digits.quotient.coefficients[variable] = std::exchange(coefficient, 0) / modulus;
  const int64_t lowest = rangeOf(digits.remainder).begin;
  digits.quotient.offset = lowest >= 0 ? lowest / modulus : -ceilDiv(-lowest, modulus);
  digits.remainder.offset -= digits.quotient.offset * modulus;
  if (staysWithin(digits.remainder, modulus))
    return digits;
  variables = before;
  return std::nullopt;
}

void LoopSpace::appendLeaves(size_t variable, std::vector<size_t> &leaves) const {
  const std::optional<size_t> high = variables[variable].high;
  if (!high)
    return leaves.push_back(variable);
  appendLeaves(*high, leaves);
  appendLeaves(*high + 1, leaves);
}

void LoopSpace::finish(Kernel &kernel) const {
  std::vector<size_t> leaves;
  for (size_t variable = 0; variable < variables.size(); ++variable)
    if (variables[variable].root && !variables[variable].unknown)
      appendLeaves(variable, leaves);
  kernel.loops.clear();
  for (size_t leaf : leaves)
    kernel.loops.push_back({variables[leaf].size, variables[leaf].size, variables[leaf].reduced});
  forEachIndex(kernel, [&](Affine &index) {
    const Affine expanded = expand(index);
    index.coefficients.clear();
    for (size_t leaf : leaves)
      index.coefficients.push_back(expanded.coefficients[leaf]);
  });
}

} // namespace sn
