// The evaluator and the searches, on problems so small that every answer can be listed.

#include "lib/Mapping/Search/BlockLadder.h"
#include "lib/Mapping/Search/Contest.h"
#include "lib/Mapping/Search/SectionForming.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Random.h"
#include "runtime/Base/Real.h"

#include <gmock/gmock.h>

namespace sn {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using Kind = TaskGraph::Kind;

constexpr int64_t ampleBudget = 100'000;

Machine machineOf(const std::string &chip) {
  const Arch arch = loadArch(chip);
  return Machine(Fabric(arch, arch.tiles));
}

/// Builds chains of BF16 products and casts, all on the same rows.
class ModelBuilder {
public:
  explicit ModelBuilder(int64_t rows) : rows(rows) {}

  size_t input(int64_t columns) { return addTensor(rows, columns, DType::BF16); }

  /// Two nests: a product with a new weight, and the cast of its result.
  size_t linear(size_t x, int64_t columns) {
    const int64_t depth = shapes[x][1];
    const size_t weight = addTensor(columns, depth, DType::BF16);
    graph.tensors[weight].isResident = true;
    const size_t wide = addTensor(rows, columns, DType::F32);
    add({KernelKind::Contract,
         {{rows, rows}, {columns, columns}, {depth, depth, true}},
         {accessOf(x, DType::BF16, 3, 0, 2), accessOf(weight, DType::BF16, 3, 1, 2)},
         {accessOf(wide, DType::F32, 3, 0, 1)}},
        {x, weight}, wide);
    const size_t narrow = addTensor(rows, columns, DType::BF16);
    add({KernelKind::Map,
         {{rows, rows}, {columns, columns}},
         {accessOf(wide, DType::F32, 2, 0, 1)},
         {accessOf(narrow, DType::BF16, 2, 0, 1)}},
        {wide}, narrow);
    return narrow;
  }

  NestGraph graph;

private:
  size_t addTensor(int64_t height, int64_t width, DType type) {
    shapes.push_back({height, width});
    graph.tensors.push_back({.bytes = height * width * byteWidth(type)});
    return shapes.size() - 1;
  }
  Access accessOf(size_t tensor, DType type, size_t loops, size_t outer, size_t inner) const {
    return {type, shapes[tensor], {unitIndex(loops, outer), unitIndex(loops, inner)}};
  }
  void add(Kernel kernel, std::vector<size_t> inputs, size_t output) {
    graph.append({.kernel = std::move(kernel),
                  .inputs = std::move(inputs),
                  .outputs = {output},
                  .identity = std::ssize(graph.nests)});
  }

