#include "runtime/Tune/Config.h"

#include "runtime/Arch/ArchKeys.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/ModelFiles.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Base/Yaml.h"
#include "runtime/Tune/Flags.h"

#include <algorithm>

namespace sn {
namespace {

constexpr int64_t formatVersion = 1;
constexpr std::string_view vendorFolder = "/opt/sambaflow/";

bool isThere(const Path &path) {
  std::error_code ignored;
  return exists(path, ignored);
}

Path useSample(const Path &sample, std::string_view asked) {
  fmt::print(stderr, "note: using the bundled {} for {}\n", sample.string(), quote(asked));
  return sample;
}

/// The word itself, unless it names a missing file of the vendor's that has a bundled twin.
std::string redirectToSample(const std::string &word, const Path &examples) {
  const size_t start = word.starts_with('-') ? word.find('=') + 1 : 0;
  const std::string path = word.substr(start);
  if (!path.starts_with(vendorFolder) || isThere(path))
    return word;
  // The vendor's apps keep their files in a package that repeats the name of their folder.
  Path sample = examples;
  for (const Path &part : Path(path.substr(vendorFolder.size())))
    if (part != sample.filename() || isThere(sample / part))
      sample /= part;
  return isThere(sample) ? word.substr(0, start) + useSample(sample, path).string() : word;
}

Path findConfig(const std::string &name, const Path &examples) {
  Path path = redirectToSample(name, examples);
  if (!isThere(path) && !path.has_parent_path())
    for (const char *suffix : {"", ".yaml"})
      if (const Path sample = examples / "sambatune/configs" / (name + suffix); isThere(sample))
        return useSample(sample, name);
  return path;
}

Environment readEnvironment(const YamlNode &node) {
  Environment environment;
  for (const auto &[key, value] : node.entries()) {
    if (key.string().empty() || key.string().find('=') != std::string::npos)
      key.fail("the name of a variable cannot be empty or hold '='");
    const std::string &name = key.string();
    environment[name] = value.kind() == YamlNode::Kind::Null ? "" : value.string();
    // The vendor's samples have `NAME: NAME` where the user is to fill in a value.
    if (const char *outer = std::getenv(name.c_str()); outer && environment[name] == name)
      environment[name] = outer;
  }
  return environment;
}

/// Reads the values in which variables and the paths of samples may stand.
class ValueReader {
public:
  ValueReader(const TuningConfig &config, const Path &examples)
      : config(config), examples(examples) {}

  /// As a shell splits them, but the value of a variable is never split. `wordexp` cannot do that:
  /// with an empty IFS it joins all the words after a `*`, and it refuses `;` and `{`.
  Words words(const YamlNode *node) const {
    if (!node || node->kind() == YamlNode::Kind::Null)
      return {};
    Words words;
    std::string_view rest = node->string();
    while (!rest.empty()) {
      if (rest.starts_with("\\\n"))
        rest.remove_prefix(2);
      else if (isSpace(rest.front()))
        rest.remove_prefix(1);
      else
        words.push_back(redirectToSample(takeWord(rest, *node), examples));
    }
    return withoutPlaceholders(words);
  }

  /// Looks in the current folder, and then beside the configuration.
  Path file(const YamlNode &node) const {
    std::string_view rest = node.string();
    std::string name = takeHome(rest);
    while (!rest.empty())
      name += takeExpanded(rest, node);
    name = redirectToSample(name, examples);
    std::error_code ignored;
    for (const Path &path : {Path(name), config.file.parent_path() / name})
      if (is_regular_file(path, ignored))
        return absolute(path);
    node.fail(
        fmt::format("there is no file {}, in the current folder or beside this one", quote(name)));
  }

private:
  /// Leaves out each flag whose value is a variable that still has its own name for a value.
  Words withoutPlaceholders(const Words &words) const {
    Words kept;
    for (const std::string &word : words) {
      const bool isJoined = word.starts_with('-');
      const std::string value = word.substr(isJoined ? word.find('=') + 1 : 0);
      const auto variable = config.environment.find(value);
      const bool hasFlag = isJoined || (!kept.empty() && kept.back().starts_with('-'));
      kept.push_back(word);
      if (!hasFlag || variable == config.environment.end() || variable->second != value ||
          isThere(value))
        continue;
      const size_t start = kept.size() - (isJoined ? 1 : 2);
      fmt::print(stderr, "note: leaving out {}, since {} under 'env' is only a placeholder\n",
                 quote(kept[start]), quote(value));
      kept.resize(start);
    }
    return kept;
  }

  static bool isSpace(unsigned char each) { return std::isspace(each) != 0; }
  static bool isInName(unsigned char each) { return std::isalnum(each) || each == '_'; }
  static char take(std::string_view &rest) {
    const char first = rest.front();
    rest.remove_prefix(1);
    return first;
  }

  /// The home folder, for the `~` of a leading `~/`.
  static std::string takeHome(std::string_view &rest) {
    const char *home = std::getenv("HOME");
    if (!home || !rest.starts_with("~/"))
      return "";
    take(rest);
    return home;
  }

  /// One character, or the value of the variable that starts there.
  std::string takeExpanded(std::string_view &rest, const YamlNode &node) const {
    const char first = take(rest);
    if (first != '$' || rest.empty() || !(rest.front() == '{' || isInName(rest.front())))
      return {first};
    const bool braced = rest.front() == '{';
    rest.remove_prefix(braced ? 1 : 0);
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, isInName));
    rest.remove_prefix(name.size());
    if (braced && (rest.empty() || take(rest) != '}'))
      node.fail("expected a name and '}' after '${'");
    if (auto found = config.environment.find(name); found != config.environment.end())
      return found->second;
    if (const char *value = std::getenv(name.c_str()))
      return value;
    node.fail(fmt::format("the variable {} is not set; give it a value under 'env'", quote(name)));
  }

