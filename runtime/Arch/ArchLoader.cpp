#include "runtime/Arch/ArchLoader.h"

#include "runtime/Arch/ArchKeys.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Base/Yaml.h"

#include <algorithm>
#include <array>
#include <map>

namespace sn {
namespace {

constexpr int64_t formatVersion = 1;
constexpr int maxExtendsDepth = 16;
/// The keys of a file that are not figures of the chip.
constexpr std::array<std::string_view, 4> headerKeys = {"format_version", "name", "summary",
                                                        "extends"};

struct EmbeddedChip {
  std::string_view name;
  std::string_view yaml;

  YamlNode parse() const { return YamlNode::parse(yaml, fmt::format("{}.yaml", name)); }
};

constexpr auto embeddedChips = std::to_array<EmbeddedChip>({
#include "EmbeddedChips.inc"
});

constexpr std::string_view costsYaml =
#include "costs.inc"
    ;

/// Empty for a key outside any group.
std::string_view groupOf(std::string_view key) {
  const size_t dot = key.find('.');
  return key.substr(0, dot == std::string_view::npos ? 0 : dot);
}

/// The keys of `group`, or all of them if it is empty.
std::vector<std::string> keyNames(std::string_view group = "") {
  std::vector<std::string> names;
  for (const ArchKey &key : archKeys())
    if (group.empty() || groupOf(key.name) == group)
      names.emplace_back(key.name);
  return names;
}

bool isGroup(std::string_view name) { return !name.empty() && !keyNames(name).empty(); }

std::string complainOfKey(std::string_view name, std::vector<std::string> alsoKnown) {
  if (isGroup(name))
    return fmt::format("{} is a group of keys: {}", quote(name), join(keyNames(name)));
  const std::string_view group = groupOf(name);
  std::vector<std::string> known = keyNames();
  known.insert(known.end(), alsoKnown.begin(), alsoKnown.end());
  std::string hint = didYouMean(name, known);
  if (hint.empty())
    hint = isGroup(group) ? "; its group has " + join(keyNames(group))
                          : "; sn-compile --print-arch lists the keys";
  return fmt::format("unknown key {}{}", quote(name), hint);
}

std::vector<std::string> topLevelNames() {
  std::vector<std::string> names(headerKeys.begin(), headerKeys.end());
  for (const ArchKey &key : archKeys())
    if (const std::string_view group = groupOf(key.name); !group.empty())
      names.emplace_back(group);
  return names;
}

[[noreturn]] void failUnknownChip(const std::string &name, const Path &file, const YamlNode *from) {
  std::vector<std::string> names;
  names.reserve(embeddedChips.size());
  for (const EmbeddedChip &chip : embeddedChips)
    names.emplace_back(chip.name);
  const std::string message =
      fmt::format("unknown chip {}: there is no file {}, and the built-in chips are {}{}",
                  quote(name), quote(file.string()), join(names), didYouMean(name, names));
  if (from != nullptr)
    from->fail(message);
  fail("{}", message);
}

/// Applies descriptions and overrides in turn, and remembers where each value came from.
class ArchBuilder {
public:
  explicit ArchBuilder(Arch start = defaultsOfArch()) : arch(std::move(start)) {}

  void load(const std::string &nameOrFile) {
    loadLayer(nameOrFile, "", nullptr, 0);
    checkComplete(nameOrFile);
  }

  void parse(std::string_view text, const std::string &name) {
    applyLayer(YamlNode::parse(text, name), name, 0);
    checkComplete(name);
  }

  void applyFigures(const YamlNode &root) {
    Places places;
    for (const auto &[key, value] : root.entries()) {
      const std::string &name = key.string();
      if (isGroup(name) && value.kind() != YamlNode::Kind::Scalar)
        for (const YamlNode::Entry &inner : value.entries())
          applyFigure(name + "." + inner.key.string(), inner.key, inner.value, places);
      else if (name == "summary")
        value.string();
      else if (std::ranges::count(headerKeys, name) == 0)
        applyFigure(name, key, value, places);
    }
  }

  void checkComplete(const std::string &nameOrFile) const {
    std::vector<std::string> missing;
    for (const ArchKey &key : archKeys())
      if (!key.isOptional && std::ranges::count(settings, key.name, &Setting::key) == 0)
        missing.emplace_back(key.name);
    if (!missing.empty())
      fail("{}:1:1: the description lacks {}; add what is missing, or start from a built-in chip "
           "with 'extends: sn30'",
           nameOrFile, settings.empty() ? "every key" : join(missing));
  }

  /// Returns the key that it set.
  const ArchKey &applyOverride(const std::string &assignment) {
    const auto [name, value] = parseAssignment(assignment, "--arch-set");
    const std::string place = "--arch-set " + quote(assignment);
    const ArchKey *key = findArchKey(name);
    if (key == nullptr)
      fail("{}: {}", place, complainOfKey(name, {}));
    if (!key->parse(value, arch))
      fail("{}: {}", place, key->complain(quote(value)));
    settings.push_back({key->name, place});
    return *key;
  }

