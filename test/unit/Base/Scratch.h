// For tests of files and of errors.

#pragma once

#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"

#include <gmock/gmock.h>

namespace sn::test {

/// A fresh folder, removed at the end.
class Scratch {
public:
  Path operator/(std::string_view name) const { return folder / name; }

  Path write(std::string_view name, std::string_view contents) const {
    // Replacing a file makes ext4 write it out, which is slow in a loop.
    std::filesystem::remove(folder / name);
    writeFile(folder / name, contents);
    return folder / name;
  }

  ptrdiff_t fileCount() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

private:
  TemporaryFolder folder{"openrdu"};
};

inline std::string contentsOf(const Path &path) {
  return std::string(asText(MappedFile(path).bytes()));
}

/// The message that `action` throws, or `no error`.
template <typename Action>
std::string errorOf(const Action &action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

} // namespace sn::test

#define EXPECT_ERROR(expression, text)                                                             \
  EXPECT_THAT(sn::test::errorOf([&] { (void)(expression); }), testing::HasSubstr(text))
