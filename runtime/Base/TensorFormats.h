// The formats behind `TensorFiles.h`. Readers return tensors as they lie in the file.

#pragma once

#include "runtime/Base/TensorFiles.h"

namespace sn {

bool looksLikeSafetensors(Bytes bytes);
TensorFile readSafetensors(const std::shared_ptr<const MappedFile> &file);
void writeSafetensors(const Path &path, const TensorFile &file);

bool looksLikeNpy(Bytes bytes);
TensorFile readNpz(const std::shared_ptr<const MappedFile> &file);
void writeNpz(const Path &path, const TensorFile &file);

/// The type that is written in place of a narrow one which the format lacks.
inline DType commonTypeFor(DType narrow) { return isFloat(narrow) ? DType::F32 : DType::I8; }

} // namespace sn
