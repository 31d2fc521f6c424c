// What the implementations of `Files.h` share.

#pragma once

#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>

namespace sn {

[[noreturn]] inline void failTo(std::string_view verb, const std::string &name, int code = errno) {
  std::string reason = std::generic_category().message(code);
  reason[0] = static_cast<char>(std::tolower(reason[0]));
  if (code == ENOSPC || code == EDQUOT)
    reason = "the disk is full; free some space or choose another folder";
  else if (code == EISDIR)
    reason = "it is a folder, not a file";
  fail("{}: cannot {}: {}", name.empty() ? "''" : name, verb, reason);
}

/// A file that is open for reading.
struct InputFile {
  InputFile(const Path &path, int flags)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)) {
    if (descriptor < 0)
      failTo("read", path.string());
  }
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile() { close(descriptor); }

  int descriptor;
};

} // namespace sn
