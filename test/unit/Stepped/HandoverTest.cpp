// The simulator's handovers against the dependences that a walk of every address finds.

#include "runtime/Base/Random.h"
#include "runtime/Sim/Bounds.h"
#include "runtime/Sim/Handovers.h"
#include "test/unit/Stepped/Dependences.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace sn::test {
namespace {

using Iterations = std::vector<std::vector<Region>>;

/// How a transfer goes through one dimension of its array.
struct Axis {
  int64_t size = 1;
  int64_t block = 1;
  int64_t stride = 1;
  int64_t offset = 0;
  /// With it there is a loop over the blocks, and one within each that goes so far past its end.
  std::optional<int64_t> halo;
  bool hasExtent = false;
  /// Its loop comes after those of lower rank.
  int64_t rank = 0;
};

struct Sweep {
  /// The last is no dimension: it goes through the same elements again.
  std::vector<Axis> axes;
  DType type = DType::F32;
  bool isIndirect = false;
};

Sweep randomSweep(Random &random) {
  Sweep sweep;
  for (int64_t dim = 0, dims = random.between(1, 3); dim < dims; ++dim) {
    const int64_t size = random.between(2, 8);
    sweep.axes.push_back({.size = size,
                          .block = random.between(1, size),
                          .stride = random.below(5) == 0 ? -1 : 1,
                          .halo = random.below(2) == 0 ? std::optional(0) : std::nullopt,
                          .hasExtent = random.below(5) == 0,
                          .rank = random.below(4) == 0 ? random.below(4) : dim});
  }
  sweep.axes.push_back({.rank = random.below(4)});
  return sweep;
}

void vary(Sweep &sweep, Random &random) {
  std::vector<Axis> &axes = sweep.axes;
  const int64_t dims = std::ssize(axes) - 1;
  Axis &axis = axes[random.below(dims)];
  Axis &last = axes[dims - 1];
  const std::vector<std::function<void()>> changes = {
      [&] { axis.block = random.between(1, axis.size); },
      [&] { axis.stride *= random.below(3) == 0 ? 2 : -1; },
      [&] { axis.offset = random.between(-2, 2); }, [&] { axis.halo = random.between(0, 2); },
      [&] { axis.hasExtent = !axis.hasExtent; }, [&] { axis.rank = random.below(4); },
      [&] { axes.back().size = 2; }, [&] { sweep.isIndirect = random.below(3) == 0; },
      // The rest see the same bytes as another array.
      [&] {
        std::swap(axis.size, last.size);
        std::swap(axis.block, last.block);
      },
      [&] {
        if (dims == 1)
          return;
        axes[dims - 2].size *= last.size;
        axes[dims - 2].block *= last.size;
        axes.erase(axes.begin() + dims - 1);
      },
      [&] {
        if (std::exchange(sweep.type, DType::BF16) == DType::BF16)
          return;
        last.size *= 2;
        last.block *= 2;
      }};
  changes[random.below(std::ssize(changes))]();
}

Kernel kernelOf(const Sweep &sweep, bool writes) {
  const size_t count = sweep.axes.size();
  std::vector<std::pair<int64_t, size_t>> order;
  order.reserve(count);
  for (const Axis &axis : sweep.axes)
    order.emplace_back(axis.rank, order.size());
  std::ranges::sort(order);
  Kernel kernel{writes ? KernelKind::Store : KernelKind::Load, std::vector<Loop>(2 * count)};
  Access array{sweep.type, Shape(count - 1), std::vector<Affine>(count - 1)};
  for (size_t loop = 0; loop < count; ++loop) {
    const size_t dim = order[loop].second;
    const auto [size, block, stride, offset, halo, hasExtent, rank] = sweep.axes[dim];
    Affine index{offset + (stride < 0 ? size - 1 : 0), Shape(2 * count)};
    kernel.loops[loop] = halo ? Loop{ceilDiv(size, block), 1} : Loop{size, block};
    kernel.loops[loop].extent = hasExtent ? "length" : "";
    index.coefficients[loop] = halo ? stride * block : stride;
    if (halo) {
      kernel.loops[count + loop] = {block + *halo, block + *halo};
      index.coefficients[count + loop] = stride;
    }
    if (dim + 1 < count) {
      array.shape[dim] = size;
      array.indices[dim] = index;
      array.guards.push_back({index, size});
    }
  }
  kernel.inputs = kernel.outputs = {array};
  if (sweep.isIndirect) {
    kernel.kind = writes ? KernelKind::Scatter : KernelKind::Gather;
    kernel.indirections = {{1, 0}};
  }
  return kernel;
}

/// The second argument lags behind the first, through copies that are all different or are used in
/// turn. Some regions lie elsewhere, and overlap others in part.
Iterations randomRegions(int64_t bytes, Random &random) {
  const int64_t copies = random.below(2) == 0 ? 16 : random.between(1, 3);
  const int64_t lag = random.between(0, 2);
  const bool hasStrays = random.below(4) == 0;
  Iterations iterations(random.between(2, 6));
  for (int64_t number = 2; std::vector<Region> &arguments : iterations) {
    for (const int64_t copy : {number % copies, (number - lag) % copies})
      arguments.push_back(
          {Memory::Ddr,
           hasStrays && random.below(4) == 0 ? 4 * random.below(2 * bytes) : copy * bytes, bytes});
    ++number;
  }
  return iterations;
}

int64_t tokensOf(const Kernel &kernel, size_t level, const ExtentValues &extents) {
  return elementCount(std::span<const int64_t>(tripCountsOf(kernel, extents)).first(level));
}

TEST(Handovers, KeepEveryDependenceAndAreSeldomCoarserThanNeeded) {
  int divisible = 0;
  int finest = 0;
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::array<Sweep, 2> sweeps;
    sweeps.fill(randomSweep(random));
    for (int64_t count = random.between(0, 3); count > 0; --count)
      vary(sweeps[random.below(2)], random);
    const std::array kernels{kernelOf(sweeps[0], true), kernelOf(sweeps[1], random.below(5) == 0)};
    for (const Kernel &kernel : kernels)
      ASSERT_EQ(findOverrun(kernel, kernel.offChipAccess(), true), std::nullopt);
    const Netlist netlist{
        .stages = {{.kernel = &kernels[0], .argument = 0}, {.kernel = &kernels[1], .argument = 1}}};
    const Access &array = kernels[0].offChipAccess();
    const Iterations iterations =
        randomRegions(elementCount(array.shape) * byteWidth(array.type), random);
    const ExtentValues extents{{"length", random.between(1, 12)}};

    const std::vector<Handover> handovers = findOverlap(netlist, iterations).handovers;
    for (const Dependence &dependence : findDependences(netlist, extents, iterations)) {
      const auto handover = std::ranges::find(handovers, dependence.earlier.stage, &Handover::from);
      ASSERT_NE(handover, handovers.end());
      const int64_t tokens = tokensOf(kernels[handover->from], handover->fromLevel, extents);
      ASSERT_EQ(tokens, tokensOf(kernels[handover->to], handover->toLevel, extents));
      const int64_t distance = dependence.later.iteration - dependence.earlier.iteration;
      ASSERT_LE(handover->distance, distance);
      // A token from a later iteration says that the earlier ones are complete.
      if (handover->distance < distance)
        continue;
      ASSERT_TRUE(dependence.staysWithin(tokens));
      divisible += dependence.commonTrips > 1;
      finest += dependence.commonTrips > 1 && tokens == dependence.commonTrips;
    }
  }
  fmt::print("{} of {} dependences that allow several tokens get the most\n", finest, divisible);
  EXPECT_GT(divisible, 5000);
  EXPECT_GT(finest, 0.8 * divisible);
}

