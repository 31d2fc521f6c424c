#include "tools/sn-compile/FusionFlags.h"

#include "runtime/Base/Json.h"
#include "runtime/Base/Text.h"

#include <CLI/App.hpp>

namespace sn {
namespace {

/// The file's keys switch stages of the vendor's compiler, which this one does not have.
void reportCompilerConfigs(const std::string &file) {
  const JsonDocument document = JsonDocument::read(file);
  std::vector<std::string> keys;
  for (const auto &member : document.root().members())
    keys.push_back(quote(member.first));
  if (!keys.empty())
    warn(fmt::format("{}: these keys steer the vendor's compiler and have no effect here: {}", file,
                     join(keys)));
}

} // namespace

void FusionFlags::declare(CommandLine &line, RuleOptions &rules) {
  commandLine = &line;
  line.group("Fusion");
  line.flag("--o0", levelIsGiven, "Also -o0: one section per operator");
  line.flag("--o1", levelIsGiven, "Also -o1: fuse by rules, the built-in ones by default");
  line.flag("--o3", levelIsGiven,
            "Also -o3: search the whole graph; the default. The last -o counts");
  line.option("--optimization-rules", "FILE", rules.files, "A rule file; repeatable; implies -o1");
  line.flag("--use-o1-default-rules", rules.addBuiltin, "Add the built-in rules; implies -o1");
  line.option("--emit-rules", "FILE", rules.emit, "Write the sections found as a rule file");
  line.flag("--enable-conv-tiling", tileConvolutions,
            "Fuse chains of convolutions and pools on overlapping tiles");
  line.option("--compiler-configs-file", "FILE", configsFile,
              "The vendor's JSON; lists the keys without effect");
}

FusionLevel FusionFlags::chooseLevel() const {
  std::string level;
  bool hasRules = false;
  bool rulesCameLast = false;
  for (const CLI::Option *option : commandLine->app().parse_order()) {
    const std::string name = option->get_single_name();
    if (name == "o0" || name == "o1" || name == "o3") {
      if (!level.empty() && level != name)
        warn(fmt::format("-{} is not used, since -{} follows it", level, name));
      level = name;
      rulesCameLast = false;
    } else if (name == "optimization-rules" || name == "use-o1-default-rules") {
      hasRules = rulesCameLast = true;
    }
  }
  if (level == "o1" || (level.empty() && hasRules))
    return FusionLevel::Rules;
  if (rulesCameLast)
    throw UsageError(fmt::format("-{} cannot be followed by rules, which imply -o1", level));
  if (hasRules)
    warn(fmt::format("the fusion rules have no effect, since -{} follows them", level));
  return level == "o0" ? FusionLevel::PerOperator : FusionLevel::WholeGraph;
}

void FusionFlags::interpret(CompileOptions &options) const {
  options.fusion = chooseLevel();
  const bool perOperator = options.fusion == FusionLevel::PerOperator;
  options.tileConvolutions = tileConvolutions && !perOperator;
  if (tileConvolutions && perOperator)
    warn("--enable-conv-tiling has no effect at -o0, which fuses no operators");
  if (!options.rules.emit.empty() && options.stopAfter.value_or(Phase::Tile) < Phase::Flow)
    throw UsageError("--emit-rules needs sections, so --compile-to must be 'flow' or later");
  if (!configsFile.empty())
    reportCompilerConfigs(configsFile);
}

} // namespace sn
