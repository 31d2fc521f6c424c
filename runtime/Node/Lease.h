// A loaded program's place on this computer's simulated node. `docs/node.md` has the rules.

#pragma once

#include "runtime/Node/Faults.h"
#include "runtime/Node/Tenant.h"
#include "runtime/Profile/Analysis.h"

namespace sn {

/// Holds tiles for as long as it lives. Only a busy node or a job's grant can stop a run: a program
/// that the node could never hold, or whose node's folder is unusable, runs without tiles.
class Lease {
public:
  struct Hooks {
    /// Called often while waiting, which it may stop by throwing. It may be empty.
    std::function<void()> poll;
    /// May be empty.
    Warn warn;
  };

  /// Waits for tiles, and throws after `$OPENRDU_NODE_WAIT` seconds. `program` must outlive this.
  Lease(const Program &program, Hooks hooks);
  Lease(const Lease &) = delete;
  Lease &operator=(const Lease &) = delete;
  ~Lease();

  /// Calls `step`, and books its time to the tiles in the proportions of `uses`, which is what
  /// `analyzeTiles` predicts, or else empty. Waits first if the tiles have been lent out.
  void runStep(std::span<const TileUse> uses, const std::function<void()> &step);

  void reportFault(std::string_view memory, int64_t step, bool wasReplayed);

private:
  void acquire();
  /// Who is in the way, or nothing once the program may run.
  std::optional<std::string> tryToAcquire();
  void leave();
  void updateRates(std::span<const TileUse> uses);
  void note(LogLevel level, std::string_view message) const;

  const Program &program;
  Hooks hooks;
  std::optional<SlurmJob> job;
  /// These two are absent if the node is turned off.
  std::optional<NodeFolder> folder;
  std::optional<RuntimeLog> log;
  /// Null if the program runs without tiles.
  std::shared_ptr<Tenant> tenant;
  TileDemand demand;
  std::vector<BusyStates> rates;
};

} // namespace sn
