#include "runtime/Base/Yaml.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

namespace sn {

/// yaml-cpp lets an open quote swallow the rest of a file. Only then does this comment, which is
/// put after the file, turn up in a value. No text holds U+FFFF.
constexpr std::string_view lastLine = "#\uFFFF";

/// Builds the tree from the parser's events, since yaml-cpp's own tree keeps duplicate keys and
/// may have cycles.
class YamlBuilder final : public YAML::EventHandler {
public:
  YamlBuilder(std::string_view source, const std::string &fileName, YamlNode::TopKeys topKeys)
      : endLine(static_cast<int>(std::ranges::count(source, '\n'))),
        fileName(std::make_shared<const std::string>(fileName)), topKeys(topKeys),
        root(at(YAML::Mark())) {}

  YamlNode takeRoot() { return std::move(root); }

  YamlNode at(const YAML::Mark &mark, YamlNode::Kind kind = YamlNode::Kind::Null) const {
    YamlNode node;
    node.nodeKind = kind;
    node.fileName = fileName;
    node.line = std::clamp(mark.line, 0, endLine) + 1;
    node.column = std::max(mark.column, 0) + 1;
    return node;
  }

  void OnDocumentStart(const YAML::Mark &mark) override {
    // On a stray comma the parser reports empty documents for ever.
    if (mark.pos == documentPosition)
      at(mark).fail("not valid YAML: unexpected text");
    documentPosition = mark.pos;
  }
  void OnDocumentEnd() override { anchors.clear(); }

  void OnNull(const YAML::Mark &mark, YAML::anchor_t anchor) override {
    Subtree null{at(mark), anchor};
    // An empty value has the mark of whatever follows it.
    if (!open.empty() && open.back().node.kind() == YamlNode::Kind::Mapping &&
        open.back().node.sequence.size() % 2 == 1) {
      null.node.line = open.back().node.sequence.back().line;
      null.node.column = open.back().node.sequence.back().column;
    }
    addLeaf(std::move(null));
  }

  void OnScalar(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                const std::string &value) override {
    if (value.find(lastLine) != std::string::npos)
      at(mark).fail("this quote is never closed");
    Subtree scalar{at(mark, YamlNode::Kind::Scalar), anchor};
    scalar.node.text = value;
    scalar.cost += static_cast<int64_t>(value.size() / sizeof(YamlNode));
    addLeaf(std::move(scalar));
  }

  void OnAlias(const YAML::Mark &mark, YAML::anchor_t anchor) override {
    const auto found = anchors.find(anchor);
    if (found == anchors.end())
      at(mark).fail("an alias cannot be used inside what it names");
    checkDepth(at(mark), found->second.height);
    charge(at(mark), found->second.cost);
    add(found->second);
  }

  void OnSequenceStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    start({at(mark, YamlNode::Kind::Sequence), anchor});
  }
  void OnMapStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    start({at(mark, YamlNode::Kind::Mapping), anchor});
  }
  void OnSequenceEnd() override { finish(); }
  void OnMapEnd() override {
    pairUp(open.back().node, open.size() == 1 && topKeys == YamlNode::TopKeys::MayRepeat);
    finish();
  }

private:
  struct Subtree {
    YamlNode node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    /// In nodes; long text counts as several.
    int64_t cost = 1;
    int64_t height = 0;
  };

  void charge(const YamlNode &where, int64_t cost) {
    spent += cost;
    if (spent > maxYamlNodes)
      where.fail(fmt::format("with its aliases expanded, the file passes the limit of {} values",
                             maxYamlNodes));
  }

  void checkDepth(const YamlNode &where, int64_t height) const {
    if (std::ssize(open) + height > maxYamlDepth)
      where.fail(fmt::format("nested deeper than the limit of {} levels", maxYamlDepth));
  }

  void start(Subtree container) {
    container.height = 1;
    checkDepth(container.node, container.height);
    charge(container.node, container.cost);
    open.push_back(std::move(container));
  }

  void finish() {
    Subtree container = std::move(open.back());
    open.pop_back();
    add(std::move(container));
  }

  void addLeaf(Subtree leaf) {
    charge(leaf.node, leaf.cost);
    add(std::move(leaf));
  }

  void add(Subtree child) {
    if (const YAML::anchor_t anchor = std::exchange(child.anchor, YAML::NullAnchor)) {
      charge(child.node, child.cost);
      anchors[anchor] = child;
    }
    if (!open.empty()) {
      open.back().cost += child.cost;
      open.back().height = std::max(open.back().height, child.height + 1);
      open.back().node.sequence.push_back(std::move(child.node));
    } else if (root.kind() == YamlNode::Kind::Null) {
      root = std::move(child.node);
    } else if (child.node.kind() != YamlNode::Kind::Null) {
      child.node.fail("a second document starts here; check the indentation, or remove the '---'");
    }
  }

  /// A mapping's keys and values arrive in turn, in `sequence`.
  static void pairUp(YamlNode &node, bool mayRepeat) {
    std::vector<YamlNode> items = std::exchange(node.sequence, {});
    std::map<std::string, int> lines;
    std::vector<YamlNode> merged;
    for (size_t index = 0; index + 1 < items.size(); index += 2) {
      YamlNode &key = items[index];
      YamlNode &value = items[index + 1];
      key.expect(key.kind() == YamlNode::Kind::Scalar, "a name as the key");
      if (const auto [first, isNew] = lines.emplace(key.text, key.line);
          !isNew && (!mayRepeat || key.text == "<<"))
        key.fail(
            fmt::format("duplicate key {}; it is also on line {}", quote(key.text), first->second));
      if (key.text != "<<")
        node.mapping.push_back({std::move(key), std::move(value)});
      else if (value.kind() == YamlNode::Kind::Sequence)
        merged = std::move(value.sequence);
      else
        merged.push_back(std::move(value));
    }
    for (const YamlNode &defaults : merged)
      for (const YamlNode::Entry &entry : defaults.entries())
        if (lines.emplace(entry.key.text, entry.key.line).second)
          node.mapping.push_back(entry);
  }

  int endLine;
  std::shared_ptr<const std::string> fileName;
  YamlNode::TopKeys topKeys;
  YamlNode root;
  std::vector<Subtree> open;
  std::map<YAML::anchor_t, Subtree> anchors;
  int64_t spent = 0;
  int documentPosition = -1;
};