  int64_t rows;
  std::vector<Shape> shapes;
};

NestGraph chainOf(int64_t rows, const Shape &widths) {
  ModelBuilder model(rows);
  size_t x = model.input(widths.front());
  for (const int64_t width : std::span(widths).subspan(1))
    x = model.linear(x, width);
  return model.graph;
}

SplitCurve &wholeCurveOf(const Nest &nest, SplitCache &cache) {
  Shape blocks;
  for (const Loop &loop : nest.kernel.loops)
    blocks.push_back(loop.size);
  std::vector<AddressOrder> orders;
  for (const auto *accesses : {&nest.kernel.inputs, &nest.kernel.outputs})
    for (const Access &access : *accesses) {
      orders.emplace_back();
      for (size_t dim = 0; dim < access.shape.size(); ++dim)
        orders.back().append(loopThrough(nest.kernel, access, dim).value_or(0));
    }
  return cache.curveOf({nest, blocks, orders});
}

Shape depthsOf(const TaskGraph &graph) {
  Shape depths;
  for (const TaskGraph::Channel &channel : graph.channels)
    depths.push_back(static_cast<int64_t>(channel.depth));
  return depths;
}

TEST(TaskGraph, ASkipEdgeGetsASlotPerStageThatItSkips) {
  TaskGraph graph;
  graph.tasks.resize(4);
  graph.channels = {{0, 1, 16}, {1, 2, 16}, {2, 3, 16}, {0, 3, 16}};
  graph.setLeastDepths();
  EXPECT_THAT(depthsOf(graph), ElementsAre(2, 2, 2, 4));
}

TEST(TaskGraph, ASkipEdgeAroundAWholeTensorMustHoldItToo) {
  TaskGraph graph;
  graph.tasks.resize(3);
  graph.channels = {{0, 1, 16, 1}, {1, 2, 1, 1}, {0, 2, 16, 16}};
  EXPECT_TRUE(graph.canFinish());
  graph.channels.back().depth = 15;
  EXPECT_FALSE(graph.canFinish());
}

TEST(TaskGraph, ItsDepthsNeverDeadlock) {
  Random random(2);
  for (int trial = 0; trial < 500; ++trial) {
    TaskGraph graph;
    graph.tasks.resize(static_cast<size_t>(random.between(2, 12)));
    for (size_t consumer = 1; consumer < graph.tasks.size(); ++consumer)
      for (int64_t inputs = random.below(4); inputs > 0; --inputs)
        graph.channels.push_back({static_cast<size_t>(random.below(static_cast<int64_t>(consumer))),
                                  consumer, real(random.between(1, 3) << random.below(5))});
    graph.setLeastDepths();
    ASSERT_TRUE(graph.canFinish()) << "trial " << trial;
  }
}

TEST(TaskGraph, AChainTakesItsSlowestStageAndOneTokenOfEachOther) {
  TaskGraph graph;
  graph.tasks = {{.cycles = 100}, {.cycles = 1000}, {.cycles = 50}, {.cycles = 500}};
  graph.channels = {{0, 1, 10, 2}, {1, 2, 10, 2}, {2, 3, 10, 2}};
  graph.connect(1000);
  EXPECT_DOUBLE_EQ(graph.time(TaskGraph::Buffers::AsDeepAsGiven), 10 + 1000 + 5 + 50);
}

TEST(TaskGraph, OnlyADeepBufferLetsAStageRunAheadOfALateWeight) {
  TaskGraph graph;
  graph.tasks = {{.cycles = 1000}, {Kind::Load, 800, 800}, {.cycles = 200}};
  graph.channels = {{0, 2, 10, 2}, {1, 2, 1, 1}};
  graph.connect(1000);
  EXPECT_DOUBLE_EQ(graph.time(TaskGraph::Buffers::AsDeepAsGiven), 800 + 800);
  EXPECT_DOUBLE_EQ(graph.time(TaskGraph::Buffers::Unbounded), 1000 + 20);
  graph.findSlack();
  std::vector<double> depths;
  graph.findWantedDepths(depths);
  graph.channels[0].depth = depths[0];
  EXPECT_DOUBLE_EQ(graph.time(TaskGraph::Buffers::AsDeepAsGiven), 1000 + 20);
}

/// A load, four stages of 1,000 cycles with `tokens` blocks, and a store that the next call loads.
double periodOfRing(double tokens, double handovers) {
  TaskGraph graph;
  graph.tasks.assign(6, {.cycles = 1000});
  graph.tasks.front() = {Kind::Load};
  graph.tasks.back() = {Kind::OtherTransfer};
  for (size_t task = 1; task < graph.tasks.size(); ++task)
    graph.channels.push_back({task - 1, task, tokens, 2});
  graph.carries = {{5, 0, handovers}};
  graph.connect(1000);
  return graph.findPeriod(TaskGraph::Buffers::AsDeepAsGiven);
}

TEST(TaskGraph, CallsFollowAtTheSlowestStageOrAtTheWayOfOneBlockRoundTheLoop) {
  EXPECT_DOUBLE_EQ(periodOfRing(10, 10), 1000);
  EXPECT_DOUBLE_EQ(periodOfRing(2, 2), 4 * 500);
  // Without handovers the pipeline drains.
  EXPECT_DOUBLE_EQ(periodOfRing(10, 1), 1000 + 3 * 100);
}

TEST(TaskGraph, TheNextCallsWeightsLoadOnlyIntoASpareSlot) {
  TaskGraph graph;
  graph.tasks = {{Kind::Load, 800, 800}, {.cycles = 1000}};
  graph.channels = {{0, 1, 1, 1}};
  graph.connect(1000);
  EXPECT_DOUBLE_EQ(graph.findPeriod(TaskGraph::Buffers::AsDeepAsGiven), 800 + 1000);
  std::vector<double> depths;
  graph.findDepthsForLooping(depths);
  ASSERT_THAT(depths, ElementsAre(2));
  graph.channels[0].depth = 2;
  EXPECT_DOUBLE_EQ(graph.findPeriod(TaskGraph::Buffers::AsDeepAsGiven), 1000);
}

TEST(TaskGraph, ALaterTurnWaitsForAllWhosePcusItTakes) {
  TaskGraph graph;
  graph.tasks = {{.cycles = 1000, .sharesPcus = true},
                 {.cycles = 10, .sharesPcus = true},
                 {.cycles = 500, .turn = 1, .sharesPcus = true, .follows = 1}};
  graph.channels = {{0, 2, 10}};
  graph.setLeastDepths();
  EXPECT_THAT(depthsOf(graph), ElementsAre(10));
  graph.connect(1000);
  EXPECT_DOUBLE_EQ(graph.time(TaskGraph::Buffers::AsDeepAsGiven), 1000 + 500);
}

TEST(Machine, WeightsPastHbmCostOnlyTheirOwnShareOfDdr) {
  const Machine sn40 = machineOf("sn40");
  const double room = real(sn40.fabric.capacityBytes(Memory::Hbm));
  const auto cyclesWith = [&](double residentBytes, bool isResident) {
    return Machine(sn40.fabric, residentBytes).memoryCycles(1e6, 64, isResident);
  };
  EXPECT_NEAR(cyclesWith(room + 1, true), 1000, 1e-3);
  EXPECT_DOUBLE_EQ(cyclesWith(2 * room, true), (1000 + 16000) / 2.0);
  EXPECT_DOUBLE_EQ(cyclesWith(2 * room, false), 1000);
}

TEST(SplitCurve, AProductUsesItsUnitsWell) {
  const Machine machine = machineOf("sn30");
  SplitCache cache(machine);
  const NestGraph graph = chainOf(4096, {4096, 4096});
  SplitCurve &curve = wholeCurveOf(graph.nests[0], cache);
  for (const int64_t units : {1, 7, 100, 1280}) {
    const std::span<const Split> splits = curve.upTo(units);
    const double ideal = 4096.0 * 4096 * 4096 / real(192 * units);
    EXPECT_EQ(elementCount(curve.partsOf(splits.size() - 1)), splits.back().units);
    EXPECT_THAT(splits.back().cycles, testing::AllOf(testing::Ge(ideal), testing::Le(1.1 * ideal)))
        << units;
  }
}

TEST(SplitCurve, IsTheSameHoweverItWasAskedFor) {
  const Machine machine = machineOf("sn30");
  const NestGraph graph = chainOf(197, {768, 1000});
  const auto cyclesAfter = [&](const Shape &requests) {
    SplitCache cache(machine);
    SplitCurve &curve = wholeCurveOf(graph.nests[0], cache);
    for (const int64_t units : requests)
      curve.upTo(units);
    std::vector<double> cycles;
    for (const Split &split : curve.upTo(300))
      cycles.push_back(split.cycles);
    return cycles;
  };
  EXPECT_THAT(cyclesAfter({3, 17, 90, 1280}), ElementsAreArray(cyclesAfter({})));
}

/// The least time of any splits for the claims.
double enumerateSplits(TaskGraph &graph, std::span<const PcuSharing::Claim> claims, int64_t pcus) {
  if (claims.empty())
    return graph.time(TaskGraph::Buffers::Unbounded);
  double least = HUGE_VAL;
  for (const Split &split : claims[0].curve->upTo(pcus)) {
    graph.tasks[claims[0].task].cycles = split.cycles;
    least = std::min(least, enumerateSplits(graph, claims.subspan(1), pcus - split.units));
  }
  return least;
}

TEST(PcuSharing, ComesCloseToTheBestOfAllDivisions) {
  const Machine machine = machineOf("sn10");
  constexpr int64_t pcus = 40;
  Random random(3);
  double worst = 0;
  for (int trial = 0; trial < 30; ++trial) {
    SplitCache cache(machine);
    Shape widths(4);
    std::ranges::generate(widths, [&] { return 96 * random.between(1, 12); });
    const NestGraph model = chainOf(960, widths);
    TaskGraph graph;
    PcuSharing sharing;
    for (size_t stage = 0; stage < 3; ++stage) {
      graph.tasks.emplace_back();
      sharing.claims.push_back({stage, &wholeCurveOf(model.nests[2 * stage], cache)});
      if (stage > 0)
        graph.channels.push_back({stage - 1, stage, real(int64_t{1} << 2 * random.below(4))});
    }
    graph.connect(1);
    sharing.share(graph, pcus, /*launchCycles=*/0);
    int64_t used = 0;
    for (const PcuSharing::Claim &claim : sharing.claims)
      used += (*claim.curve)[claim.split].units;
    ASSERT_LE(used, pcus);
    const double found = graph.time(TaskGraph::Buffers::Unbounded);
    worst = std::max(worst, found / enumerateSplits(graph, sharing.claims, pcus));
  }
  EXPECT_THAT(worst, testing::AllOf(testing::Ge(1), testing::Le(1.05)));
}

TEST(Evaluator, EqualWorkGetsEqualUnits) {
  const Machine machine = machineOf("sn40");
  SplitCache cache(machine);
  ModelBuilder model(65536);
  const size_t x = model.input(1024);
  for (int projection = 0; projection < 3; ++projection)
    model.linear(x, 1024);
  const SectionProblem problem(model.graph, model.graph.all(), machine);
  Evaluator evaluator(problem, cache);
  const Layout &layout = evaluator.evaluate({{problem.stage(0).axes[0], 256}});
  const auto unitsOf = [&](size_t stage) { return layout.tasks[layout.stages[stage].task].units; };
  EXPECT_GT(unitsOf(0), machine.pcus / 4);
  EXPECT_THAT((Shape{unitsOf(2), unitsOf(4)}), testing::Each(unitsOf(0)));
}

TEST(Evaluator, ProductsThatRunInTurnEachGetTheWholeChip) {
  Machine machine = machineOf("sn40");
  const NestGraph graph = chainOf(8192, {1024, 1024, 1024, 1024});
  SplitCache cache(machine);
  const SectionProblem problem(graph, graph.all(), machine);
  Evaluator evaluator(problem, cache);
  ASSERT_THAT(evaluator.possibleTurns(), ElementsAre(1, 2, 3));
  const double apart = evaluator.evaluate({}).cycles;
  const Layout &layout = evaluator.evaluate({}, {.turns = 3});
  EXPECT_LT(layout.cycles, apart / 2);
  for (const int64_t turn : {1, 2, 3}) {
    const Layout::Stage &product = layout.stages[static_cast<size_t>(2 * turn - 2)];
    EXPECT_EQ(product.turn, turn);
    EXPECT_GT(layout.tasks[product.task].units, machine.pcus / 2);
  }

  machine.arch.pcu.inputPorts = 3;
  EXPECT_THAT(Evaluator(problem, cache).possibleTurns(), ElementsAre(1));
}

/// The least time of `schedule` and of all that tile further axes inside it.
double enumerateSchedules(const SectionProblem &problem, Evaluator &evaluator, Schedule &schedule) {
  double least = HUGE_VAL;
  for (const size_t turns : evaluator.possibleTurns())
    if (const Layout &layout = evaluator.evaluate(schedule, {turns}); layout.fits)
      least = std::min(least, layout.cycles);
  for (size_t axis = 0; axis < problem.axisSizes().size(); ++axis) {
    if (std::ranges::count(schedule, axis, &TiledAxis::axis) != 0)
      continue;
    const Shape ladder = blockLadder(problem.axisSizes()[axis], problem.machine().arch.pcu);
    for (const int64_t block : std::span(ladder).subspan(1)) {
      schedule.push_back({axis, block});
      least = std::min(least, enumerateSchedules(problem, evaluator, schedule));
      schedule.pop_back();
    }
  }
  return least;
}

TEST(ScheduleSearch, ComesCloseToTheBestOfAllSchedules) {
  const Machine machine = machineOf("tiny");
  for (const Shape &sizes :
       {Shape{1024, 64, 64}, {2, 256, 1024}, {256, 256, 256}, {32, 2048, 16}}) {
    SplitCache cache(machine);
    const NestGraph graph = chainOf(sizes[0], {sizes[1], sizes[2]});
    const SectionProblem problem(graph, graph.all(), machine);
    Evaluator evaluator(problem, cache);
    Schedule whole;
    const double best = enumerateSchedules(problem, evaluator, whole);
    const SearchResult found = searchSchedules(problem, cache, ampleBudget);
    ASSERT_THAT(found.mappings, testing::Not(testing::IsEmpty()));
    // The search gives up a little time for fewer firings.
    EXPECT_LE(found.mappings[0].cycles, 1.05 * best) << testing::PrintToString(sizes);
  }
}

TEST(Precedents, ALongerRangeStartsFromItsNeighboursTiles) {
  const Machine machine = machineOf("sn40");
  const NestGraph graph = chainOf(8192, {512, 512, 512, 512, 512});
  const SectionProblem known(graph, {2, 6}, machine);
  Precedents precedents;
  precedents.record({2, 6}, known, {{{known.stage(0).axes[0], 96}}, {.turns = 2}});

  const SectionProblem longer(graph, {0, 6}, machine);
  EXPECT_THAT(precedents.seedsFor({0, 6}, longer).mappings,
              ElementsAre(Mapping{{{longer.stage(0).axes[0], 96}}, {.turns = 2}}));
  EXPECT_THAT(precedents.seedsFor({6, 8}, SectionProblem(graph, {6, 8}, machine)).mappings,
              testing::IsEmpty());
}

TEST(ScheduleSearch, OneMorePmuIsNeverMuchSlower) {
  Machine machine = machineOf("sn10");
  const NestGraph graph = chainOf(8192, {2048, 3584, 2048});
  double least = HUGE_VAL;
  for (machine.pmus = 60; machine.pmus <= 68; ++machine.pmus) {
    SplitCache cache(machine);
    const SearchResult found =
        searchSchedules(SectionProblem(graph, graph.all(), machine), cache, 5000);
    ASSERT_THAT(found.mappings, testing::Not(testing::IsEmpty()));
    EXPECT_LE(found.mappings[0].cycles, 1.03 * least) << machine.pmus;
    least = std::min(least, found.mappings[0].cycles);
  }
}

TEST(SectionFormer, ComesCloseToTheBestOfAllCuts) {
  const Machine machine = machineOf("tiny");
  for (const NestGraph &graph :
       {chainOf(512, {64, 512, 32, 384, 64}), chainOf(8, {256, 256, 256, 256, 256})}) {
    SplitCache cache(machine);
    RangePrices prices(graph, cache, graph.nests.size());
    const std::vector<NestRange> sections =
        SectionFormer(graph, machine, prices, graph.nests.size()).form();
    double found = 0;
    for (const NestRange section : sections)
      found += prices.priceOf(section, Scrutiny::Searched).cycles;
    double best = HUGE_VAL;
    for (unsigned cuts = 0; cuts < 1U << (graph.nests.size() - 1); ++cuts) {
      double cycles = 0;
      for (size_t begin = 0, end = 1; end <= graph.nests.size(); ++end)
        if (end == graph.nests.size() || (cuts >> (end - 1) & 1) != 0)
          cycles += prices.priceOf({std::exchange(begin, end), end}, Scrutiny::Searched).cycles;
      best = std::min(best, cycles);
    }
    EXPECT_LE(found, 1.02 * best);
  }
}

TEST(SectionFormer, DoesNotCutAfterTheLastLayerAgainstAPin) {
  const Machine machine = machineOf("sn40");
  NestGraph graph = chainOf(8, Shape(42, 64));
  const size_t head = graph.nests.size() - 2;
  for (size_t nest = 0; nest < head; ++nest)
    graph.nests[nest].identity = static_cast<int64_t>(nest % 2);
  graph.nests[head].hints.beginsSection = false;
  constexpr size_t mostStages = 4;
  SplitCache cache(machine);
  RangePrices prices(graph, cache, mostStages);
  for (const NestRange section : SectionFormer(graph, machine, prices, mostStages).form())
    EXPECT_NE(section.begin, head);
}

class ContestTest : public testing::Test {
protected:
  /// `errorOf` gives, per trial, how many times its expected cycles it takes.
  Contest hold(Effort effort, const std::function<std::optional<double>(int64_t)> &errorOf) {
    Contest contest(graph, graph.all(), cache, mappings);
    const SectionTimer timer = [&](const Pipeline &pipeline, const Fabric &, const SectionCalls &) {
      const std::optional<double> error = errorOf(contest.trials());
      return error ? std::optional(*error * real(pipeline.expectedCycles)) : std::nullopt;
    };
    holdContests(std::array{Stake{&contest, 1}}, effort, machine.launchCycles,
                 [&](std::span<Contest *const> entered) { entered[0]->runTrial(timer); });
    return contest;
  }

