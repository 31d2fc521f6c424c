#include "lib/Import/OtherFormats.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

namespace sn {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
  /// Empty if it is to export the model from PyTorch.
  std::string_view cure;
};

constexpr std::string_view unpack = "unpack it, and give the .pt2 or .onnx file";
constexpr std::string_view download = "download the raw file, and log in first if the site asks";
constexpr std::string_view convert = "convert it to ONNX, for example with tf2onnx";

// A .safetensors file starts with its header's length, so it may pass for anything that follows.
constexpr Signature signatures[] = {
    {4, "\0\0\0\0{"sv, "a .safetensors file, which holds tensors but no graph", ""},
    {0, lfsPointerStart, "a Git LFS pointer, not the model", "fetch the model with 'git lfs pull'"},
    {0, "<!DOCTYPE", "a web page, not the model", download},
    {0, "<!doctype", "a web page, not the model", download},
    {0, "<html", "a web page, not the model", download},
    {0, "\x1f\x8b", "compressed with gzip", unpack},
    {0, "\x28\xb5\x2f\xfd", "compressed with Zstandard", unpack},
    {0, "\xfd\x37zXZ", "compressed with xz", unpack},
    {0, "GGUF", "a GGUF file, which holds weights but no graph", ""},
    {0, "\x89HDF", "an HDF5 file, as Keras saves", convert},
    {4, "TFL3", "a TensorFlow Lite model", convert},
    {4, "ORTM", "in ONNX Runtime's own format", "give the .onnx file that it was made from"},
    {0, "ir_version:", "an ONNX model as text", "load it with onnx.load, and save it as .onnx"},
    {0, "ML\xefR", "MLIR bytecode", "give it a name that ends in .mlirbc"},
    {0, "{", "JSON, not a .pt2 or binary ONNX file",
     "give a language model's config.json to 'openrdu plan', or export the model"},
};

} // namespace

void refuseOtherFormats(const MappedFile &file) {
  const std::string_view text = asText(file.bytes());
  if (text.empty())
    fail("{}: the file is empty; download or export it again", file.name());
  for (const auto &[offset, bytes, what, cure] : signatures) {
    if (text.size() < offset || !text.substr(offset).starts_with(bytes))
      continue;
    if (cure.empty())
      fail("{}: this is {}; load it into the model in Python, then write the model with {}",
           file.name(), what, exportCall);
    fail("{}: this is {}; {}", file.name(), what, cure);
  }
}

} // namespace sn
