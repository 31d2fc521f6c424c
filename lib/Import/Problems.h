#pragma once

#include "sn/Catalog/Builder.h"

#include <map>

namespace sn {

/// Collects what keeps a model from being imported, so that the user learns all of it at once.
class Problems {
public:
  /// Repeats at one line, as in a model's layers, are counted rather than listed.
  void add(const catalog::Origin &origin, std::string_view message);
  bool empty() const { return lines.empty(); }
  /// Throws one error with a line per problem, if there is any.
  void raise(std::string_view file) const;

private:
  struct Line {
    std::string text;
    std::string firstModule;
    int64_t count = 0;
  };

  std::vector<Line> lines;
  std::map<std::string, size_t> indexByText;
};

} // namespace sn
