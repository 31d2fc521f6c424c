#include "lib/Fusion/OperatorNames.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Base/Yaml.h"
#include "sn/Fusion/Rules.h"

#include <algorithm>

namespace sn::fusion {
namespace {

using Names = std::vector<std::string>;

constexpr int64_t newestFormatVersion = 1;
constexpr int64_t maxHeuristicCount = 1024;
constexpr size_t mostNamesListed = 12;

/// The position in `known` of the name that `value` holds.
size_t lookUp(const YamlNode &value, std::string_view what, const Names &known) {
  const auto found = std::ranges::find(known, value.string());
  if (found != known.end())
    return static_cast<size_t>(found - known.begin());
  std::string hint = didYouMean(value.string(), known);
  // PyTorch prints an operator as aten.NAME.OVERLOAD.
  if (const std::string &text = value.string();
      hint.empty() && text.find('.') != std::string::npos) {
    const size_t space = text.find("aten.");
    const size_t begin =
        space == std::string::npos ? text.rfind('.') + 1 : text.find('.', space) + 1;
    hint = didYouMean(text.substr(begin, text.find('.', begin) - begin), known);
  }
  if (hint.empty())
    hint = known.size() <= mostNamesListed ? "; the choices are " + join(known)
                                           : "; no valid name is close to it";
  value.fail(fmt::format("unknown {} {}{}", what, value.describe(), hint));
}

const std::vector<YamlNode> &nonEmptyList(const YamlNode &list) {
  if (list.elements().empty())
    list.fail("expected a list of at least one name");
  return list.elements();
}

Heuristic readHeuristic(const YamlNode &value, Names &warnings) {
  static const Names names = {"SAFE_GEMM", "SAFE_INFERENCE_GEMM", "MHA", "SDPA", "GPT2_QKV",
                              "SEARCH"};
  static const Names keys = {"name", "tp_dim", "head_dim_sharding_degree", "spatial_split_degree",
                             "fwd_num_sections"};
  if (value.kind() != YamlNode::Kind::Mapping)
    return {names[lookUp(value, "heuristic", names)]};
  value.checkKeys(keys);
  Heuristic heuristic{names[lookUp(value["name"], "heuristic", names)]};
  for (const auto &[key, parameter] : value.entries()) {
    if (key.string() == "tp_dim") {
      heuristic.tensorParallelDim = parameter.string();
      if (const Names known = {"Auto", "Column", "Row", "None"};
          std::ranges::count(known, parameter.string()) == 0)
        warnings.push_back(
            fmt::format("{}: tp_dim is Auto, Column, Row or None, so {} has no effect",
                        parameter.place(), parameter.describe()));
    } else if (key.string() != "name") {
      if (parameter.integer() < 1 || parameter.integer() > maxHeuristicCount)
        parameter.fail(fmt::format("{} must be from 1 to {}, not {}", key.string(),
                                   maxHeuristicCount, parameter.integer()));
      heuristic.counts[key.string()] = parameter.integer();
    }
  }
  return heuristic;
}

class PatternReader {
public:
  PatternReader(const YamlNode &pattern, const Names &operatorNames, Names &warnings)
      : pattern(pattern), operatorNames(operatorNames), warnings(warnings) {}

  std::vector<PatternNode> read() {
    const std::vector<YamlNode::Entry> &entries = pattern.entries();
    if (entries.empty())
      pattern.fail("a pattern needs at least one node");
    if (entries.size() > maxPatternNodes)
      pattern.fail(fmt::format("this pattern has {} nodes, but the limit is {}; split the rule",
                               entries.size(), maxPatternNodes));
    for (const YamlNode::Entry &entry : entries)
      nodeNames.push_back(entry.key.string());
    for (const auto &[key, value] : entries)
      readNode(key, value);

    std::vector<bool> isFinished(nodes.size());
    std::vector<size_t> path;
    for (size_t node = 0; node < nodes.size(); ++node)
      checkAcyclic(node, path, isFinished);
    checkConnected();
    if (std::ranges::none_of(nodes, [](const auto &n) { return n.included && !n.isChoice(); }))
      pattern.fail("every node has 'included: false', so there is nothing to fuse");
    return std::move(nodes);
  }

private:
  void readNode(const YamlNode &name, const YamlNode &value) {
    static const Names keys = {"op_type",  "child",  "children",           "required",
                               "included", "module", "match_first_option", "set_m_shard_degree"};
    value.checkKeys(keys);
    nodes.push_back({.name = name.string()});
    edgePlaces.emplace_back();
    if (const YamlNode *options = value.find("match_first_option"))
      return readChoice(value, *options);

    PatternNode &node = nodes.back();
    const YamlNode *types = value.find("op_type");
    if (types == nullptr)
      name.fail(
          fmt::format("node {} needs an 'op_type' or a 'match_first_option'", name.describe()));
    const bool isList = types->kind() == YamlNode::Kind::Sequence;
    for (const YamlNode &type : isList ? std::span(nonEmptyList(*types)) : std::span(types, 1))
      node.opTypes.push_back(operatorNames[lookUp(type, "operator", operatorNames)]);
    if (const YamlNode *child = value.find("child"))
      addEdge(*child);
    if (const YamlNode *children = value.find("children"))
      for (const YamlNode &child : children->elements())
        addEdge(child);
    if (const YamlNode *required = value.find("required"))
      node.required = required->boolean();
    if (const YamlNode *included = value.find("included"))
      node.included = included->boolean();
    if (const YamlNode *module = value.find("module"))
      node.module = module->string();
    if (const YamlNode *degree = value.find("set_m_shard_degree"))
      warnings.push_back(degree->place() +
                         ": set_m_shard_degree has no published meaning, and no effect here");
  }

