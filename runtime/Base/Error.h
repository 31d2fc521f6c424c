#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace sn {

/// Bad input or a failed job. The message is for the user: it names the place and the cure, starts
/// in lower case and has no final full stop. Our own bugs are assertions instead.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A wrong command line, found after parsing. The tool exits with 2.
class UsageError : public Error {
public:
  using Error::Error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

} // namespace sn
