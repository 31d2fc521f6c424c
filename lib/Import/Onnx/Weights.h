// ONNX stores weights, statistics, masks and scales alike, as initializers. This tells which of
// them training may change.

#pragma once

#include "lib/Import/Onnx/Model.h"

namespace sn::onnx {

/// Whether the operator takes a statistic or a setting there, and never a weight.
bool takesNoWeight(std::string_view operatorType, size_t input);

/// Whether the exporter says that the initializer was a buffer or a constant of its model.
bool isDeclaredNoWeight(const Graph &graph, std::string_view name);

/// Whether these stored elements begin like an additive mask.
bool isMask(DType type, std::string_view bytes);

} // namespace sn::onnx