  std::string takeWord(std::string_view &rest, const YamlNode &node) const {
    std::string word = takeHome(rest);
    char openQuote = 0;
    while (!rest.empty() && (openQuote != 0 || !isSpace(rest.front()))) {
      const char next = rest.front();
      if (openQuote != 0 ? next == openQuote : next == '\'' || next == '"') {
        openQuote = openQuote != 0 ? '\0' : next;
        take(rest);
      } else if (openQuote == '\'') {
        word += take(rest);
      } else if (next == '\\' && rest.size() > 1 &&
                 (openQuote == 0 || rest.find_first_of("\"\\$`\n", 1) == 1)) {
        take(rest);
        if (const char escaped = take(rest); escaped != '\n')
          word += escaped;
      } else {
        word += takeExpanded(rest, node);
      }
    }
    if (openQuote != 0)
      node.fail(fmt::format("the quote {} is never closed", openQuote));
    return word;
  }

  const TuningConfig &config;
  const Path &examples;
};

Words flagsFor(const std::string &name, const YamlNode &value, const ValueReader &reader) {
  if (name.find('.') != std::string::npos || findArchKey(name))
    return {"--arch-set", name + "=" + value.string()};
  // As with any compiler, the level is part of the flag's word.
  if (name == "o" || name == "-o")
    return {"-o" + value.string()};
  const Words flag{name.starts_with('-') ? name : (name.size() == 1 ? "-" : "--") + name};
  if (const std::optional<bool> isOn = parseBoolean(value.string()))
    return *isOn ? flag : Words{};
  return flag + reader.words(&value);
}

bool setsChipKey(const Words &arguments, const std::string &key) {
  return std::ranges::any_of(
      splitOffOptions(arguments, {"arch-set"}).chosen, [&](const std::string &word) {
        return word.starts_with(key + "=") || word.starts_with("--arch-set=" + key + "=");
      });
}

std::vector<SweepParameter> readSweep(const YamlNode &root, const ValueReader &reader,
                                      const Words &runArguments) {
  std::vector<SweepParameter> sweep;
  size_t points = 1;
  for (const auto &[kind, parameters] : root.entries()) {
    if (!kind.string().ends_with("-sweep-parameters"))
      continue;
    for (const auto &[key, values] : parameters.entries()) {
      SweepParameter parameter{key.string()};
      if (std::ranges::count(sweep, parameter.name, &SweepParameter::name) > 0)
        key.fail(fmt::format("{} is swept twice", quote(parameter.name)));
      if (setsChipKey(runArguments, parameter.name))
        key.fail("'run-args' sets this key for every point; remove it there");
      for (const YamlNode &value : values.elements())
        parameter.values.push_back({value.string(), flagsFor(parameter.name, value, reader)});
      points *= parameter.values.size();
      if (points == 0)
        key.fail("expected a list of at least one value");
      if (points > maxSweepPoints)
        key.fail(fmt::format("the sweep has more than {} points; list fewer", maxSweepPoints));
      sweep.push_back(std::move(parameter));
    }
  }
  return sweep;
}

} // namespace

bool TuningConfig::isModel() const { return isModelFile(app); }

TuningConfig readTuningConfig(const std::string &name, const Path &examples) {
  TuningConfig config{.file = findConfig(name, examples)};
  if (isModelFile(config.file) || config.file.extension() == ".py")
    fail("{} is not a configuration; name a YAML file with the line 'app: {}'", quote(name),
         printable(name));
  config.text = readTextFile(config.file, maxYamlBytes);
  const YamlNode root = YamlNode::parse(config.text, config.file.string());
  if (const YamlNode *found = root.find("format_version"))
    checkFormatVersion(*found, formatVersion);
  root.checkKeys(Words{"format_version", "app", "run-app", "model-args", "compile-args", "run-args",
                       "env", "timing-only", "samba-sweep-parameters", "model-sweep-parameters",
                       "compiler-sweep-parameters", "parameter-sweep-batch"});
  if (const YamlNode *batch = root.find("parameter-sweep-batch"))
    fmt::print(stderr, "note: {}: 'parameter-sweep-batch' has no effect\n", batch->place());
  if (const YamlNode *environment = root.find("env"))
    config.environment = readEnvironment(*environment);
  if (const YamlNode *timingOnly = root.find("timing-only"))
    config.timingOnly = timingOnly->boolean();

  const ValueReader reader(config, examples);
  config.runApp = config.app = reader.file(root["app"]);
  if (!config.isModel() && config.app.has_extension() && config.app.extension() != ".py")
    root["app"].fail(fmt::format("expected a .py script, or a .pt2, .onnx or .mlir model, found {}",
                                 quote(config.app.filename().string())));
  if (const YamlNode *runApp = root.find("run-app")) {
    if (config.isModel())
      runApp->fail("a model is run by sn-run; remove 'run-app'");
    config.runApp = reader.file(*runApp);
  }
  config.modelArguments = reader.words(root.find("model-args"));
  config.compileArguments = reader.words(root.find("compile-args"));
  if (!config.compileArguments.empty() && config.compileArguments.front() == "compile")
    config.compileArguments.erase(config.compileArguments.begin());
  config.runArguments = reader.words(root.find("run-args"));
  config.sweep = readSweep(root, reader, config.runArguments);
  return config;
}

} // namespace sn
