#pragma once

#include "runtime/Node/Allocation.h"
#include "runtime/Node/RuntimeLog.h"

#include <memory>

namespace sn {

/// This process on one node. Its programs take turns on one set of tiles, which is large enough for
/// each of them, so that a process never waits for itself. Any thread may call any member, and none
/// of them waits for tiles or calls back.
class Tenant {
public:
  /// Shared by all of the process's programs on that node.
  static std::shared_ptr<Tenant> on(const NodeFolder &folder, const RuntimeLog &log);
  Tenant(NodeFolder folder, RuntimeLog log);

  /// Tries to hold enough tiles for the programs so far and for this one, whose `demand` must stay
  /// where it is until `leave`. Returns who is in the way, or nothing. Throws `GrantExceeded`, or
  /// `Error` if the folder cannot be used.
  std::optional<std::string> admit(const TileDemand &demand, const NodeConfig &node,
                                   const std::optional<SlurmJob> &job);
  /// Gives back the tiles that no other program needs.
  void leave(const TileDemand &demand);

  /// `rates` has an entry for each tile of one of the program's RDUs. False if the tiles may have
  /// been lent out meanwhile, so that the program must be admitted again.
  bool beginStep(const TileDemand &demand, std::span<const BusyStates> rates);
  void endStep();

  /// The one that holds each program's first chip.
  std::optional<int64_t> firstRdu() const;

private:
  TileDemand totalDemand() const;
  bool surelyHolds(TileDemand demand) const;
  /// Books the time since the last update, at the rates that held then.
  void advanceClock();
  void hold(std::span<const TileId> tiles, TileDemand demand);
  static void forgetAllInChild();

  NodeFolder folder;
  RuntimeLog log;
  std::vector<const TileDemand *> programs;
  TileDemand held;
  int64_t lendAfterSeconds = 0;
  Claim claim;
  std::optional<ClaimFile> file;
};

} // namespace sn
