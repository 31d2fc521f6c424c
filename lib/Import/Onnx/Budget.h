// Bounds the work that a file can ask for. Loops and calls multiply whatever one node costs, so a
// limit on each node would not do.

#pragma once

#include "lib/Import/Onnx/Model.h"

namespace sn::onnx {

class Budget {
public:
  /// Counts a node or a graph, once for each of its results, and then does as `check`.
  void enter(size_t resultCount = 1);
  /// Operands, attributes and primitives.
  void addParts(int64_t count) { parts += count; }
  /// Of sequences, of attributes, and of tensors that are known at compile time.
  void addElements(int64_t count) { elements += count; }
  /// Throws `Error` if a limit has been passed.
  void check() const;

  int64_t nodeCount() const { return nodes; }

private:
  int64_t nodes = 0;
  int64_t parts = 0;
  int64_t elements = 0;
};

} // namespace sn::onnx
