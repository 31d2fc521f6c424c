// The readers that are fuzzed, each followed by the code that trusts what it has read.

#pragma once

#include "runtime/Base/Files.h"

#include <map>
#include <optional>
#include <stdexcept>

namespace sn::fuzz {

/// May throw `Error` to refuse the file. Any other exception is a finding.
using Target = void (*)(const Path &file);

/// By the name of their folders in `seeds` and `findings`.
const std::map<std::string, Target, std::less<>> &allTargets();

/// These are in a file of their own, as they need MLIR.
void readPt2(const Path &file);
void readOnnx(const Path &file);
void readMlir(const Path &file);

/// A reader accepted a file, but what it gave is not as it promises.
struct BrokenPromise : std::logic_error {
  using std::logic_error::logic_error;
};

/// Hands inputs to targets, as files in a temporary folder.
class Runner {
public:
  Runner();

  /// The message with which the input is refused, if it is. A bundle becomes a valid zip archive.
  std::optional<std::string> run(Target target, std::string_view input) const;

private:
  TemporaryFolder folder{"openrdu-fuzz"};
};

} // namespace sn::fuzz
