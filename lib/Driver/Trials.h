// Compiles variants of a model and runs them on the simulator, without touching a file.

#pragma once

#include "runtime/Base/Tensor.h"
#include "runtime/Session/Session.h"
#include "sn/Driver/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace sn {

/// Takes an imported module to the end of the last phase, quietly. Throws `Error`.
using Lowering = std::function<void(mlir::OwningOpRef<mlir::ModuleOp> &, const CompileOptions &)>;

/// One set of a model's inputs.
struct Sample {
  /// For messages.
  std::string origin;
  std::map<std::string, TensorView> views;
  /// Keeps the views valid.
  std::vector<Tensor> storage;

  void add(const std::string &name, const Tensor &tensor);
};

/// Throws if a tensor holds a NaN.
Sample readSample(const std::string &path);

/// Runs one step, and returns the outputs in order. They are valid until the next step.
std::vector<TensorView> runStep(Session &session, const Sample &sample);

/// The L2 norm of the difference over that of `expected`. Equal infinities and NaNs do not count;
/// any other makes it infinite.
double relativeError(const TensorView &actual, const TensorView &expected);

/// The position of the first element that passes the test.
std::optional<int64_t> findElement(const TensorView &tensor, bool (*test)(double));

struct LoadedTrial {
  /// Unlike weights, these may differ between variants under one name.
  std::vector<std::vector<std::byte>> constants;
  Session session;
};

class Trials {
public:
  explicit Trials(Lowering lower) : lower(std::move(lower)) {}

  /// The session borrows its weights from this object.
  LoadedTrial load(mlir::OwningOpRef<mlir::ModuleOp> module, const CompileOptions &options);

private:
  Lowering lower;
  /// Weights are the same in all variants, so each is read and converted once per type.
  std::map<std::tuple<std::string, DType, int64_t>, std::vector<std::byte>> weights;
};

/// The options with the model's own types, and nothing rounded stochastically.
CompileOptions withoutRounding(CompileOptions options);

} // namespace sn
