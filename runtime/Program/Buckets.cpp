#include "runtime/Program/Buckets.h"

#include "runtime/Program/Training.h"
#include "runtime/Program/Transfers.h"

#include <algorithm>

namespace sn {
namespace {

/// What a graph does with a resident.
struct History {
  const Resident *resident = nullptr;
  /// The position after the last launch that writes it, and that launch's iteration.
  std::pair<int64_t, size_t> written;
  bool isWrittenInShares = false;
  bool isReadWhole = false;
};

class Historian {
public:
  explicit Historian(const Program &program) {
    for (const Resident &resident : program.residents)
      if (const Region region = resident.filledRegion(); resident.updated && region.bytes > 0)
        histories[{region.space(), region.end()}].resident = &resident;
  }

  void note(const Region &region, std::pair<int64_t, size_t> when, bool writes, bool isShare,
            SectionType type) {
    const auto next = histories.upper_bound({region.space(), region.address});
    if (next == histories.end() || !overlap(next->second.resident->filledRegion(), region))
      return;
    History &history = next->second;
    if (writes) {
      history.written = when;
      history.isWrittenInShares = isShare;
    } else if (type > SectionType::Backward && !isShare) {
      history.isReadWhole = true;
    }
  }

  /// Of the residents that are written: by pipeline stage, and then by their last write.
  std::vector<History> take() const {
    std::vector<History> all;
    for (const auto &[end, history] : histories)
      if (history.written.first > 0)
        all.push_back(history);
    std::ranges::stable_sort(all, {}, [](const History &history) {
      return std::pair(history.resident->tensor.region.pipelineStage, history.written);
    });
    return all;
  }

private:
  /// By end address.
  std::map<std::pair<Region::Space, int64_t>, History> histories;
};

std::vector<History> historiesOf(const Program &program, const Graph &graph) {
  std::vector<std::vector<bool>> writes;
  for (const Section &section : program.sections) {
    std::vector<bool> &written = writes.emplace_back(section.argumentCount);
    for (const StageUnit &unit : section.units)
      if (section.kernels[static_cast<size_t>(unit.kernel)].writesOffChip())
        written[static_cast<size_t>(unit.argument)] = true;
  }
  Historian historian(program);
  auto transfer = graph.transfers.begin();
  const auto noteCopiesBefore = [&](int64_t position) {
    for (; transfer != graph.transfers.end() && transfer->position <= position; ++transfer)
      for (const Region &region : transfer->regions)
        historian.note(region, {transfer->position, SIZE_MAX}, isWrittenBy(*transfer, region),
                       false, transfer->type);
  };
  for (int64_t position = 0; const Launch &launch : graph.launches) {
    noteCopiesBefore(position++);
    const auto section = static_cast<size_t>(launch.section);
    for (size_t iteration = 0; iteration < launch.iterations.size(); ++iteration)
      for (size_t index = 0; index < writes[section].size(); ++index)
        historian.note(launch.iterations[iteration][index], {position, iteration},
                       writes[section][index],
                       !launch.replicaStrides.empty() && launch.replicaStrides[index] != 0,
                       program.sections[section].type);
  }
  noteCopiesBefore(std::ssize(graph.launches));
  return historian.take();
}

std::optional<Transfer::Kind> kindFor(const History &history, bool hasShares) {
  const Resident &resident = *history.resident;
  if (resident.role == Resident::Role::Gradient && resident.tensor.name.starts_with(gradientFolder))
    return hasShares && !history.isReadWhole ? Transfer::Kind::AverageShares
                                             : Transfer::Kind::Average;
  if (history.isWrittenInShares && resident.replicaShares == 1)
    return Transfer::Kind::GatherShares;
  return std::nullopt;
}

} // namespace

void addReplicaTransfers(Program &program) {
  for (Graph &graph : program.graphs) {
    const bool hasShares = std::ranges::any_of(
        graph.launches, [](const Launch &launch) { return !launch.replicaStrides.empty(); });
    // Per pipeline stage and kind: the transfer that is being filled, and its bytes so far.
    std::map<std::pair<int64_t, Transfer::Kind>, std::pair<size_t, int64_t>> open;
    for (const History &history : historiesOf(program, graph)) {
      const std::optional<Transfer::Kind> kind = kindFor(history, hasShares);
      if (!kind)
        continue;
      const Region region = history.resident->filledRegion();
      auto &[place, bytes] = open[{region.pipelineStage, *kind}];
      if (bytes == 0 || bytes >= bucketBytes) {
        place = graph.transfers.size();
        bytes = 0;
        graph.transfers.push_back({*kind, kind == Transfer::Kind::GatherShares
                                              ? SectionType::Optimizer
                                              : SectionType::Backward});
      }
      bytes += region.bytes;
      graph.transfers[place].position = history.written.first;
      graph.transfers[place].regions.push_back(region);
    }
    std::ranges::stable_sort(graph.transfers, {}, &Transfer::position);
  }
}

} // namespace sn
