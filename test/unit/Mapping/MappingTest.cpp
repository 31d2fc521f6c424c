#include "lib/Mapping/Nests/LoopSpace.h"
#include "lib/Mapping/Nests/Relays.h"
#include "lib/Mapping/Search/Repeats.h"
#include "runtime/Base/Random.h"

#include <gmock/gmock.h>

namespace sn {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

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

/// A chain of two nests, five layers of four, and two more. Nest `i` writes `bytes[i % 4]`.
NestGraph chainOfLayers(const Shape &bytes) {
  NestGraph graph;
  graph.tensors.resize(1);
  for (size_t nest = 0; nest < 24; ++nest) {
    const bool isLayer = nest >= 2 && nest < 22;
    graph.tensors.push_back({.bytes = bytes[nest % 4]});
    graph.append({.inputs = {nest},
                  .outputs = {nest + 1},
                  .identity = static_cast<int64_t>(isLayer ? nest % 4 : 100 + nest)});
  }
  return graph;
}

TEST(Repeats, ALayerBeginsWhereLeastCrosses) {
  const NestGraph graph = chainOfLayers({10, 10, 1, 10});
  EXPECT_THAT(findRepeats(graph, graph.all(), 8, 8), ElementsAre(FieldsAre(3, 4, 4)));
}

TEST(Repeats, NoLayerIsLeftOutForAFewBytes) {
  const NestGraph graph = chainOfLayers({10, 10, 1, 10});
  EXPECT_THAT(findRepeats(graph, graph.all(), 8, 9), ElementsAre(FieldsAre(2, 4, 5)));
}

Nest mapOver(std::vector<size_t> inputs, size_t output) {
  const Access whole{DType::F32, {8}, {{0, {1}}}};
  return {{.loops = {{8, 8}}, .inputs = std::vector(inputs.size(), whole), .outputs = {whole}},
          std::move(inputs),
          {output}};
}

TEST(Relays, NoBufferHasTooManyReaders) {
  NestGraph graph;
  graph.tensors.resize(13);
  graph.append(mapOver({0}, 1));
  for (size_t output = 2; output < 13; ++output)
    graph.append(mapOver({1, 1}, output));
  const NestRange section{0, 11};
  EXPECT_FALSE(addRelays(graph, section, 21));
  for (const int64_t most : {2, 3, 6, 20}) {
    const NestGraph relayed = addRelays(graph, section, most).value_or(RelayedSection()).graph;
    ASSERT_GT(relayed.nests.size(), section.size());
    std::vector<int64_t> readers(relayed.tensors.size());
    // The last nest lies outside the section, so a store reads the tensor too.
    readers[1] = 1;
    for (const Nest &nest : relayed.nests)
      for (const size_t input : nest.inputs)
        ++readers[input];
    EXPECT_EQ(std::ranges::max(readers), most);
  }
}

TEST(Relays, ASectionKeepsOnlyItsOwnTensors) {
  NestGraph graph;
  graph.tensors.resize(1000);
  graph.append(mapOver({700}, 500));
  graph.append(mapOver({500, 500, 500}, 600));
  const RelayedSection section = addRelays(graph, graph.all(), 2).value_or(RelayedSection());
  EXPECT_THAT(section.wholeTensors, ElementsAre(700, 500, 500, 600));
  EXPECT_EQ(section.graph.tensors.size(), 4);
}

TEST(NestGraph, AnUpdateInPlaceWaitsOnlyForReadersThatItCouldOvertake) {
  const auto companionOfUpdate = [](size_t updateReads, int64_t step) {
    NestGraph graph;
    graph.tensors.resize(4);
    Nest reader = mapOver({0}, 2);
    reader.kernel.inputs[0].indices = {{step < 0 ? 7 : 0, {step}}};
    graph.append(reader);
    Nest update = mapOver({updateReads}, 3);
    update.destinations = {0};
    graph.append(update);
    return graph.earliestCompanions().back();
  };
  EXPECT_EQ(companionOfUpdate(2, 1), 0);
  EXPECT_EQ(companionOfUpdate(2, -1), 1);
  EXPECT_EQ(companionOfUpdate(1, 1), 1);
}

} // namespace
} // namespace sn
