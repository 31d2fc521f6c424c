#pragma once

#include "runtime/Sim/Executor.h"
#include "runtime/Sim/Timing.h"

namespace sn {

/// A program's sections, loaded, with each one's time and plan for values worked out once per
/// distinct situation. A reference to either is valid until an extent changes.
class LoadedProgram {
public:
  /// `program` has no structural defect, and must outlive this. Proves that every access of every
  /// launch stays inside its slot or its argument's region, or throws `Error`.
  explicit LoadedProgram(const Program &program);

  const Program &program() const { return *source; }
  const Fabric &fabric() const { return mesh; }
  const Extents &extents() const { return currentExtents; }
  const Netlist &netlist(int64_t section) const {
    return sections[static_cast<size_t>(section)].netlist;
  }

  void setExtent(std::string_view name, int64_t value);

  const SectionTiming &timing(int64_t section, std::span<const Region> arguments, const Poll &poll,
                              const Speedups &speedups = {});
  std::vector<FiringReport> firings(int64_t section, std::span<const Region> arguments,
                                    int64_t count) const;
  /// Throws `Deadlock` where `timing` does.
  Executor &executor(int64_t section, std::span<const Region> arguments, const Poll &poll);

private:
  struct LoadedSection {
    Netlist netlist;
    std::map<std::pair<std::vector<Memory>, Speedups>, SectionTiming> timings;
    std::map<Aliases, std::unique_ptr<Executor>> executors;
  };

  void checkArguments(const Netlist &netlist, std::span<const Region> arguments) const;

  const Program *source;
  Fabric mesh;
  Extents currentExtents;
  std::vector<LoadedSection> sections;
};

} // namespace sn
