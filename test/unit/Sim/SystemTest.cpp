// The expected times are worked out by hand from the rules in `docs/parallelism.md`.

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Program/Buckets.h"
#include "runtime/Sim/Errors.h"
#include "runtime/System/SystemStep.h"
#include "test/unit/Sim/ProgramBuilder.h"
#include "test/unit/Sim/Timed.h"

#include <gmock/gmock.h>

namespace sn::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

std::vector<double> endsOf(const std::vector<Job> &jobs) {
  std::vector<double> ends;
  for (const Timeline::Span &span :
       runJobs(jobs, 2, [](size_t job) { return std::to_string(job); }).jobs)
    ends.push_back(span.end);
  return ends;
}

TEST(Jobs, ShareAFullChannelEqually) {
  EXPECT_THAT(endsOf({{0, {{0, 10}}}, {0, {{0, 30}}}, {0, {{1, 30}}}, {5, {}, {0, 2}}}),
              ElementsAre(20, 40, 30, 35));
}

TEST(Jobs, OneThatNeedsLittleOfAChannelIsNotSlowed) {
  EXPECT_THAT(endsOf({{100, {{0, 25}}}, {0, {{0, 60}}}}), ElementsAre(100, 80));
}

TEST(Jobs, WhatOneChannelHoldsBackLeavesRoomOnAnother) {
  EXPECT_THAT(endsOf({{0, {{0, 30}, {1, 30}}}, {0, {{0, 30}}}, {0, {{0, 30}}}, {0, {{1, 40}}}}),
              Pointwise(DoubleNear(1e-9), {90, 90, 90, 60}));
}

TEST(Jobs, DeadlockSaysWhoWaitsForWhom) {
  const std::vector<Job> jobs{{1}, {1, {}, {2}}, {1, {}, {0, 3}}, {1, {}, {2}}};
  EXPECT_THAT([&] { endsOf(jobs); },
              ThrowsMessage<Deadlock>(AllOf(HasSubstr("2 waits for 3"), HasSubstr("3 waits for 2"),
                                            Not(HasSubstr("1 waits")))));
}

/// One GB of gradients. DDR moves it in 5 ms, a chip link in 20, a node link in 40, PCIe in 25 and
/// the host's memory in 10.
class Reduction : public testing::Test {
protected:
  Reduction() {
    const std::vector<std::string> rates{"ddr.gigabytes_per_second=200",
                                         "chip_link.gigabytes_per_second=50",
                                         "chip_link.latency_ns=0",
                                         "node_link.gigabytes_per_second=25",
                                         "node_link.latency_ns=0",
                                         "pcie.gigabytes_per_second=40",
                                         "node.host_gigabytes_per_second=100"};
    program = {.arch = loadArch("sn30", rates), .tiles = 8};
    program.graphs.push_back({.transfers = {bucket}});
  }

  StepTimes simulate(int64_t replicas, bool onRdu) const {
    LoadedProgram loaded(program);
    return SystemStep(loaded, program.graphs[0], {}, {replicas, onRdu}).simulate({});
  }
  double millisecondsOf(int64_t cycles) const {
    return static_cast<double>(cycles) / program.arch.cyclesPerSecond() * 1e3;
  }
  void expectMilliseconds(int64_t replicas, bool onRdu, const std::vector<double> &expected) const {
    std::vector<double> actual;
    for (const PhaseReport &phase : simulate(replicas, onRdu).reductionPhases)
      actual.push_back(millisecondsOf(phase.cycles));
    EXPECT_THAT(actual, Pointwise(DoubleNear(1e-5), expected));
  }

