// What the compiler finds out about precision by running a model on the user's inputs.

#pragma once

#include "lib/Driver/Trials.h"

namespace sn {

struct Findings {
  /// For the terminal.
  std::string text;
  /// The contents of the files that go beside the PEF, by the endings of their names.
  std::map<std::string, std::string> files;
};

/// Does what the options ask for, if anything, and leaves in them the policy that `auto` chose.
Findings studyPrecision(mlir::ModuleOp model, CompileOptions &options, const Lowering &lower);

/// Ranks the operators by the error that they add on the sample.
void reportNumerics(mlir::ModuleOp model, const CompileOptions &options, const Sample &sample,
                    Trials &trials, Findings &findings);

} // namespace sn