namespace {

/// What text picks up when it is pasted from a page. The parser would say something else of it, or
/// take it for part of a key.
void checkPastedText(std::string_view text, const YamlBuilder &builder) {
  std::istringstream lines{std::string(text)};
  YAML::Mark mark;
  for (std::string line; std::getline(lines, line); ++mark.line) {
    const std::string_view plain = std::string_view(line).substr(0, line.find_first_of("#\"'"));
    const size_t content = plain.find_first_not_of(" \t\r");
    if (content == std::string_view::npos)
      continue;
    if (plain.starts_with("```"))
      builder.at(mark).fail("this line is a Markdown fence, not YAML; remove it");
    if (plain.starts_with('\t'))
      builder.at(mark).fail("indent with plain spaces, not with tabs");
    if (plain.substr(content).starts_with("\u00A0") ||
        plain.find(":\u00A0") != std::string_view::npos)
      builder.at(mark).fail("this line has a no-break space; replace it with a plain one");
  }
}

} // namespace

YamlNode YamlNode::parse(std::string_view text, const std::string &fileName, TopKeys topKeys) {
  YamlBuilder builder(text, fileName, topKeys);
  checkPastedText(text, builder);
  std::istringstream stream(
      fmt::format("{}{}{}\n", text, text.ends_with('\n') ? "" : "\n", lastLine));
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception &error) {
    builder.at(error.mark)
        .fail(fmt::format("not valid YAML: {}; check the indentation, quotes and brackets",
                          error.msg));
  }
  return builder.takeRoot();
}

YamlNode YamlNode::read(const Path &path) {
  return parse(readTextFile(path, maxYamlBytes), path.string());
}

std::string YamlNode::place() const { return fmt::format("{}:{}:{}", *fileName, line, column); }

void YamlNode::fail(std::string_view message) const { sn::fail("{}: {}", place(), message); }

std::string YamlNode::describe() const {
  switch (nodeKind) {
  case Kind::Scalar:
    return quote(text);
  case Kind::Sequence:
    return "a list";
  case Kind::Mapping:
    return "a mapping";
  case Kind::Null:
    break;
  }
  return "nothing";
}

void YamlNode::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail(fmt::format("expected {}, found {}", what, describe()));
}

const std::string &YamlNode::string() const {
  expect(nodeKind == Kind::Scalar, "a single value");
  return text;
}

int64_t YamlNode::integer() const {
  const std::optional<int64_t> value = parseInteger(text);
  expect(value.has_value(), "a whole number");
  return value.value_or(0);
}

double YamlNode::number() const {
  const std::optional<double> value = parseReal(text);
  expect(value.has_value(), "a number");
  return value.value_or(0);
}

bool YamlNode::boolean() const {
  const std::optional<bool> value = parseBoolean(text);
  expect(value.has_value(), "true or false");
  return value.value_or(false);
}

const std::vector<YamlNode> &YamlNode::elements() const {
  expect(nodeKind == Kind::Sequence || nodeKind == Kind::Null, "a list");
  return sequence;
}

const std::vector<YamlNode::Entry> &YamlNode::entries() const {
  expect(nodeKind == Kind::Mapping || nodeKind == Kind::Null, "lines of 'key: value'");
  return mapping;
}

const YamlNode *YamlNode::find(std::string_view key) const {
  for (const Entry &entry : entries())
    if (entry.key.text == key)
      return &entry.value;
  return nullptr;
}

const YamlNode &YamlNode::operator[](std::string_view key) const {
  const YamlNode *value = find(key);
  if (value == nullptr)
    fail(fmt::format("the key {} is missing", quote(key)));
  return *value;
}

void YamlNode::checkKeys(std::span<const std::string> known) const {
  for (const auto &[key, value] : entries()) {
    if (std::ranges::find(known, key.text) != known.end())
      continue;
    const std::string hint = didYouMean(key.text, known);
    key.fail(fmt::format("unknown key {}{}", quote(key.text),
                         hint.empty() ? "; the keys here are " + join(known) : hint));
  }
}

} // namespace sn
