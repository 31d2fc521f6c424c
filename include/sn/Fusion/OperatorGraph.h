// A model as rules see it: named operators and who feeds whom. Free of MLIR.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sn::fusion {

/// A position in an `OperatorGraph`.
using OperatorId = size_t;

struct Operator {
  enum class Kind : uint8_t {
    Compute,
    /// Returns its first input in another type.
    Cast,
    /// Returns its first input.
    Identity,
    /// Only changes how elements are addressed.
    View,
    /// A view that repeats or adds elements.
    Expansion,
  };

  /// The traced name. Empty for an operation that no rule can name.
  std::string type;
  /// The earlier operators that it reads. The model's inputs and weights are not operators.
  std::vector<OperatorId> inputs;
  Kind kind = Kind::Compute;
  std::string module;

  bool isLookedThrough() const { return kind == Kind::Cast || kind == Kind::Identity; }
};

/// In program order.
using OperatorGraph = std::vector<Operator>;

} // namespace sn::fusion
