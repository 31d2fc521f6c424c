#pragma once

#include "lib/Mapping/NestGraph.h"

namespace sn {

/// `count` consecutive stretches of `period` equal nests: the layers of a model.
struct Repeat {
  size_t begin = 0;
  size_t period = 0;
  size_t count = 0;

  size_t end() const { return begin + period * count; }
};

/// The repeats of at least three layers and `leastNests` nests within `range`, in order. Of the
/// places where a layer could be said to begin, each takes the one that the fewest bytes cross.
/// `liveBytes[i]` is what crosses the point before nest `i`.
std::vector<Repeat> findRepeats(const NestGraph &graph, NestRange range,
                                std::span<const int64_t> liveBytes, size_t leastNests);

} // namespace sn
