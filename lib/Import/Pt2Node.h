// What a node of a .pt2 graph says about itself.

#pragma once

#include "runtime/Base/Json.h"
#include "sn/Catalog/Builder.h"

namespace sn::pt2 {

struct Target {
  /// Such as `aten` or `higher_order`; empty for Python's own arithmetic on sizes.
  std::string library;
  /// As it was traced, such as `add_`.
  std::string tracedName;
  /// Of the functional form, such as `add`.
  std::string name;
  std::string overload;

  bool inPlace() const { return name != tracedName; }
};

/// Splits `torch.ops.aten.add_.Tensor`.
Target parseTarget(std::string_view text);

/// The node's module, and its innermost Python frame outside PyTorch, or else its innermost.
catalog::Origin originOf(JsonView node, const Target &target);

/// The one member of a value of one of the schema's unions.
std::pair<std::string_view, JsonView> unionMember(JsonView value);

/// A name for each leaf of the model's result: `output`, `output_1`, or its keys, such as `logits`.
/// None if the file does not describe the result.
std::vector<std::string> outputNamesOf(JsonView graphModule);

} // namespace sn::pt2
