// What the name of a model's file says. Extensions count in any case.

#pragma once

#include "runtime/Base/Files.h"

#include <algorithm>
#include <cctype>

namespace sn {

/// `extension` is in lower case, with its dot.
inline bool hasExtension(const Path &path, std::string_view extension) {
  return std::ranges::equal(path.extension().native(), extension, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

/// MLIR's text or bytecode.
inline bool isIrFile(const Path &path) {
  return hasExtension(path, ".mlir") || hasExtension(path, ".mlirbc");
}

inline bool isModelFile(const Path &path) {
  return hasExtension(path, ".pt2") || hasExtension(path, ".onnx") || isIrFile(path);
}

} // namespace sn
