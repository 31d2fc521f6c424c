#pragma once

#include "runtime/Base/Files.h"

namespace sn {

/// Where the other programs and the bundled samples are.
class Installation {
public:
  /// `invokedAs` is this program's `argv[0]`.
  explicit Installation(const Path &invokedAs);

  /// In `$SN_BIN`, beside this program, or else left to the `PATH`.
  std::string tool(std::string_view name) const;
  const std::string &python() const { return interpreter; }
  /// The folder that stands for the vendor's `/opt/sambaflow`.
  const Path &examples() const { return examplesFolder; }

private:
  Path programs;
  Path examplesFolder;
  std::string interpreter = "python3";
};

} // namespace sn
