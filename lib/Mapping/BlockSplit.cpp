#include "lib/Mapping/BlockSplit.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace sn {
namespace {

/// A division must be this much better than one with fewer parts.
constexpr double leastGain = 0.02;
/// Interleaved shares crowd the links, so they must be this many times smaller to be chosen.
constexpr double interleavingCost = 1.3;
/// About what the streams of one stage carry before they crowd the links, in vectors a cycle.
constexpr double vectorsPerStage = 48;

/// The same if every unit exchanges data with every PMU of a buffer.
constexpr double vectorsAllToAll = 8;

/// A way to divide the loops of one role.
struct Division {
  int64_t parts = 1;
  /// Of the largest share.
  int64_t volume = 1;
  std::vector<int64_t> perLoop;
  /// A share is not one run of addresses, so each PMU must reach many units.
  bool interleaves = false;
};

/// The loops of a role, from the longest stride to the shortest in the access that has them all.
std::vector<size_t> inMemoryOrder(const Kernel &kernel, std::span<const LoopRole> roles,
                                  LoopRole role) {
  const bool byInput =
      !kernel.inputs.empty() && (kernel.kind == KernelKind::Reduce || role == LoopRole::Summed);
  const Affine address = (byInput ? kernel.inputs : kernel.outputs).front().address(roles.size());
  std::vector<size_t> loops;
  for (size_t loop = 0; loop < roles.size(); ++loop)
    if (roles[loop] == role && kernel.loops[loop].block > 1)
      loops.push_back(loop);
  std::ranges::stable_sort(loops, std::greater{},
                           [&](size_t loop) { return std::abs(address.coefficients[loop]); });
  return loops;
}

/// The divisions that no other beats, by rising number of parts.
std::vector<Division> divisionsOf(const Kernel &kernel, std::span<const LoopRole> roles,
                                  LoopRole role, int64_t units) {
  std::vector<Division> front{{.perLoop = std::vector<int64_t>(roles.size(), 1)}};
  for (size_t loop : inMemoryOrder(kernel, roles, role)) {
    struct Option {
      int64_t parts, volume, ofLoop;
      size_t base;
      bool interleaves;

      double cost() const {
        return static_cast<double>(volume) * (interleaves ? interleavingCost : 1);
      }
    };
    const int64_t block = kernel.loops[loop].block;
    std::vector<Option> options;
    for (size_t base = 0; base < front.size(); ++base) {
      const Division &outer = front[base];
      for (int64_t parts = 1; parts <= block && parts * outer.parts <= units; ++parts)
        if (parts == 1 || ceilDiv(block, parts) < ceilDiv(block, parts - 1))
          options.push_back({parts * outer.parts, ceilDiv(block, parts) * outer.volume, parts, base,
                             outer.interleaves || (parts > 1 && outer.volume > 1)});
    }
    std::ranges::sort(options, {}, [](const Option &option) {
      return std::tuple(option.parts, option.cost(), option.ofLoop);
    });
    std::vector<Division> next;
    double leastCost = HUGE_VAL;
    for (const Option &option : options)
      if (option.cost() < (1 - leastGain) * leastCost) {
        leastCost = option.cost();
        next.push_back(
            {option.parts, option.volume, front[option.base].perLoop, option.interleaves});
        next.back().perLoop[loop] = option.ofLoop;
      }
    front = std::move(next);
  }
  return front;
}

class Splitter {
public:
  Splitter(const Kernel &kernel, const Arch &arch)
      : kernel(kernel), arch(arch), speed(kernel, arch), roles(loopRolesOf(kernel)) {
    for (size_t loop = 0; loop < roles.size(); ++loop)
      block[roles[loop]] *= static_cast<double>(kernel.loops[loop].block);
    if (kernel.kind == KernelKind::Contract)
      addresses = {kernel.inputs[0].address(roles.size()), kernel.inputs[1].address(roles.size()),
                   kernel.outputs[0].address(roles.size())};
  }

  BlockSplit run(int64_t units, int64_t copies) {
    auto batches = divisionsOf(kernel, roles, LoopRole::Batch, units);
    std::erase_if(batches, [least = std::min(copies, batches.back().parts)](const Division &batch) {
      return batch.parts < least;
    });
    const auto rows = divisionsOf(kernel, roles, LoopRole::Rows, units);
    const auto columns = divisionsOf(kernel, roles, LoopRole::Columns, units);
    int64_t leastSumParts = 1;
    for (const Division &sum : divisionsOf(kernel, roles, LoopRole::Summed, units)) {
      if (sum.parts < leastSumParts)
        continue;
      leastSumParts = 2 * sum.parts;
      for (const Division &batch : batches)
        for (const Division &row : rows) {
          const int64_t left = units / (sum.parts * batch.parts * row.parts);
          if (left == 0)
            break;
          // The finest division that fits may be no faster than the next, after padding.
          auto column = std::ranges::upper_bound(columns, left, {}, &Division::parts);
          for (int tries = 0; tries < 3 && column != columns.begin(); ++tries)
            consider({&batch, &row, &*--column, &sum});
        }
    }
    return describe();
  }

private:
  using Choice = std::array<const Division *, 4>;

