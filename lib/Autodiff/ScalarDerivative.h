// Reverse-mode derivatives of scalar programs.

#pragma once

#include "lib/Autodiff/Conventions.h"
#include "runtime/Base/ScalarProgram.h"

namespace sn::autodiff {

/// A program that gives the gradient of one argument of another, and reads only what it needs.
struct ScalarDerivative {
  struct Source {
    enum class Kind : uint8_t { Argument, Result, ResultGradient } kind;
    size_t index;
  };

  ScalarProgram program;
  /// What each argument of `program` is in the original.
  std::vector<Source> sources;
};

/// `hasGradient` has an entry per result. Gives nothing if no gradient reaches the argument. A
/// value that a `Select` passes over adds exactly 0, even if its own derivative is not finite.
std::optional<ScalarDerivative> differentiate(const ScalarProgram &program, size_t argument,
                                              const std::vector<bool> &hasGradient,
                                              const Conventions &conventions);

} // namespace sn::autodiff
