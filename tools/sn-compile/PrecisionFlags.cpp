#include "tools/sn-compile/PrecisionFlags.h"

#include "runtime/Base/Text.h"

#include <algorithm>
#include <sstream>

namespace sn {
namespace {

using namespace precision;

constexpr std::string_view searchPreset = "auto";

} // namespace

void PrecisionFlags::declare(CommandLine &line) {
  line.group("Precision");
  line.option("--graphamp-preset", "PRESET", preset, "mp0 (the default) to mp4, legacy or auto");
  line.option("--precision-override", "MODULE:OP=P", overrides,
              "P is " + join(precisionNames) + "; repeatable");
  line.option("--precision-file", "FILE.yaml", file, "A preset and overrides, as auto writes them");
  line.flag("--allow-unused-overrides", allowsUnused,
            "An override may match nothing, as in one of a model's several graphs");
  line.option("--enable-mixed-precision-ops", "KIND,...", mixedKinds,
              "These multiply in BF16, and keep their results' type");
  for (const VendorSwitch &each : vendorSwitches()) {
    std::string flag = "--" + each.name;
    std::ranges::replace(flag, '_', '-');
    line.flag(flag, switches.emplace_back(), each.help);
  }
  line.flag("--enable-stoc-rounding", direct.stochasticResults, "Round to BF16 stochastically");
  line.choice("--tiling-accum", {"fp32", "bf16sr"}, accumulation,
              "The running totals of long contractions");
  line.option("--error-budget", "E", budget, "For auto: the outputs' relative L2 error");
  line.option("--calibration-inputs", "FILE", direct.calibrationInputs,
              "Inputs to measure errors on; repeatable");
  line.option("--validation-inputs", "FILE", direct.validationInputs,
              "Inputs to test auto's result on; repeatable");
  line.flag("--numerics-report", direct.numericsReport, "Rank operators by the error they add");
}

Policy PrecisionFlags::readPolicy() const {
  Policy policy;
  for (const std::string &list : mixedKinds) {
    std::istringstream kinds(list);
    for (std::string kind; std::getline(kinds, kind, ',');)
      policy.overrides.push_back(mixedOverride(kind));
  }
  for (size_t index = 0; index < switches.size(); ++index)
    if (switches[index])
      std::ranges::copy(vendorSwitches()[index].overrides, std::back_inserter(policy.overrides));
  if (!file.empty())
    readPolicyFile(file, policy);
  std::ranges::transform(overrides, std::back_inserter(policy.overrides), parseOverride);
  if (allowsUnused)
    for (Override &each : policy.overrides)
      each.place.clear();
  if (preset.empty() || preset == searchPreset)
    return policy;
  try {
    policy.preset = parsePreset(preset);
  } catch (const Error &error) {
    fail("{}, {}", error.what(), searchPreset);
  }
  return policy;
}

PrecisionOptions PrecisionFlags::interpret() const {
  PrecisionOptions options = direct;
  options.policy = readPolicy();
  options.stochasticAccumulators = accumulation == "bf16sr";
  const bool searches = preset == searchPreset;
  if (searches && (budget.empty() || options.calibrationInputs.empty()))
    throw UsageError("--graphamp-preset auto needs --error-budget and --calibration-inputs");
  if (!searches && (!budget.empty() || !options.validationInputs.empty()))
    throw UsageError("--error-budget and --validation-inputs need --graphamp-preset auto");
  if (!searches && options.numericsReport == options.calibrationInputs.empty())
    throw UsageError(
        options.numericsReport
            ? "--numerics-report needs --calibration-inputs"
            : "--calibration-inputs needs --graphamp-preset auto or --numerics-report");
  if (searches) {
    options.errorBudget = parseReal(budget);
    if (!options.errorBudget || *options.errorBudget < 0)
      throw UsageError("--error-budget takes a relative error such as 0.01, not " + quote(budget));
  }
  return options;
}

} // namespace sn
