#pragma once

#include "lib/Mapping/Nests/NestGraph.h"

namespace sn {

/// `count` consecutive stretches of `period` equal nests: the layers of a model.
struct Repeat {
  size_t begin = 0;
  size_t period = 0;
  size_t count = 0;

  size_t end() const { return begin + period * count; }
};

/// The repeats of at least three layers and `leastNests` nests within `range`, in order. Of the
/// places where a layer could be said to begin, each takes the one that the fewest bytes cross,
/// unless up to `negligibleBytes` more make room for another layer.
std::vector<Repeat> findRepeats(const NestGraph &graph, NestRange range, size_t leastNests,
                                int64_t negligibleBytes);

} // namespace sn
