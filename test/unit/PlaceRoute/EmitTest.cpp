#include "runtime/Base/Error.h"
#include "sn/Emit/Plot.h"
#include "sn/Emit/ResidentValues.h"
#include "test/unit/PlaceRoute/Pipelines.h"

#include <gmock/gmock.h>

#include <numeric>

namespace sn::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

/// Streams a view of the floats 0, 1, 2, ..., and reads the result back.
std::vector<float> view(size_t stored, DType type, Shape shape, int64_t offset, Shape strides) {
  std::vector<float> source(stored);
  std::iota(source.begin(), source.end(), 0.0F);
  std::vector<float> values;
  streamValues({"w", type, std::move(shape)}, {DType::F32, 4 * offset, std::move(strides)},
               std::as_bytes(std::span(source)), [&](Bytes piece) {
                 for (size_t at = 0; at < piece.size(); at += byteWidth(type))
                   values.push_back(loadScalar(type, &piece[at]).real);
               });
  return values;
}

TEST(ResidentValues, FollowsStridesAndConverts) {
  EXPECT_THAT(view(8, DType::F32, {2, 2}, 3, {2, 1}), ElementsAre(3, 4, 5, 6));
  EXPECT_THAT(view(6, DType::F32, {3, 2}, 0, {1, 3}), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(view(3, DType::F32, {2, 2}, 2, {0, 0}), ElementsAre(2, 2, 2, 2));
  EXPECT_THAT(view(3, DType::F32, {}, 2, {}), ElementsAre(2));
  EXPECT_THAT(view(0, DType::F32, {0, 2}, 0, {2, 1}), ElementsAre());
  // BF16 has 8 significant bits, and ties go to even.
  EXPECT_THAT(view(260, DType::BF16, {3}, 257, {1}), ElementsAre(256, 258, 260));
}

TEST(ResidentValues, ContinuesRowsAcrossPieces) {
  constexpr int64_t side = 1100;
  const std::vector<float> values = view(side * side, DType::F32, {side, side}, 0, {1, side});
  ASSERT_EQ(std::ssize(values), side * side);
  int64_t wrong = 0;
  for (int64_t index = 0; index < side * side; ++index)
    wrong += static_cast<int64_t>(values[index]) != index % side * side + index / side ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

TEST(ResidentValues, RefusesViewsThatLeaveTheirSource) {
  const auto refused = ThrowsMessage<Error>(HasSubstr("'w' lie outside"));
  EXPECT_THAT([] { view(4, DType::F32, {2, 2}, 1, {2, 1}); }, refused);
  EXPECT_THAT([] { view(4, DType::F32, {2}, -1, {1}); }, refused);
  EXPECT_THAT([] { view(4, DType::F32, {2}, 0, {-1}); }, refused);
  EXPECT_THAT([] { view(4, DType::F32, {5}, 0, {int64_t{1} << 62}); }, refused);
}

TEST(Plot, FoldsRepeatsAndKeepsNamesAsText) {
  const Fabric fabric = makeFabric(4, 8, 6);
  Random random(1);
  Section section = placeAndRoute(fillFabric(fabric, 3, 1000, random), fabric);
  section.name = "<script>";
  section.operators = {{"a&b"}};
  section.stages[0].operators = {0};
  Graph graph;
  for (int64_t call = 0; call < 6; ++call)
    graph.launches.push_back(
        {call % 2, {{{Memory::Ddr, 64 * call, 64}, {Memory::Ddr, 64 * (call + 1), 64}}}});
  const Program program{.arch = fabric.arch(), .sections = {section, section}};

  const auto escaped =
      AllOf(HasSubstr("&lt;script&gt;"), HasSubstr("a&amp;b"), Not(HasSubstr("<script>")));
  EXPECT_THAT(plotFloorPlan(fabric, section), AllOf(escaped, HasSubstr("16 of 16 PCUs")));
  // The dashed arc is the value that one repeat hands to the next.
  EXPECT_THAT(plotSectionGraph(program, graph),
              AllOf(escaped, HasSubstr("×3"), HasSubstr("stroke-dasharray")));
}

TEST(Plot, CountsAPcuOnceWhateverItsTurns) {
  Section section;
  section.kernels.resize(1);
  section.stages.resize(2);
  section.units.resize(2);
  section.units[1].stage = 1;
  Graph graph;
  graph.launches.emplace_back().iterations.resize(1);
  EXPECT_THAT(plotSectionGraph({.sections = {section}}, graph), HasSubstr("2 stages, 1 PCUs"));
}

} // namespace
} // namespace sn::test
