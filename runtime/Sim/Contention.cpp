#include "runtime/Sim/Contention.h"

#include <limits>

namespace sn {
namespace {

constexpr double fixedOne = 0x1p30;
constexpr double negligible = 1e-9;
/// Memory and network limits depend on each other; a few rounds leave next to nothing unused.
constexpr int maxRounds = 4;

/// A resource's users in ascending order, each with its part.
using Users = std::vector<std::pair<size_t, double>>;

double totalPart(const Users &users) {
  double total = 0;
  for (const auto &[stage, part] : users)
    total += part;
  return total;
}

bool dominates(const Users &heavier, const Users &lighter) {
  auto other = heavier.begin();
  for (const auto &[stage, part] : lighter) {
    while (other != heavier.end() && other->first < stage)
      ++other;
    if (other == heavier.end() || other->first != stage || other->second < part)
      return false;
  }
  return true;
}

} // namespace

bool Contention::Resource::overloaded() const { return static_cast<double>(load) > fixedOne; }

Contention::Contention(std::span<const FiringCost> typical, size_t linkCount)
    : stages(typical.size()) {
  std::map<size_t, Users> users;
  for (size_t stage = 0; stage < typical.size(); ++stage)
    for (const Demand &demand : typical[stage].demands)
      users[demand.resource].emplace_back(stage, demand.cycles / typical[stage].cycles);
  std::vector<std::pair<double, size_t>> heaviestFirst;
  for (const auto &[resource, itsUsers] : users)
    if (const double total = totalPart(itsUsers); total > 1 + negligible)
      heaviestFirst.emplace_back(-total, resource);
  std::ranges::sort(heaviestFirst);
  std::vector<const Users *> kept;
  for (const auto &[weight, resource] : heaviestFirst) {
    const Users &candidate = users[resource];
    if (std::ranges::any_of(kept, [&](const Users *other) { return dominates(*other, candidate); }))
      continue;
    kept.push_back(&candidate);
    resourceIndex[resource] = resources.size();
    resources.push_back({limitOf(resource, linkCount)});
  }
}

Contention::Usage Contention::usageOf(const FiringCost &cost) const {
  Usage usage{.memory = cost.memory, .memoryPart = cost.memoryCycles / cost.cycles};
  for (const Demand &demand : cost.demands)
    if (const auto kept = resourceIndex.find(demand.resource); kept != resourceIndex.end())
      usage.parts.emplace_back(kept->second, demand.cycles / cost.cycles);
  return usage;
}

void Contention::addLoad(const Usage &usage, int sign) {
  for (const auto &[index, part] : usage.parts) {
    Resource &resource = resources[index];
    overloads -= static_cast<int>(resource.overloaded());
    resource.load += sign * static_cast<int64_t>(part * fixedOne);
    overloads += static_cast<int>(resource.overloaded());
  }
}

void Contention::set(size_t stage, const Usage *usage) {
  if (usage && usage->parts.empty() && usage->memoryPart == 0)
    usage = nullptr;
  Contender &contender = stages[stage];
  if (usage == contender.usage)
    return;
  if (contender.usage) {
    addLoad(*contender.usage, -1);
    active.erase(std::ranges::lower_bound(active, stage));
  }
  if (usage) {
    addLoad(*usage, 1);
    active.insert(std::ranges::lower_bound(active, stage), stage);
  }
  contender = {usage};
  changed = true;
}

std::span<const size_t> Contention::update() {
  if (!changed)
    return {};
  changed = false;
  for (const size_t stage : active)
    stages[stage].ceiling = {};
  for (int round = 0; round < maxRounds; ++round) {
    shareMemory();
    if (overloads == 0 || !shareNetwork())
      break;
  }
  return active;
}

void Contention::shareMemory() {
  std::array<double, 2> left{1, 1};
  for (const size_t stage : active) {
    Contender &contender = stages[stage];
    const double part = contender.usage->memoryPart;
    double &available = left[static_cast<size_t>(contender.usage->memory)];
    contender.pace = contender.ceiling;
    if (part * contender.pace.speed > available + negligible)
      contender.pace = {available < negligible ? 0 : available / part, Limit::Memory};
    available = std::max(available - part * contender.pace.speed, 0.0);
  }
}

void Contention::beginFilling() {
  congested.clear();
  for (size_t index = 0; index < resources.size(); ++index) {
    resources[index].left = 1;
    resources[index].slope = 0;
    if (resources[index].overloaded())
      congested.push_back(index);
  }
  rising.clear();
  for (const size_t stage : active) {
    Contender &contender = stages[stage];
    contender.dominantPart = 0;
    for (const auto &[index, part] : contender.usage->parts)
      if (resources[index].overloaded())
        contender.dominantPart = std::max(contender.dominantPart, part);
    if (contender.dominantPart == 0 || contender.pace.speed == 0)
      continue;
    rising.push_back(stage);
    for (const auto &[index, part] : contender.usage->parts)
      resources[index].slope += part / contender.dominantPart;
  }
}

void Contention::settle(Contender &contender) {
  for (const auto &[index, part] : contender.usage->parts) {
    resources[index].left -= part * contender.pace.speed;
    resources[index].slope -= part / contender.dominantPart;
  }
}

// Progressive filling: every firing's dominant part rises to one level, until the firing reaches
// its own top speed or one of its resources is full.
bool Contention::shareNetwork() {
  beginFilling();
  bool freedMemory = false;
  while (!rising.empty()) {
    double level = std::numeric_limits<double>::infinity();
    size_t bottleneck = 0;
    for (const size_t index : congested) {
      const Resource &resource = resources[index];
      if (resource.slope > negligible && resource.left < level * resource.slope) {
        level = std::max(resource.left, negligible) / resource.slope;
        bottleneck = index;
      }
    }
    const auto reachesTopSpeed = [&](size_t stage) {
      Contender &contender = stages[stage];
      if (contender.pace.speed * contender.dominantPart > level + negligible)
        return false;
      settle(contender);
      return true;
    };
    const auto isHeldBack = [&](size_t stage) {
      Contender &contender = stages[stage];
      if (std::ranges::none_of(contender.usage->parts,
                               [&](const auto &use) { return use.first == bottleneck; }))
        return false;
      contender.pace = {level / contender.dominantPart, resources[bottleneck].kind};
      if (contender.usage->memoryPart > 0) {
        contender.ceiling = contender.pace;
        freedMemory = true;
      }
      settle(contender);
      return true;
    };
    if (std::erase_if(rising, reachesTopSpeed) == 0 && std::erase_if(rising, isHeldBack) == 0)
      break;
  }
  return freedMemory;
}

} // namespace sn
