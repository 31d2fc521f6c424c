// A gather's table lies whole in off-chip memory. These rewrites keep a computed one from that.

#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "lib/Catalog/Compute.h"
#include "lib/Streaming/BoxBounds.h"
#include "lib/Streaming/Rowwise.h"
#include "sn/Streaming/Passes.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_SIMPLIFYLOOKUPSPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using catalog::Expr;
using catalog::Tensor;
using catalog::unwrap;
using catalog::wrap;
using graph::sizesOf;

/// Comparing each index with so many positions takes less than a launch does.
constexpr int64_t longestSelectedRow = 512;
/// An operation is repeated for each of its readers, so their number can double at every step.
constexpr int64_t mostDecodingSteps = 1024;

bool isStored(Value value) {
  value = graph::stripViews(value);
  return isa<BlockArgument>(value) ||
         (isa<graph::ParameterOp, graph::ConstantOp>(value.getDefiningOp()) &&
          !graph::splatValueOf(value));
}

/// Whether maps and views make the rows from those of stored tensors, as dequantising does.
/// `steps` counts the operations that would be repeated.
bool isDecoded(Rows rows, int64_t &steps) {
  if (isStored(rows.value))
    return true;
  if (++steps > mostDecodingSteps)
    return false;
  const auto sources = sourcesOf(rows);
  return sources && !rows.value.getDefiningOp<graph::ReduceOp>() &&
         llvm::all_of(*sources, [&](Rows source) { return isDecoded(source, steps); });
}

Tensor lookUpThenDecode(catalog::Builder &builder, Rows rows, Tensor ids) {
  const auto sources = sourcesOf(rows);
  if (!sources)
    return builder.gather(rowsFirst(builder, rows), {ids});
  Tensors operands;
  for (const Rows source : *sources)
    operands.push_back(lookUpThenDecode(builder, source, ids));
  return repeatRowwise(builder, rows, ids.shape(), operands);
}

/// The dimension along which the indices pick, if they count through each other one and cannot
/// leave the table. Only then does no run fail on them.
std::optional<int64_t> findSelectedDim(Value table, ValueRange indices) {
  if (isStored(table) || std::ssize(indices) != rankOf(table) || rankOf(table) >= graph::maxRank ||
      rankOf(indices.front()) != rankOf(table))
    return std::nullopt;
  std::optional<int64_t> selected;
  for (int64_t dim = 0; dim < rankOf(table); ++dim) {
    const int64_t size = sizesOf(table)[dim];
    const std::optional<Count> count = matchCount(indices[dim]);
    const std::optional<Scalar> splat = graph::splatValueOf(indices[dim]);
    if (sizesOf(indices[dim])[dim] == size &&
        (count ? count->first == 0 && count->dim == dim : size == 1 && splat == Scalar()))
      continue;
    if (selected || size > longestSelectedRow)
      return std::nullopt;
    selected = dim;
  }
  if (!selected || !isFloat(graph::dtypeOf(table)) ||
      sizesOf(indices.front())[*selected] > sizesOf(table)[*selected])
    return std::nullopt;
  ConstantBounds constants;
  const Bounds bounds =
      BoxBounds(constants, HUGE_VALL).of(indices[*selected], wholeBoxOf(indices[*selected]));
  return bounds.low >= 0 && bounds.high < sizesOf(table)[*selected] ? selected : std::nullopt;
}

/// The element of `x` at which `keys` equal `wanted`, along `dim`; there is at most one.
catalog::Value pick(catalog::Value x, catalog::Value keys, catalog::Value wanted, int64_t dim) {
  const auto ifWanted = [](Expr e, Expr key, Expr its) { return where(key == its, e, -HUGE_VAL); };
  return catalog::reduce(catalog::elementwise({x, keys, wanted}, ifWanted), {dim},
                         catalog::Reduction::Max);
}

catalog::Value positionsAlong(catalog::Value x, int64_t dim) {
  return catalog::alongDim(x.scope().arange(x.size(dim)), dim, x.rank());
}

void simplify(graph::GatherOp gather) {
  catalog::Builder builder = buildInPlaceOf(gather);
  const Rows table{gather.getTable(), 0};
  const Value ids = gather.getIndices().front();
  if (int64_t steps = 0; graph::looksUpMatrices(gather) && !isStored(table.value) &&
                         !graph::splatValueOf(table.value) && isDecoded(table, steps))
    return gather.replaceAllUsesWith(unwrap(lookUpThenDecode(builder, table, wrap(ids))));
  const std::optional<int64_t> dim = findSelectedDim(table.value, gather.getIndices());
  if (!dim)
    return;
  catalog::Scope scope(builder);
  const catalog::Value x = unsqueeze(scope.wrap(wrap(table.value)), *dim);
  const catalog::Value index = unsqueeze(scope.wrap(wrap(gather.getIndices()[*dim])), *dim + 1);
  const catalog::Value picked = pick(x, positionsAlong(x, *dim + 1), index, *dim + 1);
  gather.replaceAllUsesWith(unwrap(builder.cast(picked.tensor(), x.type())));
}

void simplify(graph::ScatterOp scatter) {
  const std::optional<int64_t> dim = findSelectedDim(scatter.getTable(), scatter.getIndices());
  if (!dim || !scatter.getCombiner().empty())
    return;
  catalog::Builder builder = buildInPlaceOf(scatter);
  catalog::Scope scope(builder);
  const auto widened = [&](Value value) { return unsqueeze(scope.wrap(wrap(value)), *dim); };
  const catalog::Value table = scope.wrap(wrap(scatter.getTable()));
  const catalog::Value index = widened(scatter.getIndices()[*dim]);
  const catalog::Value turns = positionsAlong(index, *dim + 1);
  const catalog::Value last = catalog::reduce(
      catalog::elementwise(DType::F32,
                           {index, positionsAlong(unsqueeze(table, *dim + 1), *dim), turns},
                           [](Expr at, Expr own, Expr turn) { return where(at == own, turn, -1); }),
      {*dim + 1}, catalog::Reduction::Max);
  const catalog::Value updates =
      pick(widened(scatter.getUpdates()), turns, unsqueeze(last, *dim + 1), *dim + 1);
  scatter.replaceAllUsesWith(unwrap(
      catalog::elementwise(table.type(), {last, updates, table}, [](Expr turn, Expr e, Expr old) {
        return where(turn < 0, old, e);
      }).tensor()));
}

struct SimplifyLookupsPass : impl::SimplifyLookupsPassBase<SimplifyLookupsPass> {
  void runOnOperation() override {
    if (failed(rewriteFunctions(getOperation(), [](Block &block, const flow::Target &) {
          for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
            if (auto gather = dyn_cast<graph::GatherOp>(op))
              simplify(gather);
            else if (auto scatter = dyn_cast<graph::ScatterOp>(op))
              simplify(scatter);
          }
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace sn
