// The whole compiler, from a model's file to a PEF. Free of MLIR's headers.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Program/Program.h"
#include "sn/Driver/Options.h"

#include <functional>

namespace sn {

/// Receives what the compiler has to say on the way. Each message starts with its place, if it has
/// one.
struct CompileListener {
  std::function<void(const std::string &)> onWarning;
  /// Only called if `CompileOptions::explain` is set.
  std::function<void(const std::string &)> onExplanation;
};

struct CompileResult {
  /// The PEF, or the IR if the compiler was told to stop early.
  Path file;
  std::optional<Program> program;
  std::vector<Path> plots;
  /// What `auto` and the numerics report found, as lines of text, and the files that they wrote.
  std::string findings;
  std::vector<Path> findingFiles;
};

/// Writes `FOLDER/NAME/NAME.pef` with its summary and log. Throws `Error`, and then leaves earlier
/// results as they were.
CompileResult compile(const CompileOptions &options, const CompileListener &listener);

/// Only reads the model, and writes nothing. Throws one `Error` that lists all that it lacks.
void checkModel(const CompileOptions &options, const CompileListener &listener);

/// A line for each PyTorch and ONNX operator that models may use.
std::string listOperators();

} // namespace sn
