#include "lib/Fusion/OperatorNames.h"

#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn::fusion {
namespace {

std::vector<std::string> partsOf(std::string_view path) {
  std::vector<std::string> parts(1);
  for (const char letter : path) {
    if (letter == '.')
      parts.emplace_back();
    else
      parts.back() += letter;
  }
  return parts;
}

} // namespace

const std::vector<std::string> &vendorOperatorNames() {
  // clang-format off
  static const std::vector<std::string> names = {
      "add", "cat", "div", "expand", "gelu", "getitem", "layer_norm", "linear", "masked_fill",
      "matmul", "mean", "mul", "neg", "pow", "relu", "reshape", "rsqrt", "rsub",
      "scaled_dot_product_attention", "scatter", "silu", "softmax", "split", "squeeze", "to",
      "transpose", "triufill", "type_", "unsqueeze", "view", "zipmapreduce"};
  // clang-format on
  return names;
}

std::vector<std::string> tracedNamesOf(const PatternNode &node) {
  // The vendor's tracer records the Python call, and `torch.export` what that call dispatches to.
  static const std::multimap<std::string, std::string> dispatched = {
      {"getitem", "slice"},     {"getitem", "select"},         {"getitem", "index"},
      {"getitem", "unsqueeze"}, {"split", "split_with_sizes"}, {"to", "_to_copy"},
      {"type_", "to"},          {"type_", "_to_copy"},         {"type_", "type_as"}};
  std::vector<std::string> names = node.opTypes;
  for (const std::string &type : node.opTypes)
    for (auto [entry, end] = dispatched.equal_range(type); entry != end; ++entry)
      names.push_back(entry->second);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

bool fitsModule(std::string_view pattern, std::string_view path) {
  return pattern == path || generalizeModules(pattern, path) == pattern;
}

std::optional<std::string> generalizeModules(std::string_view first, std::string_view second) {
  std::vector<std::string> parts = partsOf(first);
  const std::vector<std::string> others = partsOf(second);
  if (parts.size() != others.size())
    return std::nullopt;
  for (size_t index = 0; index < parts.size(); ++index)
    if (parts[index] != others[index])
      parts[index] = "*";
  return join(parts, ".");
}

} // namespace sn::fusion
