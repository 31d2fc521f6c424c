#include "runtime/Profile/Labels.h"

#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"

#include <fmt/core.h>

#include <array>

namespace sn {
namespace {

/// A stage of fused pointwise operators may have dozens.
constexpr size_t namedOperators = 3;

std::string labelOf(const SectionReport &section) {
  const std::vector<Operator> &operators = section.operators;
  std::string label = fmt::format("{}: {}", nameOf(section.type),
                                  operators.empty() ? "no operator" : describe(operators.front()));
  if (operators.size() > 1)
    label += fmt::format(" to {} ({} operators)", describe(operators.back()), operators.size());
  return label;
}

} // namespace

std::string describe(const Operator &each) {
  return each.module.empty() ? each.type : fmt::format("{} in {}", each.type, each.module);
}

std::vector<std::string> nodeNames(const SectionReport &section, const StageReport &stage) {
  std::vector<std::string> names;
  names.reserve(stage.operators.size());
  for (int64_t index : stage.operators)
    names.push_back(describe(section.operators[index]));
  return names;
}

std::string describe(const SectionReport &section, const StageReport &stage) {
  std::vector<std::string> parts;
  for (std::vector<std::string> list : {nodeNames(section, stage), sourcesOf(section, stage)}) {
    if (list.size() > namedOperators) {
      list.resize(namedOperators);
      list.back() += " and more";
    }
    parts.insert(parts.end(), list.begin(), list.end());
  }
  return parts.empty() ? stage.name : fmt::format("{} ({})", stage.name, join(parts));
}

std::string titleOf(SectionType type) {
  constexpr std::array titles{"Forward", "Backward", "Gradient norm", "Optimizer"};
  return titles[static_cast<size_t>(type)];
}

std::vector<std::string> labelSections(const Report &report) {
  std::vector<std::string> labels;
  std::map<std::string, int64_t> counts;
  for (const SectionReport &section : report.sections) {
    std::string &label = labels.emplace_back(labelOf(section));
    if (const int64_t count = ++counts[label]; count > 1)
      label += fmt::format(" #{}", count);
  }
  return labels;
}

} // namespace sn
