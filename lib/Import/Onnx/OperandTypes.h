// ONNX converts no operand by itself, while the catalogue promotes as PyTorch does. Unchecked, a
// node that breaks ONNX's type constraints would get a meaning that its author never chose.

#pragma once

#include "lib/Import/Onnx/Items.h"

namespace sn::onnx {

/// Throws `Error` if an input is of the wrong kind of number, or differs in type from one that it
/// must agree with. What any opset allows passes.
void checkOperandTypes(std::string_view operatorType, const Items &inputs);

} // namespace sn::onnx
