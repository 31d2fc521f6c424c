#include "runtime/Session/Replicas.h"

#include "runtime/Arch/Limits.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"
#include "runtime/Session/Step.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace sn {
namespace {

/// The random state counts steps, so no replica ever reaches the draws of the next.
constexpr uint64_t drawsPerReplica = uint64_t{1} << 40;

StepOptions partOf(const StepOptions &step, std::initializer_list<SectionType> types) {
  StepOptions part{.graph = step.graph};
  for (const SectionType type : types)
    if (includes(step, type))
      part.sectionTypes.push_back(type);
  return part;
}

/// Lets a replica draw dropout masks of its own. Between steps all replicas hold one random state,
/// so that the checkpoint of any of them resumes all. The optimizer draws from that state too, or
/// weights that it rounds stochastically would drift apart.
class OwnDraws {
public:
  OwnDraws(Session &session, int64_t rank) : session(session) {
    const bool draws = std::ranges::any_of(session.program().residents, [](const Resident &each) {
      return each.tensor.name == randomStateName && each.tensor.type == DType::I64 &&
             each.tensor.shape.empty();
    });
    offset = draws ? static_cast<uint64_t>(rank) * drawsPerReplica : 0;
    common = offset == 0 ? 0 : read();
  }

  void enter() {
    if (offset != 0)
      write(common + offset);
  }
  /// The last section that reads the state stores the next one, which the forward pass derived
  /// from the replica's own. So an optimizer's sections may bring the offset back.
  void leave() {
    if (offset != 0 && read() - common >= offset)
      write(read() - offset);
  }

private:
  uint64_t read() const {
    uint64_t state = 0;
    std::memcpy(&state, session.resident(randomStateName).bytes.data(), sizeof state);
    return state;
  }
  void write(uint64_t state) {
    session.writeResident(randomStateName, {DType::I64, {}, std::as_bytes(std::span(&state, 1))});
  }

  Session &session;
  uint64_t offset = 0;
  uint64_t common = 0;
};

} // namespace

void checkReplication(const Program &program, const Replication &replication) {
  const int64_t replicas = replication.replicas;
  if (replicas < 1 || replicas > mostReplicas)
    fail("the world size must be from 1 to {}, not {}", mostReplicas, replicas);
  if (replicas > 1 && program.minReplicas == 0)
    fail("the program was not compiled for data parallelism, so it cannot have {} replicas; "
         "compile a training step with --data-parallel -ws 2",
         replicas);
  if (replicas < program.minReplicas)
    fail("the program was compiled for at least {}, but there {} only {}; start more, as in "
         "'mpirun -np {}', or compile with a smaller -ws",
         countOf(program.minReplicas, "rank"), replicas == 1 ? "is" : "are", replicas,
         program.minReplicas);
  const auto hasShares = [](const Graph &graph) {
    return std::ranges::any_of(graph.launches,
                               [](const Launch &each) { return !each.replicaStrides.empty(); });
  };
  if (replicas > program.minReplicas && std::ranges::any_of(program.graphs, hasShares))
    fail("the program's optimizer is divided among exactly {} replicas, so it cannot have {}; "
         "compile with -ws {}, or without --shard-optimizer",
         program.minReplicas, replicas, replicas);
}

bool reduces(const StepOptions &step) {
  return step.replication && step.replication->replicas > 1 &&
         includes(step, SectionType::Backward);
}

void runReplica(Session &session, const StepOptions &step, const PartRunner &begin,
                const std::function<void()> &average, const PartRunner &finish) {
  using enum SectionType;
  const Replication &replication = step.replication.value();
  checkReplication(session.program(), replication);
  if (reduces(step) && !replication.sum)
    fail("the values of several replicas need a process for each; this one can only time them");
  const StepOptions first = partOf(step, {Forward, Backward});
  const StepOptions rest = partOf(step, {GradientNorm, Optimizer});
  OwnDraws draws(session, replication.rank);
  // Leaving reads a resident, which may throw, so a destructor must not do it.
  try {
    if (first.sectionTypes.empty()) {
      begin(rest);
    } else {
      draws.enter();
      begin(first);
      draws.leave();
      if (reduces(step))
        average();
      if (!rest.sectionTypes.empty())
        finish(rest);
    }
  } catch (...) {
    draws.leave();
    throw;
  }
  draws.leave();
}

std::vector<Report> predictScaling(Session &session, StepOptions step) {
  Replication &replication = step.replication.value();
  checkReplication(session.program(), replication);
  const int64_t most = replication.replicas;
  std::vector<Report> reports;
  for (int64_t count = std::max<int64_t>(session.program().minReplicas, 1);;
       count = 2 * static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count)))) {
    replication.replicas = std::min(count, most);
    reports.push_back(session.report(step));
    if (count >= most)
      return reports;
  }
}

} // namespace sn
