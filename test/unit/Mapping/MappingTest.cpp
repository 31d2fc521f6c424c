#include "lib/Mapping/BlockSplit.h"
#include "lib/Mapping/LoopSpace.h"
#include "lib/Mapping/Repeats.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Random.h"

#include <gmock/gmock.h>

namespace sn {
namespace {

using testing::ElementsAre;

int64_t valueAt(const Affine &index, const Kernel &kernel, int64_t iteration) {
  int64_t value = index.offset;
  for (size_t loop = kernel.loops.size(); loop-- > 0; iteration /= kernel.loops[loop].size)
    value += index.coefficients[loop] * (iteration % kernel.loops[loop].size);
  return value;
}

TEST(LoopSpace, DividesExactlyOrNotAtAll) {
  Random random(1);
  int divided = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    LoopSpace space;
    Affine index{random.between(-12, 12), {}};
    int64_t iterations = 1;
    for (int loop = 0; loop < 2; ++loop) {
      const int64_t size = random.between(1, 12);
      iterations *= size;
      index = index + space.addLoop(size) * random.between(-6, 6);
    }
    const int64_t modulus = random.between(2, 6);
    const std::optional<LoopSpace::Digits> digits = space.divide(index, modulus, true);
    if (!digits)
      continue;
    ++divided;
    Kernel kernel{.counters = {index, digits->quotient, digits->remainder}};
    space.finish(kernel);
    for (int64_t iteration = 0; iteration < iterations; ++iteration) {
      const int64_t remainder = valueAt(kernel.counters[2], kernel, iteration);
      ASSERT_THAT(remainder, testing::AllOf(testing::Ge(0), testing::Lt(modulus)));
      ASSERT_EQ(valueAt(kernel.counters[1], kernel, iteration) * modulus + remainder,
                valueAt(kernel.counters[0], kernel, iteration));
    }
  }
  EXPECT_GT(divided, 200);
}

TEST(TaskGraph, ASkipEdgeGetsASlotPerStageThatItSkips) {
  TaskGraph graph;
  graph.tasks.resize(4);
  graph.channels = {{0, 1, 16}, {1, 2, 16}, {2, 3, 16}, {0, 3, 16}};
  std::vector<int64_t> depths;
  graph.findDepths(depths);
  EXPECT_THAT(depths, ElementsAre(2, 2, 2, 4));
}

TEST(TaskGraph, ASkipEdgeAroundAWholeTensorMustHoldItToo) {
  TaskGraph graph;
  graph.tasks.resize(3);
  graph.channels = {{0, 1, 16}, {1, 2, 1}, {0, 2, 16}};
  EXPECT_TRUE(graph.canFinish(Shape{1, 1, 16}));
  EXPECT_FALSE(graph.canFinish(Shape{2, 1, 15}));
}

TEST(TaskGraph, ItsDepthsNeverDeadlock) {
  Random random(2);
  for (int trial = 0; trial < 500; ++trial) {
    TaskGraph graph;
    graph.tasks.resize(static_cast<size_t>(random.between(2, 12)));
    for (size_t consumer = 1; consumer < graph.tasks.size(); ++consumer)
      for (int64_t inputs = random.below(4); inputs > 0; --inputs)
        graph.channels.push_back({static_cast<size_t>(random.below(static_cast<int64_t>(consumer))),
                                  consumer,
                                  static_cast<double>(random.between(1, 3) << random.below(5))});
    std::vector<int64_t> depths;
    graph.findDepths(depths);
    ASSERT_TRUE(graph.canFinish(depths)) << "trial " << trial;
  }
}

TEST(BlockSplit, AProductUsesItsUnitsWell) {
  const Arch arch = loadArch("sn30");
  auto matrix = [](DType type, const Shape &rows, const Shape &columns) {
    return Access{type, {4096, 4096}, {{0, rows}, {0, columns}}};
  };
  const Kernel product{
      KernelKind::Contract,
      {{4096, 4096}, {4096, 4096}, {4096, 4096, true}},
      {matrix(DType::BF16, {1, 0, 0}, {0, 0, 1}), matrix(DType::BF16, {0, 1, 0}, {0, 0, 1})},
      {matrix(DType::F32, {1, 0, 0}, {0, 1, 0})}};
  for (const int64_t units : {1, 7, 100, 1280}) {
    const BlockSplit split = splitBlock(product, arch, units);
    const double ideal = 4096.0 * 4096 * 4096 / static_cast<double>(192 * units);
    EXPECT_LE(elementCount(split.parts), units);
    EXPECT_THAT(split.cycles, testing::AllOf(testing::Ge(ideal), testing::Le(1.1 * ideal)))
        << units;
  }
}

TEST(Repeats, ALayerBeginsWhereLeastCrosses) {
  NestGraph graph;
  std::vector<int64_t> liveBytes;
  for (int64_t nest = 0; nest < 24; ++nest) {
    const bool isLayer = nest >= 2 && nest < 22;
    graph.nests.push_back({.identity = isLayer ? nest % 4 : 100 + nest});
    liveBytes.push_back(nest % 4 == 3 ? 1 : 10);
  }
  const std::vector<Repeat> repeats = findRepeats(graph, graph.all(), liveBytes, 8);
  ASSERT_EQ(repeats.size(), 1);
  EXPECT_THAT(repeats[0], testing::FieldsAre(3, 4, 4));
}

} // namespace
} // namespace sn
