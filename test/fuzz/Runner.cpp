#include "runtime/Base/Error.h"
#include "runtime/Base/Zip.h"
#include "test/fuzz/Bundle.h"
#include "test/fuzz/Targets.h"

namespace sn::fuzz {

Runner::Runner() {
  // For ONNX models with external data.
  writeFile(folder / "weights.bin", std::string(1024, '\1'));
}

std::optional<std::string> Runner::run(Target target, std::string_view input) const {
  const Path file = folder / "input";
  // Replacing a file makes ext4 write it out, which is slow in a loop.
  std::filesystem::remove(file);
  try {
    if (const std::optional<Bundle> bundle = parseBundle(input)) {
      ZipWriter archive(file);
      for (const auto &[name, contents] : *bundle)
        archive.add(name, asBytes(contents));
      archive.commit();
    } else {
      writeFile(file, input);
    }
    target(file);
  } catch (const Error &error) {
    return error.what();
  }
  return std::nullopt;
}

} // namespace sn::fuzz
