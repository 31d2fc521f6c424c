#include "sn/Precision/Policy.h"

#include "lib/Precision/Patterns.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <array>
#include <set>

namespace sn::precision {
namespace {

using enum Precision;

// clang-format off
constexpr std::array<std::array<Precision, 5>, 10> presetTable = {{
    //               mp0    mp1    mp2         mp3         mp4
    /* gemm      */ {Model, Mixed, Bf16Result, Bf16Result, Bf16},
    /* attention */ {Model, Mixed, Bf16Result, Bf16Result, Bf16},
    /* pointwise */ {Model, Model, Bf16Result, Bf16Result, Bf16},
    /* residual  */ {Model, Model, Model,      Bf16Result, Bf16},
    /* norm      */ {Model, Model, Model,      Model,      Bf16},
    /* softmax   */ {Model, Model, Model,      Model,      Bf16},
    /* loss      */ {Model, Model, Model,      Model,      Bf16},
    /* reduction */ {Model, Model, Model,      Model,      Bf16},
    /* embedding */ {Model, Model, Model,      Model,      Bf16},
    /* movement  */ {Model, Model, Model,      Model,      Model},
}};
// clang-format on

constexpr std::string_view logits = "logits";

Precision presetPrecision(Preset preset, const OperatorFacts &facts) {
  if (preset == Preset::Legacy)
    preset = facts.followsConversion ? Preset::Mp0 : Preset::Mp4;
  return presetTable[static_cast<size_t>(facts.kind)][static_cast<size_t>(preset)];
}

size_t positionOf(std::string_view name, const std::vector<std::string> &names,
                  std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("there is no {} {}; choose one of {}", what, quote(name), join(names));
  return found - names.begin();
}

/// `a.b.c` gives `a`, `a.b` and `a.b.c`.
std::vector<std::string_view> modulesAround(std::string_view path) {
  std::vector<std::string_view> paths;
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1))
    paths.push_back(path.substr(0, dot));
  paths.push_back(path);
  return paths;
}

/// The module whose path has the most pairs of neighbouring letters in common with the pattern.
/// Unlike a count of edits, that still works when a wildcard stands for much of the path.
std::string nearestModule(std::string_view pattern, const std::vector<std::string> &paths) {
  if (const std::optional<std::string> misspelt = nearestName(pattern, paths))
    return *misspelt;
  auto likeness = [&](const std::string &path) {
    int64_t shared = 0;
    for (size_t at = 0; at + 1 < pattern.size(); ++at)
      shared += path.find(pattern.substr(at, 2)) != std::string::npos ? 1 : 0;
    return std::pair(shared, -std::ssize(path));
  };
  return *std::ranges::max_element(paths, {}, likeness);
}

[[noreturn]] void failUnmatched(const Override &rule, std::span<const OperatorFacts> operators) {
  const Override moduleTest{.module = rule.module};
  std::set<std::string> modules;
  std::set<std::string> names;
  for (const OperatorFacts &facts : operators) {
    if (!facts.module.empty())
      for (const std::string_view path : modulesAround(facts.module))
        modules.emplace(path);
    if (moduleTest.matches(facts))
      names.insert({facts.type, nameOf(facts.kind)});
  }
  const std::vector<std::string> known(names.begin(), names.end());
  std::string why = "none passes all its tests; was it written for another model?";
  if (known.empty() && modules.empty())
    why = "the model has no submodules";
  else if (known.empty())
    why = fmt::format("there is no module {}; the nearest is {}", quote(rule.module),
                      quote(nearestModule(rule.module, {modules.begin(), modules.end()})));
  else if (!rule.op.empty() && !names.contains(rule.op))
    why =
        fmt::format("{} has no {}, only {}", rule.module.empty() ? "the model" : quote(rule.module),
                    quote(rule.op), join(known));
  fail("{}: the override matches no operator: {}", rule.place, why);
}

} // namespace

bool matchesPattern(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return pattern == text;
  if (!text.starts_with(pattern.substr(0, star)))
    return false;
  // Each piece between two stars takes its earliest place, which leaves the most for the others.
  for (size_t at = star;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos)
      return text.substr(at).ends_with(pattern);
    at = text.find(pattern.substr(0, star), at);
    if (at == std::string_view::npos)
      return false;
    at += star;
  }
}

std::optional<SourceRange> parseSourceRange(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos)
    return std::nullopt;
  const std::string_view lines = text.substr(colon + 1);
  const size_t dash = lines.find('-');
  const std::optional<int64_t> first = parseInteger(lines.substr(0, dash));
  const std::optional<int64_t> last =
      dash == std::string_view::npos ? first : parseInteger(lines.substr(dash + 1));
  if (!first || !last)
    return std::nullopt;
  return SourceRange{text.substr(0, colon), *first, *last};
}

std::string OperatorFacts::source() const {
  return file.empty() ? "" : fmt::format("{}:{}", file, line);
}

