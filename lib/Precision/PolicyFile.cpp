// A policy as YAML.

#include "lib/Precision/Patterns.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Version.h"
#include "runtime/Base/Yaml.h"

namespace sn::precision {
namespace {

constexpr int64_t policyFormatVersion = 1;

/// Puts the node's place before the error that `parse` throws.
template <typename Parse>
auto parseAt(const YamlNode &node, Parse parse) {
  const std::string &text = node.string();
  try {
    return parse(text);
  } catch (const Error &error) {
    node.fail(error.what());
  }
}

Override readOverride(const YamlNode &node) {
  static const std::vector<std::string> keys = {"module", "op", "source", "index", "precision"};
  node.checkKeys(keys);
  auto text = [&](std::string_view key) {
    const YamlNode *value = node.find(key);
    return value != nullptr ? value->string() : std::string();
  };
  Override rule{.module = text("module"),
                .op = text("op"),
                .source = text("source"),
                .precision = parseAt(node["precision"], parsePrecision),
                .place = node.place()};
  if (const YamlNode *index = node.find("index"))
    rule.index = index->integer();
  if (!rule.source.empty() && !parseSourceRange(rule.source))
    node["source"].fail("a source reads 'file.py:LINE' or 'file.py:FIRST-LAST'");
  return rule;
}

} // namespace

void readPolicyFile(const std::string &path, Policy &policy) {
  const YamlNode root = YamlNode::read(path);
  if (const YamlNode *version = root.find("version"))
    checkFormatVersion(*version, policyFormatVersion);
  std::vector<std::string> keys = {"version", "preset", "overrides"};
  for (const VendorSwitch &each : vendorSwitches()) {
    keys.push_back(each.name);
    if (const YamlNode *value = root.find(each.name); value != nullptr && value->boolean())
      policy.overrides.insert(policy.overrides.end(), each.overrides.begin(), each.overrides.end());
  }
  root.checkKeys(keys);
  if (std::ssize(root.entries()) == (root.find("version") != nullptr ? 1 : 0))
    fail("{}: the file chooses no precision; give it a 'preset' or 'overrides', or leave "
         "--precision-file out",
         path);
  if (const YamlNode *preset = root.find("preset"))
    policy.preset = parseAt(*preset, parsePreset);
  if (const YamlNode *overrides = root.find("overrides"))
    for (const YamlNode &node : overrides->elements())
      policy.overrides.push_back(readOverride(node));
}

std::string formatPolicy(const Policy &policy) {
  std::string text = fmt::format("version: {}\npreset: {}\noverrides:\n", policyFormatVersion,
                                 nameOf(policy.preset));
  for (const Override &rule : policy.overrides) {
    text += "  - {";
    if (rule.index)
      text += fmt::format("index: {}, ", *rule.index);
    for (const auto &[key, value] :
         {std::pair("module", &rule.module), {"op", &rule.op}, {"source", &rule.source}})
      if (!value->empty())
        text += fmt::format("{}: {}, ", key, quoteJson(*value));
    text += fmt::format("precision: {}}}\n", nameOf(rule.precision));
  }
  return text;
}

} // namespace sn::precision
