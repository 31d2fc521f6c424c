#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"

#include <cerrno>
#include <cstdlib>

namespace sn {

TemporaryFolder::TemporaryFolder(std::string_view prefix) {
  std::string pattern = std::filesystem::temp_directory_path() / fmt::format("{}-XXXXXX", prefix);
  if (mkdtemp(pattern.data()) == nullptr)
    fail("cannot create {}: {}; set TMPDIR to a folder that you can write", pattern,
         std::generic_category().message(errno));
  folder = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

} // namespace sn
