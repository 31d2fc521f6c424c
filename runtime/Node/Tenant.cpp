#include "runtime/Node/Tenant.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace sn {
namespace {

struct Registry {
  /// Guards every tenant too, so that `fork` finds none half changed.
  std::mutex mutex;
  std::map<Path, std::weak_ptr<Tenant>> tenants;
};

/// Never destroyed, as Python may release a program after the static objects have gone.
Registry &registry() {
  static auto *instance = new Registry;
  return *instance;
}

bool covers(TileDemand larger, TileDemand smaller) {
  return larger.rdus >= smaller.rdus && larger.tilesPerRdu >= smaller.tilesPerRdu;
}

TileDemand unite(TileDemand left, TileDemand right) {
  return {std::max(left.rdus, right.rdus), std::max(left.tilesPerRdu, right.tilesPerRdu)};
}

bool overlap(const Claim &claim, std::span<const TileId> sortedTiles) {
  return std::ranges::any_of(claim.tiles, [&](const HeldTile &tile) {
    return std::ranges::binary_search(sortedTiles, tile.id);
  });
}

} // namespace

std::shared_ptr<Tenant> Tenant::on(const NodeFolder &folder, const RuntimeLog &log) {
  [[maybe_unused]] static const int once = pthread_atfork(
      [] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, forgetAllInChild);
  const std::scoped_lock guard(registry().mutex);
  std::weak_ptr<Tenant> &known = registry().tenants[folder.path()];
  std::shared_ptr<Tenant> tenant = known.lock();
  if (!tenant)
    known = tenant = std::make_shared<Tenant>(folder, log);
  return tenant;
}

/// A data loader's worker must not keep its parent's tiles when the parent is killed. A child that
/// does run a step is admitted as a process of its own.
void Tenant::forgetAllInChild() {
  for (const auto &[path, known] : registry().tenants) {
    if (const std::shared_ptr<Tenant> tenant = known.lock(); tenant && tenant->file) {
      tenant->file->disown();
      tenant->file.reset();
      tenant->programs.clear();
      tenant->held = {};
      tenant->claim = {};
    }
  }
  registry().mutex.unlock();
}

Tenant::Tenant(NodeFolder folder, RuntimeLog log)
    : folder(std::move(folder)), log(std::move(log)) {}

std::optional<std::string> Tenant::admit(const TileDemand &demand, const NodeConfig &node,
                                         const std::optional<SlurmJob> &job) {
  const std::scoped_lock guard(registry().mutex);
  if (!surelyHolds(demand)) {
    const NodeLock lock(folder);
    sweepClaims(folder);
    if (file && !file->exists())
      file.reset();
    std::vector<Claim> others = readClaims(folder);
    std::erase_if(others, [&](const Claim &other) { return file && other.name == file->name(); });
    const TileDemand total = unite(totalDemand(), demand);
    const std::optional<std::vector<TileId>> tiles =
        allocateTiles(node, {total, others, claim.tiles, job, monotonicSeconds()});
    if (!tiles)
      return describeHolders(others);

    if (!file)
      file.emplace(folder);
    lendAfterSeconds = node.lendAfterSeconds;
    claim.status.pid = getpid();
    claim.status.job = job ? job->id : 0;
    claim.command = ownCommandLine();
    advanceClock();
    claim.status.claimedAt = claim.status.updatedAt;
    hold(*tiles, total);
    if (!file->write(claim)) {
      held = {};
      folder.failTo("write to");
    }
    std::erase_if(others, [&](const Claim &other) { return !overlap(other, *tiles); });
    if (!others.empty())
      log.write(LogLevel::Notice, "borrows the idle tiles of " + describeHolders(others));
  }
  if (std::ranges::count(programs, &demand) == 0)
    programs.push_back(&demand);
  return std::nullopt;
}

void Tenant::leave(const TileDemand &demand) {
  const std::scoped_lock guard(registry().mutex);
  std::erase(programs, &demand);
  const TileDemand needed = totalDemand();
  if (!file || needed == held || !covers(held, needed))
    return;
  std::vector<TileId> kept;
  for (int64_t rdu = 0; rdu < needed.rdus; ++rdu)
    for (int64_t tile = 0; tile < needed.tilesPerRdu; ++tile)
      kept.push_back(claim.tiles[rdu * held.tilesPerRdu + tile].id);
  hold(kept, needed);
  if (kept.empty())
    file.reset();
  else
    file->write(claim);
}

bool Tenant::beginStep(const TileDemand &demand, std::span<const BusyStates> rates) {
  const std::scoped_lock guard(registry().mutex);
  if (!surelyHolds(demand))
    return false;
  advanceClock();
  ++claim.status.runningSteps;
  for (int64_t rdu = 0; rdu < demand.rdus; ++rdu)
    for (int64_t tile = 0; tile < demand.tilesPerRdu; ++tile)
      claim.tiles[rdu * held.tilesPerRdu + tile].rates = rates[tile];
  file->write(claim);
  return true;
}

void Tenant::endStep() {
  const std::scoped_lock guard(registry().mutex);
  if (!file || claim.status.runningSteps == 0)
    return;
  // A step this long may have been suspended, and its tiles lent: the next is admitted anew.
  if (monotonicSeconds() - claim.status.updatedAt >= 0.5 * static_cast<double>(lendAfterSeconds))
    lendAfterSeconds = 0;
  advanceClock();
  if (--claim.status.runningSteps == 0)
    for (HeldTile &tile : claim.tiles)
      tile.rates = {};
  file->write(claim);
}

std::optional<int64_t> Tenant::firstRdu() const {
  const std::scoped_lock guard(registry().mutex);
  return claim.tiles.empty() ? std::nullopt : std::optional(claim.tiles.front().id.rdu);
}

TileDemand Tenant::totalDemand() const {
  TileDemand total;
  for (const TileDemand *program : programs)
    total = unite(total, *program);
  return total;
}

bool Tenant::surelyHolds(TileDemand demand) const {
  // Others wait twice as long before they borrow, so a step that begins now needs no lock.
  return file && covers(held, demand) &&
         claim.idleSeconds(monotonicSeconds()) < 0.5 * static_cast<double>(lendAfterSeconds);
}

void Tenant::advanceClock() {
  const double now = monotonicSeconds();
  for (HeldTile &tile : claim.tiles)
    tile.seconds = claim.busySeconds(tile, now);
  claim.status.updatedAt = now;
}

void Tenant::hold(std::span<const TileId> tiles, TileDemand demand) {
  held = demand;
  if (std::ranges::equal(tiles, claim.tiles, {}, {}, &HeldTile::id))
    return;
  const std::vector<HeldTile> before = std::exchange(claim.tiles, {});
  for (const TileId id : tiles) {
    const auto same = std::ranges::lower_bound(before, id, {}, &HeldTile::id);
    claim.tiles.push_back(same != before.end() && same->id == id ? *same : HeldTile{id});
  }
  log.write(LogLevel::Info, tiles.empty() ? "gave back " + describeTiles(before)
                                          : "holds " + describeTiles(claim.tiles));
}

} // namespace sn
