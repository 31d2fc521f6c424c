#include "lib/PlaceRoute/Stream.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace sn {
namespace {

/// The 64ths of `whole` that `pmus` overlaps.
uint64_t partsOf(Range pmus, Range whole) {
  const auto partOf = [&](int64_t pmu) { return (pmu - whole.begin) * 64 / whole.size(); };
  const uint64_t all = ~uint64_t{0};
  return (all << partOf(std::max(pmus.begin, whole.begin))) &
         (all >> (63 - partOf(std::min(pmus.end, whole.end) - 1)));
}

/// The PMUs that some of `ranges` cover, in order.
std::vector<int64_t> unionOf(std::span<const Range> ranges) {
  std::vector<Range> sorted(ranges.begin(), ranges.end());
  std::ranges::sort(sorted);
  std::vector<int64_t> pmus;
  for (int64_t next = 0; Range range : sorted)
    for (next = std::max(next, range.begin); next < range.end; ++next)
      pmus.push_back(next);
  return pmus;
}

/// Joins `pmus`, which are sorted, to those of `units` that touch any of them.
Stream makeStream(const Connection &connection, const Placement &placement, Range units,
                  std::span<const int64_t> pmus, double loadPerPmu) {
  const Range whole{pmus.front(), pmus.back() + 1};
  Stream stream{.busyTurn = connection.busyTurn};
  // What the units move with each PMU of the stream, as changes from one PMU to the next.
  std::vector<double> steps(static_cast<size_t>(whole.size()) + 1);
  for (int64_t unit = units.begin; unit < units.end; ++unit) {
    const Range touched = connection.pmusOfUnit[unit];
    if (!touched.overlaps(whole))
      continue;
    const Range common{std::max(touched.begin, whole.begin), std::min(touched.end, whole.end)};
    const double perPmu = connection.loadPerUnit / static_cast<double>(touched.size());
    steps[common.begin - whole.begin] += perPmu;
    steps[common.end - whole.begin] -= perPmu;
    stream.isMixed &= 2 * common.size() > whole.size();
    stream.terminals.push_back({placement.stages[connection.stage][unit], connection.unitPort,
                                connection.writes, partsOf(touched, whole),
                                perPmu * static_cast<double>(common.size())});
  }
  std::partial_sum(steps.begin(), steps.end(), steps.begin());
  for (int64_t pmu : pmus)
    stream.terminals.push_back({placement.buffers[connection.buffer][pmu], connection.pmuPort,
                                !connection.writes, partsOf({pmu, pmu + 1}, whole),
                                connection.writes ? steps[pmu - whole.begin] : loadPerPmu});
  std::ranges::stable_sort(stream.terminals, {}, [](const Terminal &terminal) {
    return std::pair(std::countr_zero(terminal.parts), !terminal.isSource);
  });
  for (const Terminal &terminal : stream.terminals) {
    stream.sourceCount += terminal.isSource ? 1 : 0;
    stream.load += terminal.isSource ? terminal.load : 0;
  }
  return stream;
}

} // namespace

std::vector<Stream> divideIntoStreams(const Connection &connection, const Placement &placement,
                                      int64_t count) {
  const std::span<const Range> touched = connection.pmusOfUnit;
  const std::vector<int64_t> pmus = unionOf(touched);
  const double loadPerPmu = connection.load / static_cast<double>(pmus.size());
  const int64_t sources = connection.writes ? std::ssize(touched) : std::ssize(pmus);
  count = std::min(count, sources);
  std::vector<Stream> streams;
  for (int64_t index = 0; index < count; ++index) {
    const Range group{index * sources / count, (index + 1) * sources / count};
    if (connection.writes)
      streams.push_back(makeStream(connection, placement, group,
                                   unionOf(touched.subspan(group.begin, group.size())),
                                   loadPerPmu));
    else
      streams.push_back(makeStream(connection, placement, {0, std::ssize(touched)},
                                   std::span(pmus).subspan(group.begin, group.size()), loadPerPmu));
  }
  return streams;
}

void StreamTree::clear() {
  nodes.clear();
  arms.clear();
  branches.clear();
}

int StreamTree::addRoot(Site site) {
  nodes.push_back({site});
  return static_cast<int>(nodes.size()) - 1;
}

int StreamTree::addSwitch(Site site, int parent, Direction fromParent) {
  const int node = addRoot(site);
  branches.push_back(addArm(parent, {.link = fromParent}, {}));
  addArm(node, {.link = opposite(fromParent)}, {});
  return node;
}

void StreamTree::addTerminal(int node, const Terminal &terminal) {
  addArm(node, {.seat = terminal.seat.index, .port = terminal.port},
         terminal.isSource ? Beyond{.offered = terminal.parts, .sentLoad = terminal.load}
                           : Beyond{.wanted = terminal.parts, .wantedLoad = terminal.load});
}

int StreamTree::addArm(int node, SwitchPort port, Beyond beyond) {
  arms.push_back({port, node, nodes[node].firstArm, beyond});
  return nodes[node].firstArm = static_cast<int>(arms.size()) - 1;
}

template <typename Visit>
void StreamTree::sweep(Visit visit) {
  const auto visitOthers = [&](int near, int far) {
    for (int other = nodes[arms[far].node].firstArm; other != none; other = arms[other].next)
      if (other != far)
        visit(arms[near].beyond, arms[far].beyond, arms[other].beyond);
  };
  for (size_t index = branches.size(); index-- > 0;)
    visitOthers(branches[index], branches[index] + 1);
  for (int branch : branches)
    visitOthers(branch + 1, branch);
}

std::vector<Hop> StreamTree::findHops(const Stream &stream) {
  sweep([](Beyond &near, const Beyond &, const Beyond &other) {
    near.offered |= other.offered;
    near.wanted |= other.wanted;
  });
  sweep([](Beyond &near, const Beyond &far, const Beyond &other) {
    near.sentLoad += (other.offered & far.wanted) != 0 ? other.sentLoad : 0;
    near.wantedLoad += (other.wanted & far.offered) != 0 ? other.wantedLoad : 0;
  });
  std::vector<Hop> hops;
  const auto addIfUsed = [&](const Arm &near, const Arm &far) {
    if ((far.beyond.offered & near.beyond.wanted) == 0)
      return;
    const double sent = far.beyond.sentLoad;
    const double wanted =
        near.beyond.wantedLoad * (stream.isMixed && stream.load > 0 ? sent / stream.load : 1);
    hops.push_back({nodes[near.node].site, *near.port.link, std::min(sent, wanted)});
  };
  for (int branch : branches) {
    addIfUsed(arms[branch], arms[branch + 1]);
    addIfUsed(arms[branch + 1], arms[branch]);
  }
  return hops;
}

void StreamTree::appendSettings(int64_t flow, std::vector<SwitchSetting> &settings) const {
  for (const Node &node : nodes) {
    for (int from = node.firstArm; from != none; from = arms[from].next) {
      SwitchSetting setting{node.site, flow, arms[from].port, {}};
      for (int to = node.firstArm; to != none; to = arms[to].next)
        if (to != from && (arms[from].beyond.offered & arms[to].beyond.wanted) != 0)
          setting.to.push_back(arms[to].port);
      if (!setting.to.empty())
        settings.push_back(std::move(setting));
    }
  }
}

} // namespace sn
