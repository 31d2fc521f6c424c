#pragma once

#include "sn/Fusion/RuleWriter.h"

#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace sn::fusion {

/// Remembers a model's operators, to write its sections as rules once they are formed.
class RuleRecorder {
public:
  /// Throws if the module has no composites that know their origin.
  explicit RuleRecorder(mlir::ModuleOp imported);

  /// Takes the forward launches of a module in the flow dialect, in place of any earlier ones.
  void recordLaunches(mlir::ModuleOp mapped);
  WrittenRules write() const { return writeRules(graph, launches); }

private:
  OperatorGraph graph;
  std::map<int64_t, OperatorId> idByOrdinal;
  std::vector<std::vector<OperatorId>> launches;
};

} // namespace sn::fusion