/// A store and a load of four blocks, and the addresses that each iteration gives them.
std::vector<Handover> handoversAt(const std::vector<std::array<int64_t, 2>> &addresses,
                                  Memory loadsFrom = Memory::Ddr, bool stores = true) {
  const Sweep sweep{{{.size = 16, .block = 4}, {.rank = 1}}};
  const std::array kernels{kernelOf(sweep, stores), kernelOf(sweep, false)};
  Iterations iterations;
  for (const auto [first, second] : addresses)
    iterations.push_back({{Memory::Ddr, first, 64}, {loadsFrom, second, 64}});
  return findOverlap({.stages = {{.kernel = &kernels[0], .argument = 0},
                                 {.kernel = &kernels[1], .argument = 1}}},
                     iterations)
      .handovers;
}

TEST(Handovers, AreOnlyWhereAWriteMeetsAnotherIteration) {
  const std::vector<Handover> none;
  EXPECT_EQ(handoversAt({{64, 0}, {128, 64}}), (std::vector<Handover>{{0, 1, 1, 1}}));
  EXPECT_EQ(handoversAt({{64, 0}, {128, 64}}, Memory::Hbm), none);
  EXPECT_EQ(handoversAt({{64, 0}, {128, 64}}, Memory::Ddr, /*stores=*/false), none);
  EXPECT_EQ(handoversAt({{0, 0}, {64, 64}, {128, 128}}), none);
  EXPECT_EQ(handoversAt({{0, 64}, {0, 64}}), none);
}

TEST(Handovers, ReachNoFurtherBackThanTheNearestDependence) {
  EXPECT_EQ(handoversAt({{128, 0}, {192, 64}, {256, 128}}),
            (std::vector<Handover>{{0, 1, 1, 1, 2}}));
  // The last load takes a part of what was stored long before, which needs no coarser tokens.
  EXPECT_EQ(handoversAt({{64, 0}, {256, 64}, {512, 256}, {768, 96}}),
            (std::vector<Handover>{{0, 1, 1, 1, 1}}));
  EXPECT_EQ(handoversAt({{64, 0}, {256, 96}}), (std::vector<Handover>{{0, 1, 0, 0, 1}}));
}

} // namespace
} // namespace sn::test
