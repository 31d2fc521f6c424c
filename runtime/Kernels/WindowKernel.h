// Short reductions of floats, kept in registers: pooling and depthwise convolution, among others.

#pragma once

#include "runtime/Kernels/LoopNest.h"
#include "runtime/Kernels/WindowRoutines.h"

namespace sn::kernels {

class WindowKernel {
public:
  /// Null unless the reduction combines, with one instruction, an input or the product of two.
  static std::unique_ptr<WindowKernel> make(const Kernel &reduction);

  WindowKernel(const Kernel &reduction, Opcode combiner);

  /// False, with nothing done, unless the call is unguarded, has few terms for each element, and
  /// has a dimension along which vectors can run.
  bool tryRun(const HostCall &call, Workers &workers);

private:
  void listTaps(const Operand &values, const Operand &weights);

  LoopNest nest;
  Opcode combiner;
  float initial;
  std::vector<Tap> taps;
};

} // namespace sn::kernels
