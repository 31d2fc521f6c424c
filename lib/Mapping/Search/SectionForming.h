#pragma once

#include "lib/Mapping/Search/RangePrices.h"

#include <set>

namespace sn {

/// Cuts the nests into sections, each of which has a schedule unless it is one nest that no chip
/// could run.
class SectionFormer {
public:
  SectionFormer(const NestGraph &graph, const Machine &machine, RangePrices &prices,
                size_t mostStages);

  std::vector<NestRange> form();
  /// In place of a section that cannot be routed. It stays whole only if no cut is allowed.
  std::vector<NestRange> cutCrowded(NestRange range);
  /// Why `first`, which `form` gave, does not go on into `second`.
  std::string explainCut(NestRange first, NestRange second);

private:
  struct Plan {
    std::vector<NestRange> sections;
    double cycles = 0;

    void append(const Plan &other);
  };

  /// A range that may become a section.
  struct Option {
    NestRange range;
    Price price;
  };

  /// With its launch; infinite if the range cannot be a section.
  double cyclesOf(NestRange range) { return prices.priceOf(range, Scrutiny::Searched).cycles; }

  bool mustCutBefore(size_t nest) const;
  bool mayCutBefore(size_t nest) const {
    return graph.nests[nest].hints.beginsSection.value_or(true);
  }

  Plan cutGroup(NestRange range);
  Plan cutIntoParts(NestRange range, size_t parts);
  /// Keeps each part whole if it fits. `ends` ascend.
  Plan cutAt(size_t begin, std::span<const size_t> ends);
  Plan cutRepeats(NestRange range);
  /// One section for all of a small model, whose layers gain less from sharing than launches cost.
  Plan wholeIfLaunchesBound(NestRange range, const Plan &plan);
  Plan cutLayers(size_t begin, size_t period, size_t count);
  /// Neighbours that are called once gain nothing from ending with a layer or at a narrow point.
  Plan joinUnshared(const Plan &plan);
  Plan cut(NestRange range);
  void findLoops(std::span<const NestRange> sections);
  /// The points at which longer sections may begin and end.
  std::vector<size_t> findMajorPoints(NestRange range) const;
  void addOptions(std::span<const size_t> points, std::vector<Option> &options);
  Plan choose(NestRange range, std::vector<Option> options);

  const NestGraph &graph;
  const Machine &machine;
  RangePrices &prices;
  size_t mostStages;
  /// Entry `i` is what is produced before nest `i` and read from it on.
  std::vector<int64_t> liveBytes;
  std::vector<bool> startsLayer;
  std::set<size_t> crowdedCuts;
  /// Their sections count from the first nest of the range that was cut.
  std::map<std::vector<int64_t>, Plan> plansByStructure;
};

} // namespace sn
