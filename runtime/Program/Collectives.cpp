#include "runtime/Program/Collectives.h"

#include <cmath>

namespace sn {

std::vector<Collective> findCollectives(const Section &section) {
  std::map<int64_t, const Kernel *> kernels;
  for (const StageUnit &unit : section.units)
    kernels[unit.stage] = &section.kernels[static_cast<size_t>(unit.kernel)];
  std::vector<Collective> collectives;
  for (const auto &[stage, kernel] : kernels) {
    if (kernel->kind != KernelKind::Exchange)
      continue;
    double bytes = linkBytesPerIteration(*kernel);
    for (const Loop &loop : kernel->loops)
      bytes *= static_cast<double>(loop.size);
    // The stage is named after its collective, with a number.
    const std::string &name = section.stages[static_cast<size_t>(stage)].name;
    collectives.push_back({name.substr(0, name.find_first_of("0123456789")), std::llround(bytes)});
  }
  return collectives;
}

} // namespace sn
