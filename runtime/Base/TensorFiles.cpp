#include "runtime/Base/TensorFiles.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/TensorFormats.h"
#include "runtime/Base/Zip.h"

#include <algorithm>

namespace sn {
namespace {

/// Kernels rely on aligned elements and on booleans of 0 or 1. Neither format promises them.
void normalise(Tensor &tensor) {
  const bool misaligned = reinterpret_cast<uintptr_t>(tensor.bytes().data()) %
                              static_cast<uintptr_t>(byteWidth(tensor.type())) !=
                          0;
  const bool looseBooleans =
      tensor.type() == DType::Bool &&
      std::ranges::any_of(tensor.bytes(), [](std::byte each) { return each > std::byte{1}; });
  if (misaligned || looseBooleans)
    tensor = Tensor::copyOf(tensor.type(), tensor.shape(), tensor.bytes());
  if (looseBooleans)
    for (std::byte &each : tensor.mutableBytes())
      each = std::min(each, std::byte{1});
}

TensorFile readEitherFormat(const std::shared_ptr<const MappedFile> &file) {
  if (ZipReader::looksLikeZip(file->bytes()))
    return readNpz(file);
  if (looksLikeSafetensors(file->bytes()))
    return readSafetensors(file);
  if (looksLikeNpy(file->bytes()))
    fail("{}: a .npy file has no name for its array; save it with numpy.savez(file, name=array)",
         file->name());
  fail("{}: the file is {}; save the tensors with safetensors.torch.save_file or numpy.savez",
       file->name(), file->bytes().empty() ? "empty" : "neither safetensors nor .npz");
}

} // namespace

void TensorFile::requireUnchanged() const {
  for (const std::shared_ptr<const MappedFile> &source : sources)
    source->requireUnchanged();
}

TensorFile readTensorFile(const Path &path) {
  const auto source = std::make_shared<MappedFile>(path);
  TensorFile file;
  source->whileUnchanged([&] {
    file = readEitherFormat(source);
    for (auto &[name, tensor] : file.tensors)
      normalise(tensor);
  });
  file.sources = {source};
  return file;
}

void checkTensorFileName(const Path &path) {
  if (path.extension() != ".safetensors" && path.extension() != ".npz")
    fail("{}: cannot tell the format; end the name in .safetensors or .npz", path.string());
}

void writeTensorFile(const Path &path, const TensorFile &file) {
  checkTensorFileName(path);
  if (path.extension() == ".npz")
    writeNpz(path, file);
  else
    writeSafetensors(path, file);
}

} // namespace sn
