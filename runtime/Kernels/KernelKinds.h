// The implementations behind `makeHostKernel`.

#pragma once

#include "runtime/Kernels/HostKernel.h"

namespace sn::kernels {

std::unique_ptr<HostKernel> makeMapKernel(const Kernel &kernel);
/// Computes both sides of every selection.
std::unique_ptr<HostKernel> makeUncutMapKernel(const Kernel &kernel);
std::unique_ptr<HostKernel> makeReduceKernel(const Kernel &kernel);
std::unique_ptr<HostKernel> makeContractKernel(const Kernel &kernel);
/// Loads and stores.
std::unique_ptr<HostKernel> makeCopyKernel(const Kernel &kernel);
/// Gathers and scatters.
std::unique_ptr<HostKernel> makeIndirectKernel(const Kernel &kernel);

} // namespace sn::kernels
