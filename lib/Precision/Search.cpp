// The errors of separate roundings are close to independent, so their squares add up. That makes
// the choice a knapsack: measure what each group of operators gains and costs, and take the best
// ratios first. The estimate only proposes; every result has been measured.

#include "sn/Precision/Search.h"

#include "runtime/Base/Error.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace sn::precision {
namespace {

constexpr size_t groupCount = 12;
constexpr int64_t corrections = 6;
/// Each correction aims this far below the budget, so that it tends to land inside.
constexpr double aim = 0.97;

using Assignment = std::vector<Choice>;
/// Positions of operators.
using Group = std::vector<size_t>;

/// What moving some operators from the base's precision to the target's does.
struct Step {
  Group operators;
  double savedSeconds = 0;
  double addedSquaredError = 0;

  double worth() const { return savedSeconds / addedSquaredError; }
};

/// The same operator of each repeated layer has the same role.
std::string roleOf(const OperatorFacts &facts) {
  std::string role = facts.module;
  std::erase_if(role, [](char letter) { return letter >= '0' && letter <= '9'; });
  return role + ":" + facts.type;
}

/// Merges the least important roles, or halves the largest, to get `groupCount` groups.
std::vector<Group> formGroups(std::span<const OperatorFacts> operators, const Group &movable) {
  std::map<std::string, Group> byRole;
  for (const size_t position : movable)
    byRole[roleOf(operators[position])].push_back(position);
  std::vector<Group> groups;
  groups.reserve(byRole.size());
  for (auto &[role, group] : byRole)
    groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), [&](const Group &group) {
    return std::pair(operators[group.front()].kind <= Kind::Attention, group.size());
  });
  for (; groups.size() > groupCount; groups.pop_back())
    std::ranges::copy(groups.back(), std::back_inserter(groups[groupCount - 1]));
  while (groups.size() < std::min(groupCount, movable.size())) {
    Group &largest = *std::ranges::max_element(groups, {}, &Group::size);
    Group half(largest.begin() + std::ssize(largest) / 2, largest.end());
    largest.resize(largest.size() - half.size());
    groups.push_back(std::move(half));
  }
  return groups;
}

/// Whole steps while they fit, and of each other step as many operators as do.
Group fillKnapsack(const std::vector<Step> &steps, double allowedSquaredError) {
  Group taken;
  for (const Step &step : steps) {
    const double each = step.addedSquaredError / static_cast<double>(step.operators.size());
    for (const size_t position : step.operators) {
      if (each > allowedSquaredError)
        break;
      allowedSquaredError -= each;
      taken.push_back(position);
    }
  }
  return taken;
}

class PolicySearch {
public:
  PolicySearch(std::span<const OperatorFacts> operators, const Policy &fixed, double budget,
               const std::function<Measurement(const Policy &)> &measure)
      : operators(operators), fixed(fixed), budget(budget), measure(measure) {}

  SearchResult run() {
    std::vector<Policy> starts;
    std::vector<std::pair<std::string, Measurement>> presets;
    const auto add = [&](Preset preset, std::optional<DType> weightType, const std::string &name) {
      Policy &start = starts.emplace_back(fixed);
      start.preset = preset;
      start.weightType = weightType;
      presets.emplace_back(name, attempt(start, resolve(start, operators)));
    };
    for (size_t index = 0; index < presetNames.size(); ++index)
      add(static_cast<Preset>(index), fixed.weightType, presetNames[index]);
    // Codes add more error than any preset, so they are worth a trial only where `mp1` holds.
    if (!fixed.weightType && presets[1].second.error <= budget)
      for (const DType type : formatTypes)
        add(Preset::Mp1, type, formatNameOf(type));
    if (!best)
      fail("with its overrides, narrow types and stochastic roundings, the model has an error of "
           "{:.3g} even at mp0; remove some, or raise --error-budget from {:.3g}",
           presets.front().second.error, budget);

    base = *best;
    size_t target = 0;
    for (size_t index = 0; index < presets.size(); ++index)
      if (stepTo(presets[index].second).worth() > stepTo(presets[target].second).worth())
        target = index;
    if (stepTo(presets[target].second).worth() > 0) {
      targets = resolve(starts[target], operators);
      combine(measureSteps());
    }
    best->presets = std::move(presets);
    best->trials = std::ssize(measured);
    return *best;
  }

private:
  Measurement attempt(Policy policy, const Assignment &assignment) {
    if (const auto known = measured.find(assignment); known != measured.end())
      return known->second;
    policy.overrides.clear();
    const Assignment plain = resolve(policy, operators);
    for (size_t position = 0; position < operators.size(); ++position)
      if (assignment[position] != plain[position])
        pin(policy, operators[position], assignment[position]);
    const Measurement result = measured[assignment] = measure(policy);
    if (result.error <= budget && (!best || result.seconds < best->measurement.seconds))
      best = {std::move(policy), result};
    return result;
  }

  Measurement attemptMoving(const Group &moved) {
    Assignment assignment = resolve(base.policy, operators);
    for (const size_t position : moved)
      assignment[position] = targets[position];
    return attempt(base.policy, assignment);
  }

  double squaredErrorOverBase(double error) const {
    return std::max(error * error - base.measurement.error * base.measurement.error,
                    double{std::numeric_limits<float>::min()});
  }

  Step stepTo(const Measurement &result, Group moved = {}) const {
    return {std::move(moved), base.measurement.seconds - result.seconds,
            squaredErrorOverBase(result.error)};
  }

  /// Those that do no harm to the time, best first.
  std::vector<Step> measureSteps() {
    const Assignment bases = resolve(base.policy, operators);
    Group movable;
    for (size_t position = 0; position < operators.size(); ++position)
      if (bases[position] != targets[position])
        movable.push_back(position);
    std::vector<Step> steps;
    for (const Group &group : formGroups(operators, movable))
      if (Step step = stepTo(attemptMoving(group), group); step.savedSeconds >= 0)
        steps.push_back(std::move(step));
    std::ranges::stable_sort(steps, std::greater(), &Step::worth);
    return steps;
  }

  /// Scales the knapsack by how far each measured error is from the budget, within a bracket.
  void combine(const std::vector<Step> &steps) {
    const double room = squaredErrorOverBase(budget);
    double holds = 0;
    double fails = std::numeric_limits<double>::infinity();
    double allowed = room;
    for (int64_t round = 0; round < corrections; ++round) {
      const double error = attemptMoving(fillKnapsack(steps, allowed)).error;
      (error <= budget ? holds : fails) = allowed;
      allowed *= std::min(aim * room / squaredErrorOverBase(error), 4.0);
      if (allowed <= holds || allowed >= fails)
        allowed = std::isinf(fails) ? holds / aim : (holds + fails) / 2;
    }
  }

  std::span<const OperatorFacts> operators;
  const Policy &fixed;
  double budget;
  const std::function<Measurement(const Policy &)> &measure;
  std::map<Assignment, Measurement> measured;
  std::optional<SearchResult> best;
  /// The fastest preset that holds the budget.
  SearchResult base;
  /// The preset that saves the most time over it for each unit of error.
  Assignment targets;
};

} // namespace

SearchResult search(std::span<const OperatorFacts> operators, const Policy &fixed,
                    double errorBudget, const std::function<Measurement(const Policy &)> &measure) {
  return PolicySearch(operators, fixed, errorBudget, measure).run();
}

} // namespace sn::precision
