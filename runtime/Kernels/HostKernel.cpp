#include "runtime/Kernels/HostKernel.h"

#include "runtime/Kernels/KernelKinds.h"

namespace sn {
namespace {

Kernel asGuardedCopy(Kernel exchange) {
  for (Loop &loop : exchange.loops)
    loop.reduced = false;
  for (const Affine &chip : exchange.counters)
    exchange.outputs[0].guards.push_back({chip, 1});
  exchange.counters.clear();
  return exchange;
}

} // namespace

void HostCall::advance(size_t loop, int64_t distance) {
  for (std::vector<HostOperand> *operands : {&inputs, &outputs}) {
    for (HostOperand &operand : *operands) {
      operand.address.advance(loop, distance);
      for (LocalAffine &guard : operand.guards)
        guard.advance(loop, distance);
    }
  }
  for (LocalAffine &counter : counters)
    counter.advance(loop, distance);
}

std::unique_ptr<HostKernel> makeHostKernel(const Kernel &kernel) {
  switch (kernel.kind) {
  case KernelKind::Map:
    return kernels::makeMapKernel(kernel);
  case KernelKind::Reduce:
    return kernels::makeReduceKernel(kernel);
  case KernelKind::Contract:
    return kernels::makeContractKernel(kernel);
  case KernelKind::Load:
  case KernelKind::Store:
    return kernels::makeCopyKernel(kernel);
  case KernelKind::Exchange:
    return kernels::makeCopyKernel(asGuardedCopy(kernel));
  case KernelKind::Gather:
  case KernelKind::Scatter:
    return kernels::makeIndirectKernel(kernel);
  }
  __builtin_unreachable();
}

} // namespace sn