  const Machine machine = machineOf("sn10");
  SplitCache cache{machine};
  const NestGraph graph = chainOf(4096, {512, 1024, 512});
  const std::vector<RatedMapping> mappings =
      searchSchedules(SectionProblem(graph, graph.all(), machine), cache, ampleBudget).mappings;
};

TEST_F(ContestTest, MoreEffortTriesMoreAndKeepsTheFastest) {
  ASSERT_EQ(mappings.size(), 8U);
  // The favourite cannot be routed, twice. Each later trial is faster than all before it.
  const auto errorOf = [](int64_t trial) {
    return trial < 2 ? std::nullopt : std::optional(1e6 / real(int64_t{1} << trial));
  };
  EXPECT_EQ(hold(Effort::Fast, errorOf).trials(), 0);
  const Contest normal = hold(Effort::Normal, errorOf);
  const Contest best = hold(Effort::Best, errorOf);
  EXPECT_GT(normal.trials(), 2);
  EXPECT_GT(best.trials(), normal.trials());
  EXPECT_LT(best.simulatedCycles(), normal.simulatedCycles());
}

TEST_F(ContestTest, AFavouriteThatKeepsItsPromiseHasNoRival) {
  const Contest contest = hold(Effort::Normal, [](int64_t) { return 1.0; });
  EXPECT_EQ(contest.trials(), 1);
  EXPECT_EQ(contest.simulatedCycles(), std::round(mappings[0].cycles));
}

TEST_F(ContestTest, ACrowdedFavouriteIsTriedAgainWithMorePorts) {
  const auto pmusOf = [](const Contest &contest) {
    int64_t pmus = 0;
    for (const PipelineBuffer &buffer : contest.winner().pipeline.buffers)
      pmus += buffer.pmus;
    return pmus;
  };
  const auto errorOf = [](int64_t trial) { return trial == 1 ? 0.5 : 2.0; };
  const Contest retried = hold(Effort::Normal, errorOf);
  const Contest favourite = hold(Effort::Fast, errorOf);
  EXPECT_EQ(retried.winner().axes, favourite.winner().axes);
  EXPECT_GT(pmusOf(retried), pmusOf(favourite));
}

} // namespace
} // namespace sn
