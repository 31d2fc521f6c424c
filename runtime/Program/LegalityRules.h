// What the files of the legality checker share.

#pragma once

#include "runtime/Program/Program.h"

#include <fmt/core.h>

namespace sn::legality {

class Violations {
public:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args &&...args) {
    if (messages.size() < limit)
      messages.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
  bool any() const { return !messages.empty(); }
  std::vector<std::string> take() { return std::move(messages); }

private:
  /// One mistake tends to break many rules, and the first few name it.
  static constexpr size_t limit = 16;
  std::vector<std::string> messages;
};

/// The PMUs of each buffer, in the order of their addresses.
using Buffers = std::map<int64_t, std::vector<const Pmu *>>;

/// For a section whose units and buffers are legal.
void checkRoutes(const Fabric &fabric, const Section &section, const Buffers &buffers,
                 Violations &violations);

} // namespace sn::legality
