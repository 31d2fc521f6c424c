// Runs the body of a map or a reduction on tiles of a call.

#pragma once

#include "runtime/Kernels/LoopNest.h"
#include "runtime/Kernels/VectorProgram.h"

namespace sn::kernels {

class Body {
public:
  explicit Body(ScalarProgram program) : program(std::move(program)) {}

  /// The form that suits the nest, whose dimension 0 runs along a row. With `rowByRow` it will
  /// run on one row at a time. Valid until the next call.
  const VectorProgram &specialise(const LoopNest &nest, bool rowByRow);

private:
  ScalarProgram program;
  std::vector<VectorProgram> forms;
};

/// A rough time for the whole call on one thread.
int64_t estimateCycles(const LoopNest &nest, int64_t stepsPerElement);

/// One thread's state.
class BodyRunner {
public:
  /// With `copiesInputs`, a tile's inputs may be overwritten while its results are computed.
  BodyRunner(const LoopNest &nest, const VectorProgram &program, Scratch &scratch,
             bool copiesInputs = false);

  /// Leaves the results in `frame`, in the order of `layout`.
  void run(Box &tile);

  Frame frame;
  LocalAffine layout;

private:
  void bindArguments(Box &tile, bool perRow);

  const LoopNest *nest;
  const VectorProgram *program;
  bool copiesInputs;
};

} // namespace sn::kernels
