#include "lib/Import/Onnx/Budget.h"

#include "runtime/Base/Error.h"

#include <algorithm>

namespace sn::onnx {
namespace {

/// Each takes about as long to reach as `maxNodes` plain nodes do.
constexpr int64_t maxParts = int64_t{1} << 21;
constexpr int64_t maxKnownElements = int64_t{1} << 27;

} // namespace

void Budget::enter(size_t resultCount) {
  nodes += std::max<int64_t>(static_cast<int64_t>(resultCount), 1);
  check();
}

void Budget::check() const {
  auto limit = [](int64_t count, int64_t most, std::string_view what) {
    if (count > most)
      fail("the model has more than {} {} once its functions and loops are unrolled; shorten its "
           "loops and sequences",
           most, what);
  };
  limit(nodes, maxNodes, "nodes and pieces");
  limit(parts, maxParts, "operands and primitives");
  limit(elements, maxKnownElements, "elements to compute at compile time");
}

} // namespace sn::onnx
