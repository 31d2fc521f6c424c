#include "tools/sn-compile/TrainingFlags.h"

#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"

namespace sn {

void TrainingFlags::declare(CommandLine &line) {
  parsed = &line;
  line.group("Training");
  line.choice("--optimizer", optimizerNames, optimizer, "Compile a training step");
  line.option("--loss-output", "I", lossOutput, "Which output is the loss");
  line.option("--max-grad-norm", "X", maxGradNorm, "Clip the gradients to this norm");
  line.flag("--fp32-params", fp32Params, "Update narrow weights as FP32 copies would be");
  line.choice("--weight-grad-reduce", {"fp32", "bf16sr"}, gradientType,
              "How weight gradients reach the optimizer");
  line.option("--training-config", "FILE.json", configFile,
              "Several optimizers or losses, or gradients alone");
  line.choice(
      "--recompute", recomputeNames, recompute,
      "Which layers the backward pass computes again; auto takes as many as make the step fit");
  line.flag("--inference", inference, "Forward only, whatever the flags above say");
}

TrainingOptions TrainingFlags::optionsOfFlags() const {
  OptimizerOptions chosen{.kind = parseOptimizerKind(optimizer).value_or(OptimizerKind::Sgd),
                          .fp32Params = fp32Params};
  if (parsed->given("--max-grad-norm")) {
    chosen.maxGradNorm = parseReal(maxGradNorm);
    if (const auto range = findRangeViolation("max_grad_norm", chosen.maxGradNorm.value_or(-1)))
      throw UsageError(
          fmt::format("--max-grad-norm takes a number {}, not {}", *range, quote(maxGradNorm)));
  }
  TrainingOptions options{.optimizers = {chosen}};
  if (parsed->given("--loss-output"))
    options.seededOutputs = {lossOutput};
  return options;
}

Recompute TrainingFlags::recomputation() const {
  return inference ? Recompute::Auto : *enumNamed<Recompute>(recompute, recomputeNames);
}

std::optional<TrainingOptions> TrainingFlags::interpret() const {
  if (inference)
    return std::nullopt;
  const bool hasConfig = parsed->given("--training-config");
  for (const char *flag : {"--optimizer", "--loss-output", "--max-grad-norm", "--fp32-params"}) {
    if (parsed->given(flag) && hasConfig)
      throw UsageError(fmt::format("{} cannot be combined with --training-config", flag));
    if (parsed->given(flag) && optimizer.empty())
      throw UsageError(fmt::format("{} needs --optimizer", flag));
  }
  if (!hasConfig && optimizer.empty()) {
    if (parsed->given("--weight-grad-reduce"))
      warn("--weight-grad-reduce has no effect without --optimizer or --training-config");
    return std::nullopt;
  }
  TrainingOptions options = hasConfig ? readTrainingConfig(configFile) : optionsOfFlags();
  options.narrowGradients = gradientType == "bf16sr";
  return options;
}

} // namespace sn
