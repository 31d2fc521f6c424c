// Reads ONNX models.

#pragma once

#include "sn/Import/Pt2.h"

namespace sn {

/// Computes at compile time. It lets its argument fill an empty function that has no inputs. If
/// that returns true, it runs the function and gives each output's stored elements, row-major.
using ConstantEvaluator =
    std::function<std::vector<std::string>(const std::function<bool(catalog::Builder &)> &)>;

/// By the file's first bytes. Only if they fit no format of ours does its name decide.
bool isOnnxFile(const std::filesystem::path &path);

/// Builds the model's graph, one composite per node that does not fold into a constant. The weights
/// stay in their files. Throws `Error` if a file is damaged or uses what is not supported.
ImportResult importOnnx(const std::filesystem::path &path, const ImportOptions &options,
                        catalog::Builder &builder, const ConstantEvaluator &evaluate);

/// Each supported ONNX operator, with the name that rules and reports know it by. That is empty if
/// it is resolved at compile time, and `{}` in it stands for the number of spatial dimensions.
std::map<std::string, std::string> onnxOperators();

} // namespace sn