bool Override::matches(const OperatorFacts &facts) const {
  if (index && *index != facts.index)
    return false;
  if (!op.empty() && op != facts.type && op != nameOf(facts.kind) &&
      !(op == logits && facts.givesLogits))
    return false;
  if (const std::optional<SourceRange> range = parseSourceRange(source))
    if (range->file != facts.file || facts.line < range->firstLine || facts.line > range->lastLine)
      return false;
  return module.empty() || std::ranges::any_of(modulesAround(facts.module), [&](auto path) {
           return matchesPattern(module, path);
         });
}

const std::string &formatNameOf(DType codes) {
  return formatNames[std::ranges::find(formatTypes, codes) - formatTypes.begin()];
}

std::string nameOf(const Choice &choice) {
  return nameOf(choice.precision) +
         (choice.weightType ? ", " + formatNameOf(*choice.weightType) : "");
}

DType parseWeightType(std::string_view name) {
  return formatTypes[positionOf(name, formatNames, "type of weights")];
}

DType parseActivationType(std::string_view name) {
  return formatTypes[positionOf(name, {formatNames[0], formatNames[1]},
                                "type of activations or caches")];
}

std::variant<Precision, DType> parsePrecisionOrType(std::string_view name) {
  std::vector<std::string> names = precisionNames;
  names.insert(names.end(), formatNames.begin(), formatNames.end());
  const size_t position = positionOf(name, names, "precision");
  if (position < precisionNames.size())
    return static_cast<Precision>(position);
  return formatTypes[position - precisionNames.size()];
}

Preset parsePreset(std::string_view name) {
  return static_cast<Preset>(positionOf(name, presetNames, "preset"));
}

std::vector<Choice> resolve(const Policy &policy, std::span<const OperatorFacts> operators) {
  const auto typeFor = [](const OperatorFacts &facts, std::optional<DType> type, bool singlesOut) {
    return facts.kind == Kind::Gemm && (singlesOut || facts.narrowest >= Mixed) ? type
                                                                                : std::nullopt;
  };
  std::vector<Choice> chosen;
  chosen.reserve(operators.size());
  for (const OperatorFacts &facts : operators)
    chosen.push_back({std::min(presetPrecision(policy.preset, facts), facts.narrowest),
                      typeFor(facts, policy.weightType, false)});
  for (const Override &rule : policy.overrides) {
    bool matched = false;
    for (size_t position = 0; position < operators.size(); ++position) {
      const OperatorFacts &facts = operators[position];
      if (!rule.matches(facts))
        continue;
      matched = true;
      const bool singlesOut = rule.index || !rule.source.empty() ||
                              (rule.op == facts.type && rule.op != nameOf(facts.kind));
      if (const auto *type = std::get_if<DType>(&rule.precision))
        chosen[position].weightType = typeFor(facts, *type, singlesOut);
      else if (const Precision wanted = std::get<Precision>(rule.precision);
               facts.kind != Kind::Movement)
        chosen[position] = {singlesOut ? wanted : std::min(wanted, facts.narrowest)};
    }
    if (!matched && !rule.place.empty())
      failUnmatched(rule, operators);
  }
  return chosen;
}

Override parseOverride(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0)
    fail("the override {} must read MODULE=PRECISION, :OP=PRECISION or MODULE:OP=PRECISION",
         quote(text));
  const std::string_view selector = text.substr(0, equals);
  const size_t colon = selector.rfind(':');
  return {.module = std::string(selector.substr(0, colon)),
          .op = colon == std::string_view::npos ? "" : std::string(selector.substr(colon + 1)),
          .precision = parsePrecisionOrType(text.substr(equals + 1)),
          .place = quote(text)};
}

void pin(Policy &policy, const OperatorFacts &facts, const Choice &choice) {
  Override rule{.module = facts.module,
                .op = facts.type,
                .index = facts.index,
                .precision = choice.precision};
  policy.overrides.push_back(rule);
  if (choice.weightType) {
    rule.precision = *choice.weightType;
    policy.overrides.push_back(rule);
  }
}

Override mixedOverride(std::string_view kind) {
  return {.op = kindNames[positionOf(kind, kindNames, "kind of operator")], .precision = Mixed};
}

std::span<const VendorSwitch> vendorSwitches() {
  static const std::array<VendorSwitch, 4> switches = {{
      {"fp32_ln", "Norms give FP32", {{.op = nameOf(Kind::Norm), .precision = Fp32}}},
      {"fp32_logits",
       "The last contractions' results are not rounded to BF16",
       {{.op = std::string(logits), .precision = Mixed}}},
      {"fp32_skip_add",
       "Residual sums give FP32",
       {{.op = nameOf(Kind::Residual), .precision = Fp32}}},
      {"mixedp_attn",
       "Attention multiplies in BF16, and softmax gives FP32",
       {{.op = nameOf(Kind::Attention), .precision = Mixed},
        {.op = nameOf(Kind::Softmax), .precision = Fp32}}},
  }};
  return switches;
}

} // namespace sn::precision
