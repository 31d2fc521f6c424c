// Which pipeline stage runs each operation. Any choice gives the right values, since whatever
// another stage needs is sent to it.

#pragma once

#include "lib/Pipelining/Dataflow.h"
#include "lib/Pipelining/Roofline.h"

namespace sn::pipelining {

using Stages = llvm::DenseMap<mlir::Operation *, int64_t>;

/// Stages one function after another. Later ones follow the weights that they share with earlier
/// ones, so that no chip holds more than its own.
class Stager {
public:
  Stager(const flow::Target &target, bool explain)
      : roofline(target), stageCount(target.pipelineStages), explain(explain) {}

  /// For each placed operation. Reports an error if the forward pass has too few.
  mlir::FailureOr<Stages> assign(const Dataflow &dataflow);

private:
  /// The position in `spine` at which each stage but the first begins.
  std::vector<size_t> cut(const Dataflow &dataflow, llvm::ArrayRef<mlir::Operation *> spine) const;
  void noteHomes(const Dataflow &dataflow, const Stages &stages);

  Roofline roofline;
  int64_t stageCount;
  bool explain;
  /// By their names, the parameters that only one stage reads.
  llvm::DenseMap<mlir::Attribute, int64_t> homes;
};

} // namespace sn::pipelining
