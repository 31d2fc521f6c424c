#include "runtime/Tune/Installation.h"

#include <cstdlib>
#include <vector>

namespace sn {

Installation::Installation(const Path &invokedAs) {
  std::error_code ignored;
  programs = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const Path prefix = programs.parent_path();
  const Path checkout = prefix.parent_path();
  examplesFolder = exists(prefix / "sambatune/configs", ignored) ? prefix : checkout / "examples";

  // A wheel's launcher stands beside the Python that it was installed for.
  std::vector<Path> folders;
  if (invokedAs.has_parent_path())
    folders.push_back(invokedAs.parent_path());
  if (const char *active = std::getenv("VIRTUAL_ENV"))
    folders.push_back(Path(active) / "bin");
  folders.push_back(checkout / ".venv/bin");
  for (const Path &folder : folders)
    if (exists(folder / "python3", ignored)) {
      interpreter = folder / "python3";
      break;
    }
}

std::string Installation::tool(std::string_view name) const {
  const char *chosen = std::getenv("SN_BIN");
  const Path path = (chosen && *chosen ? Path(chosen) : programs) / name;
  std::error_code ignored;
  return exists(path, ignored) ? path.string() : std::string(name);
}

} // namespace sn
