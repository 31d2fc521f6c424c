#include "runtime/Base/Error.h"
#include "runtime/Session/Session.h"
#include "runtime/Sim/GroupSizes.h"
#include "test/unit/Sim/ProgramBuilder.h"

#include <gmock/gmock.h>

#include <numeric>

namespace sn::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

int64_t sumOf(const GroupSizes &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

/// A product of 4 by 4 by 8, whose sum ends at the extent `filled`.
Program filledProduct() {
  Program program = productProgram({{4, 4, 8}, {4, 4, 8}});
  program.extents["filled"] = 8;
  program.sections[0].kernels[2].loops[2].extent = "filled";
  return program;
}

TEST(Ragged, EachRowEndsAtItsOwnLength) {
  Program program = filledProduct();
  program.sections[0].kernels[2].loops[0].selects = true;
  Session session(program, {}, {.timingOnly = true, .checkLegality = false});
  session.setExtent("filled", std::vector<int64_t>{8, 1, 3, 3});
  EXPECT_EQ(session.report().flops, 2 * 4 * (8 + 1 + 3 + 3));
  session.setExtent("filled", 8);
  EXPECT_EQ(session.report().flops, 2 * 4 * 4 * 8);
}

TEST(Ragged, EachRowNeedsALength) {
  Program program = filledProduct();
  program.sections[0].kernels[2].loops[0].selects = true;
  Session session(program, {}, {.timingOnly = true, .checkLegality = false});
  const std::vector<int64_t> lengths{8, 1, 3};
  EXPECT_THAT([&] { session.setExtent("filled", lengths); },
              ThrowsMessage<Error>(HasSubstr("3 lengths for 4 sequences")));
  EXPECT_EQ(session.report().flops, 2 * 4 * 4 * 8);
}

TEST(Ragged, ALoopOverBlocksEndsWithTheBlockThatHoldsTheExtent) {
  Program program = filledProduct();
  program.extents["filled"] = 80;
  program.sections[0].kernels[2].loops[2].extentUnit = 10;
  Session session(program, {}, {.timingOnly = true, .checkLegality = false});
  session.setExtent("filled", 21);
  EXPECT_EQ(session.report().flops, 2 * 4 * 4 * 3);
}

TEST(Ragged, EachGroupBeginsATile) {
  const Grouping grouping{.rows = 12, .groups = 4, .tileRows = 4, .parts = 1};
  EXPECT_THAT(rowsOfTiles(grouping, {9, 0, 1, 2}), ElementsAre(4, 4, 1, 1, 2));
  EXPECT_EQ(std::ssize(rowsOfTiles(grouping, {5, 5, 1, 1})), grouping.tiles());
}

TEST(Ragged, TheBusiestPartCounts) {
  const Grouping grouping{.rows = 12, .groups = 4, .tileRows = 4, .parts = 2};
  EXPECT_THAT(rowsOfTiles(grouping, {1, 2, 9, 0}), ElementsAre(4, 4, 1));
}

TEST(Ragged, ALoadPlacesEveryRow) {
  const Grouping grouping{.rows = 4000, .groups = 8, .tileRows = 64, .parts = 1};
  const GroupSizes even = GroupLoad().sizesOf(grouping, 0);
  const GroupSizes skewed = GroupLoad("zipf:2").sizesOf(grouping, 0);
  EXPECT_EQ(sumOf(even), grouping.rows);
  EXPECT_EQ(sumOf(skewed), grouping.rows);
  // The means are 500 and 2,619, with standard deviations of 21 and 30.
  EXPECT_LT(std::ranges::max(even), 600);
  EXPECT_GT(std::ranges::max(skewed), 2450);
  EXPECT_THAT([] { return GroupLoad("zipf:x"); }, ThrowsMessage<Error>(HasSubstr("exponent")));
}

} // namespace
} // namespace sn::test
