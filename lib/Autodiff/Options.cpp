#include "sn/Autodiff/Options.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Program/Training.h"

#include <algorithm>

namespace sn {
namespace {

constexpr int64_t configVersion = 1;

void allowKeys(const JsonView &object, const std::vector<std::string> &known) {
  for (const auto &[key, value] : object.members())
    if (std::ranges::find(known, key) == known.end())
      value.fail(fmt::format("the key is unknown; the keys here are {}", join(known)));
}

double readHyperparameter(std::string_view key, const JsonView &json) {
  const double value = json.number();
  if (const std::optional<std::string_view> range = findRangeViolation(key, value))
    json.fail(fmt::format("it must be {}, not {}", *range, value));
  return value;
}

OptimizerOptions readOptimizer(const JsonView &json) {
  const std::optional<OptimizerKind> kind = parseOptimizerKind(json["kind"].string());
  if (!kind)
    json["kind"].fail(fmt::format("expected one of {}", join(optimizerNames)));
  std::vector<std::string> known = {"kind",          "parameters",  "hyperparameters", "prefix",
                                    "max_grad_norm", "fp32_params", "maximize"};
  if (*kind == OptimizerKind::Sgd)
    known.insert(known.end(), {"nesterov", "dampening"});
  else
    known.emplace_back("amsgrad");
  allowKeys(json, known);
  OptimizerOptions optimizer{.kind = *kind};
  if (const std::optional<JsonView> parameters = json.find("parameters"))
    optimizer.parameters = parameters->strings();
  if (const std::optional<JsonView> given = json.find("hyperparameters")) {
    std::vector<std::string> keys;
    for (const auto &[key, value] : defaultHyperparameters(*kind))
      keys.push_back(key);
    allowKeys(*given, keys);
    for (const auto &[key, value] : given->members())
      optimizer.hyperparameters[std::string(key)] = readHyperparameter(key, value);
  }
  if (const std::optional<JsonView> prefix = json.find("prefix"))
    optimizer.prefix = prefix->string();
  if (const std::optional<JsonView> limit = json.find("max_grad_norm"))
    optimizer.maxGradNorm = readHyperparameter("max_grad_norm", *limit);
  for (const auto &[key, option] : {std::pair{"fp32_params", &optimizer.fp32Params},
                                    {"maximize", &optimizer.maximize},
                                    {"amsgrad", &optimizer.amsgrad},
                                    {"nesterov", &optimizer.nesterov}})
    if (const std::optional<JsonView> given = json.find(key))
      *option = given->boolean();
  if (const std::optional<JsonView> dampening = json.find("dampening")) {
    optimizer.dampening = readHyperparameter("dampening", *dampening);
    if (optimizer.nesterov && optimizer.dampening != 0)
      dampening->fail("Nesterov's momentum takes no dampening; leave one of the two out");
  }
  return optimizer;
}

} // namespace

std::optional<OptimizerKind> parseOptimizerKind(std::string_view name) {
  return enumNamed<OptimizerKind>(name, optimizerNames);
}

std::map<std::string, double> defaultHyperparameters(OptimizerKind kind) {
  if (kind == OptimizerKind::Sgd)
    return {{"lr", 1e-3}, {"momentum", 0}, {"weight_decay", 0}};
  return {{"lr", 1e-3},
          {"beta1", 0.9},
          {"beta2", 0.999},
          {"eps", 1e-8},
          {"weight_decay", kind == OptimizerKind::Adam ? 0 : 1e-2}};
}

TrainingOptions readTrainingConfig(const std::string &path) {
  const JsonDocument document = JsonDocument::read(path);
  const JsonView root = document.root();
  checkFormatVersion(root["version"], configVersion);
  allowKeys(root, {"version", "seeded_outputs", "input_gradients", "keep_gradients", "optimizers"});
  TrainingOptions options{.seededOutputs = {0}};
  if (const std::optional<JsonView> outputs = root.find("seeded_outputs")) {
    options.seededOutputs = outputs->integers();
    if (options.seededOutputs.empty())
      outputs->fail("at least one output must be seeded");
  }
  if (const std::optional<JsonView> inputs = root.find("input_gradients"))
    options.inputGradients = inputs->strings();
  if (const std::optional<JsonView> keep = root.find("keep_gradients"))
    options.keepGradients = keep->boolean();
  if (const std::optional<JsonView> optimizers = root.find("optimizers"))
    for (const JsonView &optimizer : optimizers->elements())
      options.optimizers.push_back(readOptimizer(optimizer));
  return options;
}

} // namespace sn