  void readChoice(const YamlNode &value, const YamlNode &options) {
    for (const YamlNode::Entry &entry : value.entries())
      if (&entry.value != &options)
        entry.key.fail(fmt::format("{} cannot stand beside 'match_first_option'; give it to the "
                                   "options instead",
                                   entry.key.describe()));
    for (const YamlNode &option : nonEmptyList(options))
      addEdge(option);
    combinations *= nodes.back().children.size();
    if (combinations > maxChoiceCombinations)
      options.fail(fmt::format("the pattern's choices combine in more ways than the limit of {}; "
                               "split the rule",
                               maxChoiceCombinations));
  }

  void addEdge(const YamlNode &name) {
    const size_t child = lookUp(name, "node", nodeNames);
    if (std::ranges::count(nodes.back().children, child) != 0)
      return;
    nodes.back().children.push_back(child);
    edgePlaces.back().push_back(&name);
  }

  /// `path` leads to `node`.
  void checkAcyclic(size_t node, std::vector<size_t> &path, std::vector<bool> &isFinished) const {
    path.push_back(node);
    for (size_t edge = 0; edge < nodes[node].children.size(); ++edge) {
      const size_t child = nodes[node].children[edge];
      if (isFinished[child])
        continue;
      if (auto step = std::ranges::find(path, child); step != path.end()) {
        std::string cycle;
        for (; step != path.end(); ++step)
          cycle += quote(nodeNames[*step]) + " -> ";
        edgePlaces[node][edge]->fail(
            fmt::format("this edge closes the cycle {}{}; a child is a consumer", cycle,
                        quote(nodeNames[child])));
      }
      checkAcyclic(child, path, isFinished);
    }
    path.pop_back();
    isFinished[node] = true;
  }

  void checkConnected() const {
    std::vector<std::vector<size_t>> neighbours(nodes.size());
    for (size_t node = 0; node < nodes.size(); ++node)
      for (const size_t child : nodes[node].children) {
        neighbours[node].push_back(child);
        neighbours[child].push_back(node);
      }
    std::vector<bool> isReached(nodes.size());
    for (std::vector<size_t> pending{0}; !pending.empty();) {
      const size_t node = pending.back();
      pending.pop_back();
      if (!isReached[node])
        pending.insert(pending.end(), neighbours[node].begin(), neighbours[node].end());
      isReached[node] = true;
    }
    for (size_t node = 0; node < nodes.size(); ++node)
      if (!isReached[node])
        pattern.entries()[node].key.fail(
            fmt::format("the pattern is disconnected: node {} is not connected to {}; join them "
                        "with 'child', or write two rules",
                        quote(nodeNames[node]), quote(nodeNames[0])));
  }

  const YamlNode &pattern;
  const Names &operatorNames;
  Names &warnings;
  Names nodeNames;
  std::vector<PatternNode> nodes;
  /// Per node and child, where the edge is written.
  std::vector<std::vector<const YamlNode *>> edgePlaces;
  size_t combinations = 1;
};

/// Every other key names a rule, and so does this one if it has a rule's body.
bool isVersion(const YamlNode::Entry &entry) {
  return entry.key.string() == "format_version" && entry.value.kind() == YamlNode::Kind::Scalar;
}

void checkVersion(const YamlNode &root) {
  for (const YamlNode::Entry &entry : root.entries())
    if (isVersion(entry))
      checkFormatVersion(entry.value, newestFormatVersion);
}

} // namespace

Heuristic parseHeuristic(std::string_view text, const std::string &place, Names &warnings) {
  return readHeuristic(YamlNode::parse(text, place), warnings);
}

RuleLoader::RuleLoader(std::vector<std::string> names) : operatorNames(std::move(names)) {
  operatorNames.insert(operatorNames.end(), vendorOperatorNames().begin(),
                       vendorOperatorNames().end());
  std::ranges::sort(operatorNames);
  operatorNames.erase(std::unique(operatorNames.begin(), operatorNames.end()), operatorNames.end());
  std::erase(operatorNames, "");
}

void RuleLoader::addFile(const Path &path) {
  addText(readTextFile(path, maxYamlBytes), path.string());
}

void RuleLoader::addBuiltinRules() { addText(builtinRulesText(), "builtin-rules.yaml"); }

void RuleLoader::addText(std::string_view text, const std::string &fileName) {
  static const Names keys = {"priority", "heuristic", "pattern"};
  const YamlNode root = YamlNode::parse(text, fileName, YamlNode::TopKeys::MayRepeat);
  checkVersion(root);
  if (std::ranges::all_of(root.entries(), isVersion))
    warned.push_back(fileName + ": the file has no rules");
  for (const YamlNode::Entry &entry : root.entries()) {
    if (isVersion(entry))
      continue;
    const auto &[name, value] = entry;
    if (name.string().empty())
      name.fail("a rule needs a name");
    value.checkKeys(keys);
    Rule rule{.name = name.string(), .place = name.place()};
    rule.pattern = PatternReader(value["pattern"], operatorNames, warned).read();
    rule.priority = value["priority"].number();
    const YamlNode *heuristic = value.find("heuristic");
    if (heuristic != nullptr && heuristic->kind() != YamlNode::Kind::Null)
      rule.heuristic = readHeuristic(*heuristic, warned);
    if (const auto [first, isNew] = placeByName.emplace(rule.name, rule.place); !isNew)
      warned.push_back(fmt::format("{}: rule {} is also defined at {}; both apply", rule.place,
                                   name.describe(), first->second));
    loaded.push_back(std::move(rule));
  }
}

std::string_view builtinRulesText() {
  return
#include "BuiltinRules.inc"
      ;
}

} // namespace sn::fusion
