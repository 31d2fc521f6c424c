#include "runtime/Session/Replicas.h"

#include "runtime/Arch/Limits.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace sn {
namespace {

/// Small gradients travel together, since each exchange has a fixed cost.
constexpr size_t bucketElements = size_t{1} << 22;
/// The random state counts steps, so no replica ever reaches the draws of the next.
constexpr uint64_t drawsPerReplica = uint64_t{1} << 40;

StepOptions partOf(const StepOptions &step, std::initializer_list<SectionType> types) {
  StepOptions part{.graph = step.graph};
  for (const SectionType type : types)
    if (step.sectionTypes.empty() || std::ranges::count(step.sectionTypes, type) > 0)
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
  OwnDraws(const OwnDraws &) = delete;
  OwnDraws &operator=(const OwnDraws &) = delete;
  ~OwnDraws() { leave(); }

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

void averageGradients(Session &session, const Replication &replication) {
  const std::vector<const Resident *> gradients = weightGradientsOf(session.program());
  std::vector<float> bucket;
  for (auto first = gradients.begin(), last = first; first != gradients.end();) {
    for (bucket.clear(); last != gradients.end() && bucket.size() < bucketElements; ++last) {
      const std::span<const std::byte> bytes = session.resident((*last)->tensor.name).bytes;
      const size_t start = bucket.size();
      bucket.resize(start + bytes.size() / sizeof(float));
      std::ranges::copy(bytes, std::as_writable_bytes(std::span(bucket).subspan(start)).begin());
    }
    replication.sum(bucket);
    for (float &element : bucket)
      element /= static_cast<float>(replication.replicas);
    for (size_t start = 0; first != last; ++first) {
      const DeviceTensor &tensor = (*first)->tensor;
      const auto count = static_cast<size_t>(elementCount(tensor.shape));
      session.writeResident(tensor.name, {DType::F32, tensor.shape,
                                          std::as_bytes(std::span(bucket).subspan(start, count))});
      start += count;
    }
  }
}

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
}

bool reduces(const StepOptions &step) {
  return step.replication && step.replication->replicas > 1 &&
         !partOf(step, {SectionType::Backward}).sectionTypes.empty();
}

std::vector<const Resident *> weightGradientsOf(const Program &program) {
  std::vector<const Resident *> gradients;
  for (const Resident &resident : program.residents)
    if (resident.role == Resident::Role::Gradient &&
        resident.tensor.name.starts_with(gradientFolder))
      gradients.push_back(&resident);
  return gradients;
}

void runReplica(Session &session, const StepOptions &step, const PartRunner &begin,
                const PartRunner &finish) {
  using enum SectionType;
  const Replication &replication = step.replication.value();
  checkReplication(session.program(), replication);
  if (reduces(step) && !replication.sum)
    fail("the values of several replicas need a process for each; this one can only time them");
  const StepOptions first = partOf(step, {Forward, Backward});
  const StepOptions rest = partOf(step, {GradientNorm, Optimizer});
  OwnDraws draws(session, replication.rank);
  if (first.sectionTypes.empty())
    return begin(rest);
  draws.enter();
  begin(first);
  draws.leave();
  if (reduces(step))
    averageGradients(session, replication);
  if (!rest.sectionTypes.empty())
    finish(rest);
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
