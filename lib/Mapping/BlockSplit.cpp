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
/// On a small chip, the limit is its buffers' PMUs: about this share, each with a vector a cycle.
constexpr double pmuShareOfStage = 0.5;

double streamRateOf(const Arch &arch) {
  const int64_t pmus = arch.tiles * arch.tile.rows * arch.tile.columns / 2;
  return std::min(vectorsPerStage, pmuShareOfStage * static_cast<double>(pmus));
}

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
    for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
      for (const Access &access : *accesses) {
        Port &port = ports.emplace_back(
            Port{access.address(roles.size()), static_cast<double>(byteWidth(access.type))});
        for (size_t loop = 0; loop < roles.size(); ++loop)
          port.blockBytes *=
              access.usesLoop(loop) ? static_cast<double>(kernel.loops[loop].block) : 1;
      }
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

  /// An input or, after those, an output.
  struct Port {
    Affine address;
    /// Of the distinct elements that a block touches.
    double blockBytes = 0;
  };

  /// How often a block's elements pass through the ports.
  struct Passes {
    /// A contraction streams each operand again for every tile of the other.
    std::array<double, 2> ofOperands{1, 1};
    /// Each part of a divided sum sends its own results.
    double ofOutputs = 1;
  };

  double bytesThrough(size_t port, const Passes &passes) const {
    const double count = port >= kernel.inputs.size() ? passes.ofOutputs
                         : port < 2                   ? passes.ofOperands[port]
                                                      : 1;
    return ports[port].blockBytes * count;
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
    Passes passes{.ofOutputs = parts[LoopRole::Summed]};
    if (kernel.kind == KernelKind::Contract)
      passes.ofOperands = speed.passesOverInputs(share);
    const auto vectorsThrough = [&](size_t port) {
      return bytesThrough(port, passes) / static_cast<double>(arch.network.vectorBytes);
    };
    const double outputVectors = vectorsThrough(kernel.inputs.size());
    // The shares of a map can line up with their PMUs, and its traffic then stays local.
    const double streamCycles =
        kernel.kind != KernelKind::Contract
            ? 0
            : (vectorsThrough(0) + vectorsThrough(1) + outputVectors) / streamRateOf(arch);
    const double cycles = std::max({runsOnPcu(kernel.kind) ? speed.cycles(share) : 0,
                                    outputVectors / parts.total(), streamCycles});
    if (cycles >= best.cost)
      return;
    double crowdedCycles = 0;
    for (size_t port = 0; port < ports.size() && runsOnPcu(kernel.kind); ++port)
      crowdedCycles +=
          vectorsThrough(port) * spreadOf(ports[port].address, choice) / vectorsAllToAll;
    const double cost = (std::max(cycles, crowdedCycles) + 0.1 * (streamCycles + crowdedCycles)) *
                        std::pow(parts.total(), leastGain);
    if (cost >= best.cost)
      return;
    best = {cost, cycles, passes, std::vector<int64_t>(roles.size())};
    for (size_t loop = 0; loop < roles.size(); ++loop)
      best.parts[loop] = choice[static_cast<size_t>(roles[loop])]->perLoop[loop];
  }

  BlockSplit describe() const {
    BlockSplit split{best.parts, best.cycles};
    for (size_t port = 0; port < ports.size(); ++port)
      (port < kernel.inputs.size() ? split.inputBytes : split.outputBytes)
          .push_back(bytesThrough(port, best.passes));
    return split;
  }

  const Kernel &kernel;
  const Arch &arch;
  UnitSpeed speed;
  std::vector<LoopRole> roles;
  std::vector<Port> ports;
  struct {
    double cost = HUGE_VAL;
    double cycles = 0;
    Passes passes;
    std::vector<int64_t> parts;
  } best;
};

} // namespace

BlockSplit splitBlock(const Kernel &kernel, const Arch &arch, int64_t units, int64_t copies) {
  return Splitter(kernel, arch).run(units, copies);
}

} // namespace sn