  Transfer bucket{.kind = Transfer::Kind::Average, .regions = {{.bytes = 1'000'000'000}}};
  Program program;
};

TEST_F(Reduction, OnTheRdusIsInEachNodeAndThenBetweenThem) {
  expectMilliseconds(2, true, {0.02, 10, 10});
  expectMilliseconds(8, true, {0.02, 17.5, 17.5});
  expectMilliseconds(9, true, {0.02, 17.5, 40, 17.5});
  expectMilliseconds(256, true, {0.02, 17.5, 77.5, 17.5});
}

TEST_F(Reduction, RingTakesTheTextbooksTime) {
  program.arch.chipLink.topology = Topology::Ring;
  program.arch.chipLink.latencyNs = 1e6;
  for (const int64_t chips : {2, 5, 8}) {
    const double textbook = 2.0 * (chips - 1) * (1 + 20.0 / chips);
    EXPECT_NEAR(millisecondsOf(simulate(chips, true).cycles), textbook, 0.002 * textbook);
  }
}

TEST_F(Reduction, FastLinksWaitForTheMemory) {
  program.arch.chipLink.ports = 10;
  expectMilliseconds(8, true, {0.02, 5, 5});
}

TEST_F(Reduction, OnTheHostIsBoundByPcieAndThenByTheHostsMemory) {
  expectMilliseconds(2, false, {25, 20, 25});
  expectMilliseconds(16, false, {80, 80, 40, 80});
}

TEST_F(Reduction, ReplicasOnOneChipShareItsPcieLink) {
  program.tiles = 4;
  expectMilliseconds(2, false, {50, 20, 50});
  EXPECT_EQ(NodeLayout(program, 16).groups, 1);
  EXPECT_EQ(NodeLayout(program, 17).groups, 2);
}

TEST_F(Reduction, ChipsOfAReplicaShareTheirNodesLink) {
  program.chips = 2;
  expectMilliseconds(8, true, {0.02, 15, 80, 15});
}

TEST_F(Reduction, BucketsUseTheLinksOfTheNodeAndBetweenNodesAtOnce) {
  program.graphs[0].transfers.clear();
  for (int64_t number = 0; number < 100; ++number)
    program.graphs[0].transfers.push_back(
        {.kind = Transfer::Kind::Average,
         .regions = {{.address = number * 10'000'000, .bytes = 10'000'000}}});
  EXPECT_NEAR(millisecondsOf(simulate(256, true).cycles), 77.5 + 0.02 + 2 * 0.175, 1e-3);
}

TEST_F(Reduction, SharesCostHalfEachWay) {
  program.graphs[0].transfers[0].kind = Transfer::Kind::AverageShares;
  expectMilliseconds(16, true, {0.02, 17.5, 20});
  program.graphs[0].transfers[0].kind = Transfer::Kind::GatherShares;
  expectMilliseconds(16, true, {0.02, 20, 17.5});
}

TEST(Topology, PortsAndWiringCostWhatTheyShould) {
  const auto costOf = [](std::vector<std::string> keys, int64_t chips, bool scatters) {
    keys.insert(keys.begin(), {"clock_ghz=1", "chip_link.latency_ns=100"});
    const LinkCost cost = exchangeCost(loadArch("sn40", keys), chips, scatters);
    return std::vector{250 * cost.cyclesPerByte(), cost.latencyCycles};
  };
  const auto is = [](double slowdown, double latency) {
    return Pointwise(DoubleNear(1e-9), std::vector{slowdown, latency});
  };
  EXPECT_THAT(costOf({}, 8, true), is(1, 100));
  EXPECT_THAT(costOf({"chip_link.ports=1", "chip_link.gigabytes_per_second=250"}, 8, true),
              is(1, 700));
  EXPECT_THAT(costOf({"chip_link.topology=switch"}, 16, true), is(1, 200));
  EXPECT_THAT(costOf({"chip_link.topology=ring"}, 8, false), is(1, 400));
  // The seven peers are 1, 1, 2, 2, 3, 3 and 4 hops away.
  EXPECT_THAT(costOf({"chip_link.topology=ring"}, 8, true), is(16.0 / 7, 400));
  // Of 31 parts, 16 come over a link of a tenth of the rate, which 16 chips share.
  EXPECT_THAT(costOf({}, 32, false), is(10 * 16.0 / 31, 5200));
  EXPECT_THAT(costOf({}, 32, true), is(16 * 10 * 16.0 / 31, 5200));
}

/// Each stage doubles each microbatch, and sends it on. The input is 2^14 ones for each.
Program pipelineOf(int64_t stages, int64_t microbatches) {
  constexpr int64_t elements = 1 << 14;
  Program program = doublingProgram(16, elements / 16, 2);
  program.pipelineStages = stages;
  program.arch.node.chips = stages;
  program.arch.chipLink.gigabytesPerSecond = program.arch.ddr.gigabytesPerSecond = 1e5;
  Graph &graph = program.graphs[0];
  const auto regionOf = [&](int64_t stage, int64_t number, int64_t count = 1) {
    return Region{Memory::Ddr, 4 * elements * number, 4 * elements * count, stage};
  };
  graph.launches.clear();
  graph.inputs = {{"x", DType::F32, {microbatches, elements}, regionOf(0, 0, microbatches)}};
  graph.outputs = {{"y",
                    DType::F32,
                    {microbatches, elements},
                    regionOf(stages - 1, microbatches, microbatches)}};
  for (int64_t part = 0; part < microbatches; ++part)
    for (int64_t stage = 0; stage < stages; ++stage) {
      if (stage > 0)
        graph.transfers.push_back(
            {.position = std::ssize(graph.launches),
             .regions = {regionOf(stage - 1, microbatches + part), regionOf(stage, part)}});
      graph.launches.push_back(
          {0, {{regionOf(stage, part), regionOf(stage, microbatches + part)}}, stage});
    }
  return program;
}

TEST(Pipeline, HasTheTextbooksBubble) {
  for (const auto [stages, microbatches] : {std::pair(2, 1), {4, 4}, {8, 32}}) {
    Program program = pipelineOf(stages, microbatches);
    program.arch.launch = {};
    const Report report = reportOf(program);
    const auto turn = static_cast<double>(report.launches[0].executionCycles);
    EXPECT_NEAR(report.cycles / turn, microbatches + stages - 1, 0.005 * (microbatches + stages));
    for (const PipelineStageReport &stage : report.pipelineStages)
      EXPECT_EQ(stage.busyCycles, microbatches * turn);
  }
}

TEST(Pipeline, SendWaitsUntilItsDestinationHasBeenRead) {
  Program program = pipelineOf(2, 8);
  program.arch.chipLink.gigabytesPerSecond = 8;
  const int64_t apart = reportOf(program).cycles;
  for (Transfer &transfer : program.graphs[0].transfers)
    transfer.regions[1].address = 0;
  for (Launch &launch : program.graphs[0].launches)
    launch.iterations[0][0].address *= 1 - launch.pipelineStage;
  EXPECT_GT(reportOf(program).cycles, 1.1 * apart);
}

TEST(Pipeline, ValuesComeOnlyBySends) {
  const std::vector<float> ones(2 << 14, 1);
  const auto lastOf = [&](const Program &program) {
    Session session(program, {}, {.checkLegality = false});
    session.setInput("x", {DType::F32, {2, 1 << 14}, std::as_bytes(std::span(ones))});
    session.run();
    return loadScalar(DType::F32, session.output("y").bytes.last(4).data()).real;
  };
  Program program = pipelineOf(3, 2);
  EXPECT_EQ(lastOf(program), 8);
  program.graphs[0].transfers.pop_back();
  EXPECT_EQ(lastOf(program), 0);
  program.graphs[0].launches.back().iterations[0][0].pipelineStage = 1;
  EXPECT_THAT([&] { lastOf(program); }, ThrowsMessage<Error>(HasSubstr("another pipeline stage")));
}

TEST(Replica, CopiesPackedElementsInEveryStep) {
  Program program = doublingProgram(1, 2, 2);
  program.minReplicas = 2;
  const Region from{Memory::Ddr, 1 << 20, 64};
  const Region to{Memory::Ddr, 1 << 21, 64};
  program.residents = {
      {.tensor = {"codes", DType::I4, {128}, from}},
      {.tensor = {"copy", DType::I4, {128}, to}, .updated = true, .startsAtZero = true}};
  program.graphs[0].transfers = {{.regions = {from, to}}};
  const std::vector<std::byte> codes(64, std::byte{0x21});
  Session session(program, {std::span(codes)}, {.checkLegality = false});
  session.setRandomInputs(0);
  for (int step = 0; step < 2; ++step) {
    session.run({.replication = Replication{.replicas = 2, .sum = [](std::span<float>) {}}});
    EXPECT_TRUE(std::ranges::equal(session.resident("copy").bytes, codes));
  }
}

TEST(Buckets, StartAsTheIterationsOfALaunchCompleteThem) {
  Program program = doublingProgram(400, bucketBytes / 4 / 400, 1);
  loopLaunch(program, 4);
  program.minReplicas = program.arch.node.chips = 2;
  program.arch.chipLink.gigabytesPerSecond = 8;
  program.sections[0].type = SectionType::Backward;
  for (const std::vector<Region> &arguments : program.graphs[0].launches[0].iterations)
    program.residents.push_back({.tensor = {fmt::format("grad/{}", program.residents.size()),
                                            DType::F32,
                                            {bucketBytes / 4},
                                            arguments[1]},
                                 .role = Resident::Role::Gradient,
                                 .updated = true});
  addReplicaTransfers(program);
  ASSERT_EQ(program.graphs[0].transfers.size(), 4U);
  const Report report = Session(program, {}, {.timingOnly = true, .checkLegality = false})
                            .report({.replication = Replication{2, true}});
  // Only the last bucket is left: half of it goes each way, at 8 bytes a cycle.
  EXPECT_NEAR(report.reduction->exposedCycles, bucketBytes / 8.0, 0.02 * bucketBytes / 8);
}

} // namespace
} // namespace sn::test
