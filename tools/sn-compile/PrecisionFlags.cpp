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
              "P is " + join(precisionNames) + ", or a type of weights; repeatable");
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
  const std::vector<std::string> ofBytes(formatNames.begin(), formatNames.begin() + 2);
  line.choice("--weight-type", formatNames, weightType,
              "Store the weights of contractions as codes");
  line.option("--group-size", "N", groupSize,
              "Weights that share a scale; by default a whole sum, or 128 for int4");
  line.choice("--activation-type", ofBytes, activationType, "Round what weights multiply to codes");
  line.choice("--cache-type", ofBytes, cacheType, "Store caches of keys and values as codes");
  line.flag("--enable-stoc-rounding", direct.stochasticResults, "Round to BF16 stochastically");
  line.choice("--tiling-accum", {"fp32", "bf16sr"}, accumulation,
              "The running totals of long contractions");
  line.option("--error-budget", "E", budget, "For auto: the outputs' relative L2 error");
  line.option("--calibration-inputs", "FILE", direct.calibrationInputs,
              "Inputs to measure errors and scales on; repeatable");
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
  if (!weightType.empty())
    policy.weightType = parseWeightType(weightType);
  if (!activationType.empty())
    policy.activationType = parseActivationType(activationType);
  if (!cacheType.empty())
    policy.cacheType = parseActivationType(cacheType);
  if (!groupSize.empty()) {
    policy.groupSize = parseInteger(groupSize).value_or(0);
    if (policy.groupSize < 1)
      throw UsageError("--group-size takes a number of weights such as 128, not " +
                       quote(groupSize));
  }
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
  const Policy &policy = options.policy;
  if (options.numericsReport && options.calibrationInputs.empty())
    throw UsageError("--numerics-report needs --calibration-inputs");
  if (!options.calibrationInputs.empty() && !searches && !options.numericsReport &&
      !policy.activationType && !policy.cacheType)
    throw UsageError("--calibration-inputs needs --graphamp-preset auto, --numerics-report, "
                     "--activation-type or --cache-type");
  const auto namesType = [](const Override &rule) {
    return std::holds_alternative<DType>(rule.precision);
  };
  if (policy.groupSize != 0 && !searches && !policy.weightType &&
      std::ranges::none_of(policy.overrides, namesType))
    throw UsageError("--group-size needs --weight-type");
  if (policy.weightType == DType::F4E2M1 && policy.groupSize != 0 && policy.groupSize != 32)
    throw UsageError("the groups of mxfp4 have 32 weights; leave --group-size out");
  if (searches) {
    options.errorBudget = parseReal(budget);
    if (!options.errorBudget || *options.errorBudget < 0)
      throw UsageError("--error-budget takes a relative error such as 0.01, not " + quote(budget));
  }
  return options;
}

} // namespace sn
