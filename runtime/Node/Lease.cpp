#include "runtime/Node/Lease.h"

#include "runtime/Base/Text.h"

#include <atomic>
#include <limits>
#include <thread>

namespace sn {
namespace {

constexpr const char *waitVariable = "OPENRDU_NODE_WAIT";
constexpr std::chrono::milliseconds retryPause(100);

double patienceSeconds() {
  const std::string_view text = environmentValue(waitVariable);
  if (text.empty())
    return std::numeric_limits<double>::infinity();
  const std::optional<double> seconds = parseReal(text);
  if (!seconds || *seconds < 0)
    fail("{} is {}, but must be a number of seconds", waitVariable, quote(text));
  return *seconds;
}

/// A process that loads many programs says the same of its node only once.
Warn onlyOnce(std::atomic_flag &said, const Warn &warn) {
  return [&](const std::string &message) {
    if (!said.test_and_set())
      warn(message);
  };
}

} // namespace

Lease::Lease(const Program &program, Hooks given)
    : program(program), hooks(std::move(given)), folder(NodeFolder::ofThisComputer()) {
  if (!hooks.warn)
    hooks.warn = [](const std::string &) {};
  job = currentSlurmJob(hooks.warn);
  static std::atomic_flag warnedOfLevel;
  if (folder) {
    log.emplace(*folder, onlyOnce(warnedOfLevel, hooks.warn));
    tenant = Tenant::on(*folder, *log);
  }
  try {
    if (job)
      job->require(program.allChips());
    acquire();
  } catch (const Error &error) {
    note(LogLevel::Err, error.what());
    throw;
  }
  note(LogLevel::Info, fmt::format("loaded for {} on {} of {}", countOf(program.tiles, "tile"),
                                   countOf(program.allChips(), "chip"), program.arch.name));
}

Lease::~Lease() { leave(); }

void Lease::acquire() {
  const double start = monotonicSeconds();
  const double patience = patienceSeconds();
  bool hasWarned = false;
  while (const std::optional<std::string> holders = tryToAcquire()) {
    const std::string need =
        fmt::format("{} on {}{}", countOf(demand.tilesPerRdu, "tile"),
                    demand.rdus > 1 ? "each of " : "", countOf(demand.rdus, "RDU"));
    if (monotonicSeconds() - start >= patience)
      fail("the node has no room for {}, as it is in use by {}; try again later, or raise {}", need,
           *holders, waitVariable);
    if (!std::exchange(hasWarned, true)) {
      const std::string message =
          fmt::format("waiting for {}, as the node is in use by {}; sntilestat shows more, and {} "
                      "limits the wait",
                      need, *holders, waitVariable);
      note(LogLevel::Warning, message);
      hooks.warn(message);
    }
    std::this_thread::sleep_for(retryPause);
    if (hooks.poll)
      hooks.poll();
  }
}

std::optional<std::string> Lease::tryToAcquire() {
  if (!tenant)
    return std::nullopt;
  try {
    const NodeConfig node = readNodeConfig(*folder);
    // Other threads may be reading the demand of a program that has been admitted.
    if (const TileDemand now = demandOf(program.arch, program.allChips(), program.tiles, node);
        now != demand) {
      tenant->leave(demand);
      demand = now;
    }
    // Ranks wait for each other in every step, so it is no use to hold tiles for only some.
    const int64_t ranks = job ? 1 : localRankCount();
    if (roomFor(demand, node) >= ranks)
      return tenant->admit(demand, node, job);
    note(LogLevel::Notice,
         fmt::format("runs without tiles, as a {} has no room for {} of {}", node.platformName(),
                     countOf(ranks, "rank"), countOf(program.allChips(), "chip")));
  } catch (const GrantExceeded &) {
    throw;
  } catch (const Error &error) {
    static std::atomic_flag warned;
    onlyOnce(warned, hooks.warn)(
        fmt::format("the run goes on without tiles, unseen by sntilestat: {}", error.what()));
  }
  leave();
  return std::nullopt;
}

void Lease::leave() {
  if (tenant)
    std::exchange(tenant, nullptr)->leave(demand);
}

void Lease::runStep(std::span<const TileUse> uses, const std::function<void()> &step) {
  for (updateRates(uses); tenant && !tenant->beginStep(demand, rates); updateRates(uses))
    acquire();
  const auto end = [](Tenant *running) { running->endStep(); };
  const std::unique_ptr<Tenant, decltype(end)> running(tenant.get(), end);
  try {
    step();
  } catch (const Error &error) {
    note(LogLevel::Err, error.what());
    throw;
  }
}

void Lease::updateRates(std::span<const TileUse> uses) {
  rates.assign(demand.tilesPerRdu, {1, 0, 0});
  for (int64_t tile = 0; tile < demand.tilesPerRdu && !uses.empty(); ++tile) {
    const TileUse &use = uses[tile * program.tiles / demand.tilesPerRdu];
    rates[tile] = {use.execution / 100, use.programLoad / 100, use.argumentLoad / 100};
  }
}

void Lease::reportFault(std::string_view memory, int64_t step, bool wasReplayed) {
  if (!folder)
    return;
  const std::optional<int64_t> rdu = tenant ? tenant->firstRdu() : std::nullopt;
  try {
    const int64_t id = recordFault(*folder, {.memory = std::string(memory),
                                             .rdu = rdu ? rduName(*rdu) : "",
                                             .wasReplayed = wasReplayed,
                                             .program = program.name,
                                             .step = step});
    note(wasReplayed ? LogLevel::Warning : LogLevel::Crit,
         fmt::format("fault {}: uncorrectable {} error in step {}, {}replayed", id, memory, step,
                     wasReplayed ? "" : "not "));
  } catch (const Error &error) {
    hooks.warn(fmt::format("snfadm will not list the fault: {}", error.what()));
  }
}

void Lease::note(LogLevel level, std::string_view message) const {
  if (log)
    log->write(level, fmt::format("{}: {}", program.name, message));
}

} // namespace sn