  const Arch &current() const { return arch; }

  /// A defect is laid at the latest setting that has a part in it.
  Arch finish() const {
    const std::optional<ArchDefect> defect = findDefect(arch);
    if (!defect)
      return arch;
    std::string place = arch.name;
    for (const Setting &setting : settings)
      if (std::ranges::count(defect->keys, setting.key) > 0)
        place = setting.place;
    fail("{}: {}", place, defect->message);
  }

private:
  struct Setting {
    std::string_view key;
    std::string place;
  };
  /// Where one file has set each key.
  using Places = std::map<std::string_view, std::string>;

  /// `from` is the `extends` that names it, in a file in `folder`.
  void loadLayer(const std::string &name, const Path &folder, const YamlNode *from, int depth) {
    const auto *embedded = std::ranges::find(embeddedChips, name, &EmbeddedChip::name);
    const bool builtIn = embedded != embeddedChips.end();
    const Path file = folder / name;
    if (std::error_code error; !builtIn && !std::filesystem::exists(file, error))
      failUnknownChip(name, file, from);
    applyLayer(builtIn ? embedded->parse() : YamlNode::read(file), file, depth);
  }

  void applyLayer(const YamlNode &root, const Path &file, int depth) {
    if (const YamlNode *version = root.find("format_version"))
      checkFormatVersion(*version, formatVersion);
    if (const YamlNode *base = root.find("extends")) {
      if (depth == maxExtendsDepth)
        base->fail(fmt::format("'extends' forms a cycle, or a chain of more than {} files",
                               maxExtendsDepth));
      loadLayer(base->string(), file.parent_path(), base, depth + 1);
    }
    const YamlNode *given = root.find("name");
    arch.name = given != nullptr ? given->string() : file.stem().string();
    applyFigures(root);
  }

  void applyFigure(const std::string &name, const YamlNode &keyNode, const YamlNode &value,
                   Places &places) {
    const ArchKey *key = findArchKey(name);
    if (key == nullptr)
      keyNode.fail(complainOfKey(name, topLevelNames()));
    if (const auto [first, isNew] = places.emplace(key->name, keyNode.place()); !isNew)
      keyNode.fail(fmt::format("duplicate key {}; it is also at {}", quote(name), first->second));
    if (value.kind() != YamlNode::Kind::Scalar || !key->parse(value.string(), arch))
      value.fail(key->complain(value.describe()));
    settings.push_back({key->name, value.place()});
  }

  Arch arch;
  std::vector<Setting> settings;
};

} // namespace

const Arch &defaultsOfArch() {
  static const Arch defaults = [] {
    ArchBuilder builder{Arch()};
    builder.applyFigures(YamlNode::parse(costsYaml, "costs.yaml"));
    return builder.current();
  }();
  return defaults;
}

Arch loadArch(const std::string &nameOrFile, std::span<const std::string> overrides) {
  ArchBuilder builder;
  builder.load(nameOrFile);
  for (const std::string &assignment : overrides)
    builder.applyOverride(assignment);
  return builder.finish();
}

Arch parseArch(std::string_view text, const std::string &name) {
  ArchBuilder builder;
  builder.parse(text, name);
  return builder.finish();
}

Arch overrideArch(Arch arch, std::span<const std::string> overrides) {
  ArchBuilder builder(std::move(arch));
  for (const std::string &assignment : overrides)
    builder.applyOverride(assignment);
  return builder.finish();
}

Arch overrideTiming(Arch arch, std::span<const std::string> overrides) {
  ArchBuilder builder(std::move(arch));
  for (const std::string &assignment : overrides) {
    const Arch before = builder.current();
    const ArchKey &key = builder.applyOverride(assignment);
    if (key.affects == ArchKey::Placement && builder.current() != before)
      fail("--arch-set {}: {} would change the placement, which was made for {}; give this option "
           "to sn-compile and compile again",
           quote(assignment), key.name, key.print(before));
  }
  return builder.finish();
}

std::vector<BuiltinArch> builtinArchs() {
  std::vector<BuiltinArch> chips;
  chips.reserve(embeddedChips.size());
  for (const EmbeddedChip &chip : embeddedChips)
    chips.push_back({std::string(chip.name), chip.parse()["summary"].string()});
  return chips;
}

std::string printArch(const Arch &arch) {
  // A JSON string is a YAML string too.
  std::string text =
      fmt::format("format_version: {}\nname: {}\n", formatVersion, quoteJson(arch.name));
  std::string_view openGroup;
  for (const ArchKey &key : archKeys()) {
    const std::string_view group = groupOf(key.name);
    if (group != std::exchange(openGroup, group))
      text += fmt::format("{}:\n", group);
    text += group.empty()
                ? fmt::format("{}: {}\n", key.name, key.print(arch))
                : fmt::format("  {}: {}\n", key.name.substr(group.size() + 1), key.print(arch));
  }
  return text;
}

} // namespace sn
