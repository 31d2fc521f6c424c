// Scans, as maps on shifted and strided views.

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Catalog/Layout.h"
#include "lib/Simplify/Expansions.h"

namespace sn::simplify {
namespace {

using catalog::Values;

/// Below these, the stages that pairing takes cost more than the work that it saves.
constexpr int64_t leastPairedLength = 8;
constexpr int64_t leastPairedElements = 2048;

class Scanner {
public:
  explicit Scanner(graph::ScanOp op)
      : combiner(graph::programOf(op.getCombiner())), identities(graph::scalarsOf(op.getInitial())),
        dim(op.getDim()) {}

  /// Off chip, reading every other element costs a burst for each. So a first map, which combines
  /// them with the identities, brings them on chip in order.
  Values scanInputs(const Values &x) const {
    if (!isLarge(x))
      return byDoubling(x);
    Values neutral;
    for (auto [each, identity] : llvm::zip_equal(x, identities))
      neutral.push_back(
          each.scope().wrap(each.scope().builder().splat(each.type(), each.shape(), identity)));
    return byPairing(combine(neutral, x));
  }

private:
  bool isLarge(const Values &x) const {
    return x[0].size(dim) >= leastPairedLength && x[0].count() >= leastPairedElements;
  }

  Values scan(const Values &x) const { return isLarge(x) ? byPairing(x) : byDoubling(x); }

  /// Hillis and Steele, "Data parallel algorithms" (CACM 1986): `log n` passes.
  Values byDoubling(Values x) const {
    const int64_t length = x[0].size(dim);
    for (int64_t distance = 1; distance < length; distance *= 2)
      x = combine(padded(sliced(x, 0, length - distance), distance, 0), x);
    return x;
  }

  /// Ladner and Fischer, "Parallel prefix computation" (JACM 1980): the scan of the pairs' totals
  /// gives the odd elements, and each even one follows from the one before. The work is linear.
  Values byPairing(const Values &x) const {
    const int64_t length = x[0].size(dim);
    const int64_t pairs = length / 2;
    const int64_t evenCount = length - pairs;
    const Values odds = scan(combine(sliced(x, 0, pairs, 2), sliced(x, 1, pairs, 2)));
    const Values evens =
        combine(padded(sliced(odds, 0, evenCount - 1), 1, 0), sliced(x, 0, evenCount, 2));
    Values results = padded(odds, 0, evenCount - pairs);
    for (auto [result, even] : llvm::zip_equal(results, evens))
      result = mergeDims(catalog::stack({even, result}, dim + 1), dim, dim + 1);
    return sliced(results, 0, length);
  }

  Values combine(Values earlier, const Values &later) const {
    std::vector<DType> types;
    for (const catalog::Value each : later)
      types.push_back(each.type());
    llvm::append_range(earlier, later);
    catalog::Scope &scope = later[0].scope();
    return scope.wrapAll(scope.builder().map(tensorsOf(earlier), combiner, types));
  }

  Values sliced(Values x, int64_t start, int64_t size, int64_t step = 1) const {
    for (catalog::Value &each : x)
      each = slice(each, dim, start, size, step);
    return x;
  }

  /// With the identities.
  Values padded(Values x, int64_t before, int64_t after) const {
    const Shape none(x[0].rank(), 0);
    for (auto [each, identity] : llvm::zip_equal(x, identities))
      each = each.scope().wrap(
          each.scope().builder().pad(each.tensor(), graph::withSize(none, dim, before),
                                     graph::withSize(none, dim, after), identity));
    return x;
  }

  ScalarProgram combiner;
  std::vector<Scalar> identities;
  int64_t dim;
};

} // namespace

Tensors expandScan(Builder &builder, graph::ScanOp op) {
  catalog::Scope scope(builder);
  Values inputs;
  // The identity might not fit the stored type.
  for (const catalog::Tensor input : catalog::wrap(op.getInputs()))
    inputs.push_back(scope.wrap(builder.cast(input, computeType(input.type()))));
  return tensorsOf(Scanner(op).scanInputs(inputs));
}

} // namespace sn::simplify