  struct Traffic {
    std::array<double, 2> inputs{};
    double outputElements = 0;
  };

  /// Of a contraction's operands, and of any kernel's partial results.
  Traffic trafficOf(const Volumes &share, const Volumes &parts) const {
    Traffic traffic{.outputElements =
                        block.total() / block[LoopRole::Summed] * parts[LoopRole::Summed]};
    if (kernel.kind != KernelKind::Contract)
      return traffic;
    const std::array<double, 2> passes = speed.passesOverInputs(share);
    const std::array<LoopRole, 2> absent{LoopRole::Columns, LoopRole::Rows};
    for (size_t input = 0; input < 2; ++input)
      traffic.inputs[input] = block.total() / block[absent[input]] * passes[input] *
                              static_cast<double>(byteWidth(kernel.inputs[input].type));
    return traffic;
  }

  /// The part of a block's addresses between the first and the last of one share.
  double spreadOf(const Affine &address, const Choice &choice) const {
    int64_t ofShare = 1;
    int64_t ofBlock = 1;
    for (size_t loop = 0; loop < roles.size(); ++loop) {
      const int64_t stride = std::abs(address.coefficients[loop]);
      const int64_t size = kernel.loops[loop].block;
      ofShare +=
          stride * (ceilDiv(size, choice[static_cast<size_t>(roles[loop])]->perLoop[loop]) - 1);
      ofBlock += stride * (size - 1);
    }
    return static_cast<double>(ofShare) / static_cast<double>(ofBlock);
  }

  void consider(const Choice &choice) {
    Volumes share;
    Volumes parts;
    for (size_t role = 0; role < choice.size(); ++role) {
      share.byRole[role] = static_cast<double>(choice[role]->volume);
      parts.byRole[role] = static_cast<double>(choice[role]->parts);
    }
    const Traffic traffic = trafficOf(share, parts);
    const auto vectorBytes = static_cast<double>(arch.network.vectorBytes);
    const double outputVectors = traffic.outputElements *
                                 static_cast<double>(byteWidth(kernel.outputs[0].type)) /
                                 vectorBytes;
    // The shares of a map line up with their PMUs, so its traffic stays local.
    const double streamCycles =
        kernel.kind != KernelKind::Contract
            ? 0
            : ((traffic.inputs[0] + traffic.inputs[1]) / vectorBytes + outputVectors) /
                  vectorsPerStage;
    const double cycles = std::max({runsOnPcu(kernel.kind) ? speed.cycles(share) : 0,
                                    outputVectors / parts.total(), streamCycles});
    if (cycles >= best.cost)
      return;
    const std::array<double, 3> vectors{traffic.inputs[0] / vectorBytes,
                                        traffic.inputs[1] / vectorBytes, outputVectors};
    double crowdedCycles = 0;
    for (size_t port = 0; port < addresses.size(); ++port)
      crowdedCycles += vectors[port] * spreadOf(addresses[port], choice) / vectorsAllToAll;
    const double cost = (std::max(cycles, crowdedCycles) + 0.1 * (streamCycles + crowdedCycles)) *
                        std::pow(parts.total(), leastGain);
    if (cost >= best.cost)
      return;
    best = {cost, cycles, traffic, std::vector<int64_t>(roles.size())};
    for (size_t loop = 0; loop < roles.size(); ++loop)
      best.parts[loop] = choice[static_cast<size_t>(roles[loop])]->perLoop[loop];
  }

  BlockSplit describe() const {
    BlockSplit split{best.parts, best.cycles};
    for (size_t input = 0; input < kernel.inputs.size(); ++input) {
      const Access &access = kernel.inputs[input];
      auto bytes = static_cast<double>(byteWidth(access.type));
      for (size_t loop = 0; loop < roles.size(); ++loop)
        bytes *= access.usesLoop(loop) ? static_cast<double>(kernel.loops[loop].block) : 1;
      split.inputBytes.push_back(kernel.kind == KernelKind::Contract ? best.traffic.inputs[input]
                                                                     : bytes);
    }
    for (const Access &access : kernel.outputs)
      split.outputBytes.push_back(best.traffic.outputElements *
                                  static_cast<double>(byteWidth(access.type)));
    return split;
  }

  const Kernel &kernel;
  const Arch &arch;
  UnitSpeed speed;
  std::vector<LoopRole> roles;
  Volumes block;
  /// Of a contraction's inputs and output.
  std::vector<Affine> addresses;
  struct {
    double cost = HUGE_VAL;
    double cycles = 0;
    Traffic traffic;
    std::vector<int64_t> parts;
  } best;
};

} // namespace

BlockSplit splitBlock(const Kernel &kernel, const Arch &arch, int64_t units, int64_t copies) {
  return Splitter(kernel, arch).run(units, copies);
}

} // namespace sn
