// What a user can ask of precision. `docs/precision.md` explains each field.

#pragma once

#include "sn/Precision/Policy.h"

namespace sn {

struct PrecisionOptions {
  precision::Policy policy;
  /// Every rounding to BF16 on the chip is stochastic.
  bool stochasticResults = false;
  /// So are roundings of the running totals of long contractions.
  bool stochasticAccumulators = false;

  /// If set, a search takes the place of the policy's preset.
  std::optional<double> errorBudget;
  bool numericsReport = false;
  /// Tensor files, each with one set of the model's inputs.
  std::vector<std::string> calibrationInputs;
  std::vector<std::string> validationInputs;
};

} // namespace sn
