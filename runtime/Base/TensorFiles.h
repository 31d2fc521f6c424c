// Named tensors in `.safetensors` and `.npz` files.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Base/Tensor.h"

#include <map>

namespace sn {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  /// Only safetensors has any.
  std::map<std::string, std::string> metadata;
  /// The mapped files in which tensors may lie.
  std::vector<std::shared_ptr<const MappedFile>> sources;

  /// Throws if one of them has been overwritten. Call it after reading the tensors.
  void requireUnchanged() const;
};

/// Tells the format from the contents. Tensors are aligned to their element, and are views of the
/// mapped file where its layout allows; they keep it alive.
TensorFile readTensorFile(const Path &path);

/// Throws unless `path` ends in `.safetensors` or `.npz`. Call it before long work.
void checkTensorFileName(const Path &path);

/// Tells the format from the name. NumPy has no `bfloat16`, so `.npz` holds it as `float32`.
void writeTensorFile(const Path &path, const TensorFile &file);

} // namespace sn
