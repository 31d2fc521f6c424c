#include "runtime/Session/Session.h"
#include "test/unit/Sim/ProgramBuilder.h"

#include <gmock/gmock.h>

namespace sn::test {
namespace {

/// The test chip's clock has 1 GHz.
constexpr double cycle = 1e-9;
constexpr double rounding = 1e-6 * cycle;

Report explain(const Program &program) {
  return Session(program, {}, {.timingOnly = true, .checkLegality = false})
      .explain({}, 0, /*whatIf=*/true);
}

TEST(Gap, ASharedLinkCostsWhatSeparateOnesSave) {
  const Report apart = explain(twoLoads({0, 1}, {{{0, 1}, {1, 2}}}));
  const Report shared = explain(twoLoads({0, 1}, {{{3, 0}, {5, 0}}}));
  // Memory gives 64 bytes a cycle, and a port takes 16.
  EXPECT_NEAR(shared.why.boundSeconds.value_or(0), 512 * cycle, rounding);
  EXPECT_NEAR(shared.why.gap.at(Cause::Launches), 6000 * cycle, rounding);
  EXPECT_NEAR(shared.why.gap.at(Cause::Links), 1024 * cycle, rounding);
  EXPECT_NEAR(shared.why.gap.at(Cause::UnitPorts), 512 * cycle, rounding);
  EXPECT_NEAR(shared.why.gap.at(Cause::FillAndDrain), 10 * cycle, rounding);
  EXPECT_EQ(shared.sections[0].limit, Limit::Link);
  EXPECT_NEAR(shared.why.whatIf.at(Resource::Link), apart.seconds, rounding);
  // These links are full too, but the ports at their ends are no faster.
  EXPECT_GT(apart.sections[0].links[0].utilization, 0.99);
  EXPECT_EQ(apart.why.gap.at(Cause::Links), 0);
  EXPECT_DOUBLE_EQ(apart.why.whatIf.at(Resource::Link), apart.seconds);
}

TEST(Gap, OperandsThatAreLoadedAgainAreExtraTraffic) {
  Arch arch = testChip();
  arch.ddr.gigabytesPerSecond = 1;
  const Report report = explain(productProgram({{32, 32, 32}, {8, 8, 8}}, arch));
  constexpr double matrix = 4 * 32 * 32;
  EXPECT_NEAR(report.why.boundSeconds.value_or(0), 3 * matrix * cycle, rounding);
  EXPECT_NEAR(report.why.gap.at(Cause::ExtraTraffic), 2 * 3 * matrix * cycle, rounding);
  EXPECT_EQ(report.sections[0].limit, Limit::Memory);
}

TEST(Gap, OnePcuWithShortBlocksIsUnevenAndPadded) {
  Arch arch = testChip();
  arch.ddr.gigabytesPerSecond = 1e6;
  // Each of the 16 blocks fills half of the 8 by 4 multipliers, for 64 steps at half rate.
  const Report report = explain(productProgram({{16, 16, 64}, {4, 4, 64}}, arch));
  constexpr double pcus = 32;
  constexpr double busy = 16 * 64 * 2;
  constexpr double doubling = 16 * 16 / 4.0;
  const std::map<Cause, double> &gap = report.why.gap;
  EXPECT_NEAR(report.why.boundSeconds.value_or(0), busy / 2 / pcus * cycle, rounding);
  EXPECT_NEAR(gap.at(Cause::Padding), busy / 2 / pcus * cycle, rounding);
  EXPECT_NEAR(gap.at(Cause::VectorWork), doubling / pcus * cycle, rounding);
  EXPECT_NEAR(gap.at(Cause::UnevenStages), (busy - (busy + doubling) / pcus) * cycle, rounding);
}

TEST(Gap, AddsUpAndTheWhatIfIsThatChipsTime) {
  Random random(2);
  for (int round = 0; round < 30; ++round) {
    ProductSpec spec{.depth = random.between(1, 3), .pmus = random.between(1, 3)};
    for (size_t loop = 0; loop < 3; ++loop) {
      spec.blocks[loop] = random.between(2, 12);
      spec.sizes[loop] = random.between(spec.blocks[loop], 6 * spec.blocks[loop]);
      spec.split[loop] = random.between(1, 2);
    }
    Arch arch = testChip();
    arch.ddr.gigabytesPerSecond = static_cast<double>(random.between(4, 64));
    const Program program = productProgram(spec, arch);
    const Report report = explain(program);
    double sum = report.why.boundSeconds.value_or(0);
    for (const auto &[cause, seconds] : report.why.gap) {
      EXPECT_GE(seconds, 0) << round;
      sum += seconds;
    }
    EXPECT_NEAR(sum, report.seconds, rounding) << round;

    Program better = program;
    better.arch.ddr.gigabytesPerSecond *= 2;
    EXPECT_NEAR(report.why.whatIf.at(Resource::Ddr), explain(better).seconds, cycle) << round;
    better.arch = arch;
    better.arch.network.vectorsPerLink *= 2;
    EXPECT_NEAR(report.why.whatIf.at(Resource::Link), explain(better).seconds, cycle) << round;
    spec.depth *= 2;
    EXPECT_NEAR(report.why.whatIf.at(Resource::BufferDepth),
                explain(productProgram(spec, arch)).seconds, cycle)
        << round;
  }
}

} // namespace
} // namespace sn::test
