// The part of `Session` that lists and sets hyperparameters.

#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"
#include "runtime/Session/Session.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

using Role = Resident::Role;

/// `0/lr` for the resident `hyperparam/0/lr`.
std::string_view pathOf(const Resident &hyperparameter) {
  std::string_view name = hyperparameter.tensor.name;
  if (name.starts_with(hyperparameterFolder))
    name.remove_prefix(hyperparameterFolder.size());
  return name;
}

std::string_view keyOf(const Resident &hyperparameter) {
  const std::string_view path = pathOf(hyperparameter);
  return path.substr(path.find('/') + 1);
}

} // namespace

std::vector<std::string> Session::hyperparameters() const {
  std::set<std::string> keys;
  for (const Resident &each : program().residents)
    if (each.role == Role::Hyperparameter)
      keys.emplace(keyOf(each));
  return {keys.begin(), keys.end()};
}

void Session::setHyperparameter(std::string_view key, double value) {
  const auto isMeant = [&](const Resident &each) {
    return each.role == Role::Hyperparameter && (keyOf(each) == key || pathOf(each) == key);
  };
  if (std::ranges::none_of(program().residents, isMeant)) {
    const std::vector<std::string> keys = hyperparameters();
    fail("the program has no hyperparameter {}; {}", quote(key),
         keys.empty() ? "compile it with --optimizer" : "it has " + join(keys));
  }
  if (const std::optional<std::string_view> range = findRangeViolation(key, value))
    fail("hyperparameter {} must be {}, not {}", quote(key), *range, value);
  const auto stored = static_cast<float>(value);
  for (const Resident &each : program().residents)
    if (isMeant(each))
      writeResident(each.tensor.name, {DType::F32, {}, std::as_bytes(std::span(&stored, 1))});
}

} // namespace sn
