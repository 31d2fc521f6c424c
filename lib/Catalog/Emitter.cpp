#include "lib/Catalog/Compute.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"

#include <algorithm>
#include <filesystem>

namespace sn::catalog {
namespace {

size_t indexOfParameter(const Operator &op, const std::string &name) {
  const auto found = std::ranges::find(op.parameters, name, &Operator::Parameter::name);
  if (found == op.parameters.end())
    fail("its argument {} is not supported", quote(name));
  return found - op.parameters.begin();
}

std::vector<Argument> bindArguments(const Operator &op, const std::vector<NamedArgument> &given) {
  std::vector<const Argument *> chosen(op.parameters.size());
  for (const NamedArgument &argument : given)
    chosen[indexOfParameter(op, argument.name)] = &argument.value;
  std::vector<Argument> arguments;
  for (size_t index = 0; index < chosen.size(); ++index) {
    const auto &[name, fallback] = op.parameters[index];
    require(chosen[index] != nullptr || fallback, "its argument '{}' is missing", name);
    arguments.push_back(chosen[index] != nullptr ? *chosen[index] : *fallback);
  }
  return arguments;
}

bool drawsRandomNumbers(const Operator &op, const std::vector<Argument> &arguments) {
  return op.drawsIf && std::ranges::none_of(*op.drawsIf, [&](const std::string &name) {
           return isFalseOrZero(arguments[indexOfParameter(op, name)]);
         });
}

std::vector<Tensor *> tensorsIn(std::vector<Argument> &arguments) {
  std::vector<Tensor *> tensors;
  for (Argument &argument : arguments) {
    if (auto *tensor = std::get_if<Tensor>(&argument))
      tensors.push_back(tensor);
    else if (auto *list = std::get_if<Tensors>(&argument))
      for (Tensor &each : *list)
        if (each)
          tensors.push_back(&each);
  }
  return tensors;
}

} // namespace

bool isFalseOrZero(const Argument &argument) {
  return argument == Argument(false) || argument == Argument(int64_t{0}) ||
         argument == Argument(0.0);
}

Outcome Emitter::emit(const Operator &op, const Call &call) {
  std::vector<Argument> arguments = bindArguments(op, call.arguments);
  const std::vector<Tensor *> slots = tensorsIn(arguments);
  Tensors operands;
  for (const Tensor *slot : slots)
    operands.push_back(*slot);
  const bool draws = drawsRandomNumbers(op, arguments);
  if (draws)
    operands.push_back(randomState());

  Outcome outcome;
  std::vector<Check> own;
  outcome.results = builder.composite(call.origin, operands, [&](const Tensors &standIns) {
    for (size_t index = 0; index < slots.size(); ++index)
      *slots[index] = standIns[index];
    Scope scope(builder);
    if (draws)
      scope.enableRandom(standIns.back(), streamCount);
    if (op.aliasing == Aliasing::EachInTurn)
      for (const Tensor each : standIns)
        scope.followViewsOf(each);
    else if (op.aliasing != Aliasing::Never && !slots.empty())
      scope.followViewsOf(standIns.front());

    Tensors results;
    for (Value result : op.build(scope, arguments)) {
      checkShape(result.shape());
      results.push_back(cast(result, call.destinationType.value_or(result.type())).tensor());
      outcome.views.push_back(scope.viewOf(result));
    }
    for (const auto &[argument, value] : scope.updates()) {
      const auto place = std::ranges::find(arguments, Argument(argument.tensor()));
      outcome.updates.push_back({op.parameters[place - arguments.begin()].name, {}});
      results.push_back(value.tensor());
    }
    own = scope.checks();
    for (const Check &check : own)
      results.push_back(check.holds);
    return results;
  });
  for (size_t next = outcome.results.size() - own.size(); const Check &check : own)
    addCheck(call.origin, outcome.results[next++],
             fmt::format("{}: {}", call.origin.type, check.message));
  for (size_t index = 0; index < outcome.updates.size(); ++index)
    outcome.updates[index].value = outcome.results[outcome.views.size() + index];
  outcome.results.resize(outcome.views.size());
  return outcome;
}

Tensor Emitter::readView(const Origin &origin, const View &view, Tensor base) {
  if (view.empty())
    return base;
  return builder.composite(origin, {base}, [&](const Tensors &standIns) {
    Scope scope(builder);
    return Tensors{applyView(scope.wrap(standIns[0]), view).tensor()};
  })[0];
}

Tensor Emitter::writeView(const Origin &origin, const View &view, Tensor base, Tensor value) {
  if (view.empty())
    return value;
  return builder.composite(origin, {base, value}, [&](const Tensors &standIns) {
    Scope scope(builder);
    return Tensors{replaceView(scope.wrap(standIns[0]), view, scope.wrap(standIns[1])).tensor()};
  })[0];
}

Tensor Emitter::randomState() {
  if (!seed)
    seed = builder.parameter({.names = {std::string(randomStateName)},
                              .role = ParameterSource::Role::Buffer,
                              .type = DType::I64,
                              .zeros = true});
  return seed;
}

void Emitter::addCheck(const Origin &origin, Tensor holds, std::string_view message) {
  const std::string file = std::filesystem::path(origin.file).filename().string();
  checks.push_back({holds, file.empty() ? std::string(message)
                                        : fmt::format("{}:{}: {}", file, origin.line, message)});
}

void Emitter::limitChecks(size_t first, Tensor condition, bool wanted, Origin origin) {
  origin.type = "where";
  for (size_t index = first; index < checks.size(); ++index) {
    const Call choice{.origin = origin,
                      .arguments = {{"condition", condition},
                                    {wanted ? "self" : "other", checks[index].holds},
                                    {wanted ? "other" : "self", true}}};
    checks[index].holds = emit(*findOperator("where"), choice).results.front();
  }
}

void Emitter::finish() {
  for (const auto &[holds, message] : checks)
    builder.check(holds, message);
  if (!seed)
    return;
  const Call advance{.origin = {.type = "add"},
                     .arguments = {{"self", seed}, {"other", int64_t{1}}}};
  builder.assign(seed, emit(*findOperator("add"), advance).results[0]);
}

} // namespace sn::catalog
