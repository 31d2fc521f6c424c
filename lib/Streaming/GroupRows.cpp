// Rows that each look up a matrix and are multiplied by it, as tokens are by their experts', are
// sorted by their matrices. Each tile of rows then loads its matrix once, as in MegaBlocks (Gale et
// al., MLSys 2023), but a tile may be short.

#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Sections.h"
#include "lib/Catalog/Compute.h"
#include "lib/Streaming/RowTiles.h"
#include "lib/Streaming/Rowwise.h"
#include "runtime/Base/Real.h"
#include "sn/Streaming/Passes.h"

#include "llvm/ADT/MapVector.h"

#include <cmath>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_GROUPROWSPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using catalog::Expr;
using catalog::joined;
using catalog::Tensor;
using catalog::unwrap;
using catalog::wrap;
using graph::sizesOf;

/// Of the rows to the distinct matrices that they are expected to name. Below it, the launches
/// that sorting needs cost more than loading a few matrices twice.
constexpr double leastSharing = 1.25;
/// Of a matrix to the operand and the result of its row.
constexpr int64_t leastMatrixRatio = 4;
/// Part and tile.
constexpr int64_t addedDims = 2;

bool isLookupBy(Operation *op, Value ids) {
  auto gather = dyn_cast_if_present<graph::GatherOp>(op);
  return gather && gather.getIndices().size() == 1 && gather.getIndices().front() == ids;
}

/// Rows that are each of some others several times in a row, as a token's are for its experts.
std::optional<std::pair<Value, int64_t>> matchRepetition(Rows rows) {
  auto reshape = rows.value.getDefiningOp<graph::ReshapeOp>();
  auto broadcast = reshape ? reshape.getInput().getDefiningOp<graph::BroadcastOp>() : nullptr;
  if (!broadcast || rows.dim != 0 || rankOf(broadcast) < 2)
    return std::nullopt;
  const graph::Sizes from = sizesOf(broadcast.getInput());
  const graph::Sizes to = sizesOf(broadcast);
  if (from[0] != to[0] || from[1] != 1 || from.drop_front(2) != to.drop_front(2) ||
      to[0] * to[1] != sizesOf(rows.value)[0])
    return std::nullopt;
  return std::pair(broadcast.getInput(), to[1]);
}

/// Rewrites the work that one vector of group numbers decides.
class Grouper {
public:
  Grouper(Block &block, Value ids, const Grouping &grouping)
      : block(block), ids(ids), grouping(grouping), tileLead{grouping.parts, grouping.tiles()},
        rowLead(joined(tileLead, {grouping.tileRows})) {}

  /// The first product, if there is any.
  Operation *run() {
    findRegion();
    if (products.empty())
      return nullptr;
    Operation *first = products.front().first;
    catalog::Builder sorting = buildInPlaceOf(first);
    tiles = sortIntoTiles(sorting, wrap(ids), grouping);
    for (Operation *op : llvm::to_vector(
             llvm::make_pointer_range(llvm::make_range(first->getIterator(), block.end())))) {
      catalog::Builder builder = buildInPlaceOf(op);
      if (op->getNumResults() == 1 && region.contains(op->getResult(0)))
        tiled[Rows{op->getResult(0), region[op->getResult(0)]}.key()] = rebuild(builder, op);
      else if (isGradient(op))
        op->getResult(0).replaceAllUsesWith(unwrap(addUp(builder, cast<graph::ScatterOp>(op))));
      else
        restoreOperands(builder, op);
    }
    return first;
  }

private:
  enum class Varies : uint8_t { Never, ByGroup, ByRow };

  Varies variationOf(Rows rows) {
    if (const auto known = variations.find(rows.key()); known != variations.end())
      return known->second;
    Operation *op = rows.value.getDefiningOp();
    Varies found = Varies::ByRow;
    if (rows.dim == 0 && isLookupBy(op, ids) &&
        sizesOf(op->getOperand(0)).front() == grouping.groups) {
      found = Varies::ByGroup;
    } else if (const auto sources = sourcesOf(rows)) {
      found = Varies::Never;
      for (const Rows source : *sources)
        found = found == Varies::ByRow ? found : std::max(found, variationOf(source));
    }
    return variations[rows.key()] = found;
  }

  /// A contraction along whose label `rows` each row has a matrix of its group's.
  struct Product {
    int64_t label = 0;
    unsigned matrices = 0;
  };

  static Rows rowsOf(graph::ContractOp op, unsigned operand, int64_t label) {
    return {op->getOperand(operand), positionOf(labelsOf(op, operand), label).value_or(-1)};
  }

  std::optional<Product> matchProduct(graph::ContractOp op) {
    for (auto [dim, label] : llvm::enumerate(op.getResultLabels()))
      for (const unsigned side : {0, 1}) {
        const Rows matrices = rowsOf(op, side, label);
        const Rows rows = rowsOf(op, 1 - side, label);
        if (matrices.dim >= 0 && rows.dim >= 0 && sizesOf(op)[dim] == grouping.rows &&
            fits(matrices.value) && fits(rows.value) && fits(op) &&
            elementCount(sizesOf(matrices.value)) / leastMatrixRatio >=
                elementCount(sizesOf(rows.value)) + elementCount(sizesOf(op)) &&
            variationOf(matrices) == Varies::ByGroup)
          return Product{label, side};
      }
    return std::nullopt;
  }

  static bool fits(Value value) { return rankOf(value) + addedDims <= graph::maxRank; }

  /// The products, what lies between two of them, and what follows one without other rows.
  void findRegion() {
    llvm::MapVector<Value, int64_t> reached;
    for (Operation &op : block) {
      auto contract = dyn_cast<graph::ContractOp>(op);
      if (const std::optional<Product> product = contract ? matchProduct(contract) : std::nullopt) {
        products[&op] = *product;
        reached[contract] = positionOf(contract.getResultLabels(), product->label).value_or(0);
      }
      for (OpOperand &use : op.getOpOperands())
        if (const auto *from = reached.find(use.get()); from != reached.end())
          if (const std::optional<Rows> to = resultOf(use, from->second); to && fits(to->value))
            reached.try_emplace(to->value, to->dim);
    }
    DenseSet<std::pair<Value, int64_t>> needed;
    for (const auto &[value, dim] : llvm::reverse(reached)) {
      if (const auto *product = products.find(value.getDefiningOp()); product != products.end())
        needed.insert(rowsOf(cast<graph::ContractOp>(product->first), 1 - product->second.matrices,
                             product->second.label)
                          .key());
      else if (needed.contains({value, dim}))
        for (const Rows source : sourcesOf({value, dim}).value_or(SmallVector<Rows, 2>()))
          needed.insert(source.key());
    }
    for (const auto &[value, dim] : reached)
      if (products.contains(value.getDefiningOp()) || needed.contains({value, dim}) ||
          finishesProduct({value, dim}))
        region[value] = dim;
  }

  bool isInRegion(Rows rows) const {
    const auto found = region.find(rows.value);
    return found != region.end() && found->second == rows.dim;
  }

  /// As a bias and a rounding do, which leave no more to be stored.
  bool finishesProduct(Rows rows) {
    const auto sources = sourcesOf(rows).value_or(SmallVector<Rows, 2>{rows});
    return llvm::all_of(sources, [&](Rows source) {
      return isInRegion(source) ? graph::sizeInBytes(rows.value) <= graph::sizeInBytes(source.value)
                                : variationOf(source) != Varies::ByRow;
    });
  }

  /// The indices of a gather or scatter, each of whose parts stays in its own part of the table.
  Tensors withParts(catalog::Builder &builder, Tensors indices) const {
    if (grouping.parts > 1)
      indices.insert(indices.begin(), builder.iota(indices.front().shape(), graph::partDim));
    return indices;
  }
  Tensor markParts(Tensor indexed) const {
    if (Operation *op = unwrap(indexed).getDefiningOp(); grouping.parts > 1)
      op->setDiscardableAttr(graph::byPartsAttrName, UnitAttr::get(op->getContext()));
    return indexed;
  }
  Tensor splitIntoParts(catalog::Builder &builder, Value table) const {
    if (grouping.parts == 1)
      return wrap(table);
    return builder.reshape(wrap(table), joined({grouping.parts, grouping.groups / grouping.parts},
                                               Rows{table, 0}.shape()));
  }

  /// What varies by group, or a sum over the rows of each tile. Each reader looks its matrices up
  /// anew, so that they are never stored.
  Tensor byTile(catalog::Builder &builder, Rows rows) {
    DenseMap<std::pair<Value, int64_t>, Tensor> built;
    return byTile(builder, rows, built);
  }

  /// `built` has what is there for this reader already, as several paths may lead to one value.
  Tensor byTile(catalog::Builder &builder, Rows rows,
                DenseMap<std::pair<Value, int64_t>, Tensor> &built) {
    Operation *op = rows.value.getDefiningOp();
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      return markParts(builder.gather(splitIntoParts(builder, gather.getTable()),
                                      withParts(builder, {tiles.groups})));
    if (auto contract = dyn_cast<graph::ContractOp>(op))
      return multiply(builder, contract, contract.getResultLabels()[rows.dim], std::nullopt);
    if (const auto known = built.find(rows.key()); known != built.end())
      return known->second;
    Tensors operands;
    for (const Rows source : sourcesOf(rows).value_or(SmallVector<Rows, 2>()))
      operands.push_back(byTile(builder, source, built));
    return built[rows.key()] = repeatRowwise(builder, rows, tileLead, operands);
  }

  Tensor byRow(catalog::Builder &builder, Rows rows) {
    if (const auto known = tiled.find(rows.key()); known != tiled.end())
      return known->second;
    if (variationOf(rows) != Varies::ByRow) {
      const Shape column = joined(joined(tileLead, {1}), rows.shape());
      return builder.broadcast(builder.reshape(byTile(builder, rows), column),
                               joined(rowLead, rows.shape()));
    }
    const Tensor fetched = fetch(builder, rows);
    return tiled[rows.key()] = fetched;
  }

  /// Rows from outside the region. Those that repeat others are read from the others.
  Tensor fetch(catalog::Builder &builder, Rows rows) {
    if (const auto repetition = matchRepetition(rows)) {
      catalog::Scope scope(builder);
      const catalog::Value sources = catalog::elementwise(
          {scope.wrap(tiles.rows)}, [&](Expr row) { return row / repetition->second; });
      const Tensor once = wrap(repetition->first);
      return builder.gather(builder.reshape(once, joined({once.size(0)}, rows.shape())),
                            {sources.tensor()});
    }
    Operation *op = rows.value.getDefiningOp();
    if (const auto sources = sourcesOf(rows); sources && llvm::all_of(op->getOperands(), fits) &&
                                              (isa<graph::ReshapeOp, graph::BroadcastOp>(op) ||
                                               llvm::any_of(*sources, matchesRepetition)))
      return repeatOnRows(builder, rows);
    return builder.gather(rowsFirst(builder, rows), {tiles.rows});
  }

  static bool matchesRepetition(Rows rows) { return matchRepetition(rows).has_value(); }

  Tensor repeatOnRows(catalog::Builder &builder, Rows rows) {
    Tensors operands;
    for (const Rows source : sourcesOf(rows).value_or(SmallVector<Rows, 2>()))
      operands.push_back(byRow(builder, source));
    return repeatRowwise(builder, rows, rowLead, operands);
  }

  Tensor rebuild(catalog::Builder &builder, Operation *op) {
    if (const auto *product = products.find(op); product != products.end())
      return multiply(builder, cast<graph::ContractOp>(op), product->second.label,
                      product->second.matrices);
    return repeatOnRows(builder, {op->getResult(0), region[op->getResult(0)]});
  }

  /// Without an operand of `matrices`, it sums over the rows of each tile.
  Tensor multiply(catalog::Builder &builder, graph::ContractOp op, int64_t label,
                  std::optional<unsigned> matrices) {
    int64_t unused = 0;
    for (const unsigned side : {0, 1})
      unused = std::max(unused, *llvm::max_element(labelsOf(op, side)) + 1);
    const auto relabel = [&](ArrayRef<int64_t> labels, bool hasRows) {
      Shape all{unused, unused + 1};
      if (hasRows)
        all.push_back(label);
      std::ranges::remove_copy(labels, std::back_inserter(all), label);
      return all;
    };
    Tensors operands(2);
    // The rows come first, so that the matrices are loaded right before they are read.
    for (const unsigned side : {1 - matrices.value_or(1), matrices.value_or(1)})
      operands[side] = side == matrices ? byTile(builder, rowsOf(op, side, label))
                                        : byRow(builder, rowsOf(op, side, label));
    for (Tensor &operand : matrices ? std::span<Tensor>() : std::span(operands))
      operand = zeroUnless(builder, tiles.isUsed, operand);
    return builder.contract(operands[0], relabel(op.getLhsLabels(), matrices != 0U), operands[1],
                            relabel(op.getRhsLabels(), matrices != 1U),
                            relabel(op.getResultLabels(), matrices.has_value()));
  }

  /// `holds` has the leading dimensions of `x`.
  static Tensor zeroUnless(catalog::Builder &builder, Tensor holds, Tensor x) {
    catalog::Scope scope(builder);
    const Tensor mask = builder.spread(holds, firstDims(holds.rank()), x.shape());
    return catalog::elementwise(x.type(), {scope.wrap(mask), scope.wrap(x)},
                                [](Expr keeps, Expr e) { return where(keeps, e, 0); })
        .tensor();
  }

  /// A scatter that adds an outer product of each row to its group's matrix.
  bool isGradient(Operation *op) const {
    auto scatter = dyn_cast<graph::ScatterOp>(op);
    if (!scatter || scatter.getIndices().size() != 1 || scatter.getIndices().front() != ids ||
        sizesOf(scatter).front() != grouping.groups ||
        formulaOf(scatter.getCombiner()) != "add($0, $1)")
      return false;
    return isOuterProduct({scatter.getUpdates(), 0});
  }

  static bool isOuterProduct(Rows rows) {
    Operation *op = rows.value.getDefiningOp();
    if (auto contract = dyn_cast_if_present<graph::ContractOp>(op)) {
      const int64_t label = contract.getResultLabels()[rows.dim];
      return fits(contract) && llvm::all_of(llvm::seq(2U), [&](unsigned side) {
               return rowsOf(contract, side, label).dim >= 0 && fits(op->getOperand(side));
             });
    }
    const auto sources = sourcesOf(rows);
    return isa_and_present<graph::ReshapeOp, graph::TransposeOp, graph::CastOp>(op) && sources &&
           fits(rows.value) && isOuterProduct(sources->front());
  }

  Tensor addUp(catalog::Builder &builder, graph::ScatterOp scatter) {
    const Tensor sums = byTile(builder, {scatter.getUpdates(), 0});
    const Tensor total = markParts(builder.scatter(splitIntoParts(builder, scatter.getTable()),
                                                   withParts(builder, {tiles.groups}), sums,
                                                   graph::programOf(scatter.getCombiner())));
    return builder.reshape(total, graph::shapeOf(scatter));
  }

  /// Gives a reader outside the region its rows in their own order.
  void restoreOperands(catalog::Builder &builder, Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      const auto inside = region.find(use.get());
      if (inside == region.end())
        continue;
      const Rows rows{use.get(), inside->second};
      if (grouping.parts > 1 && rows.dim == 0 && sumWithinParts(rows))
        continue;
      Value &own = restored[rows.value];
      own = own ? own : unwrap(restore(builder, rows));
      use.set(own);
    }
  }

  /// By part and row: what each part has for the row, and whether the row is that part's.
  std::pair<Tensor, Tensor> restoreInParts(catalog::Builder &builder, Rows rows) {
    catalog::Scope scope(builder);
    const Shape shape{grouping.parts, grouping.rows};
    const auto inEachPart = [&](Tensor byRow) { return builder.spread(byRow, {1}, shape); };
    const catalog::Value isOwn =
        catalog::elementwise({scope.wrap(tiles.partOfRow), scope.iota(shape, graph::partDim)},
                             [](Expr its, Expr each) { return its == each; });
    return {markParts(builder.gather(
                tiled.at(rows.key()),
                withParts(builder, {inEachPart(tiles.tileOfRow), inEachPart(tiles.placeOfRow)}))),
            isOwn.tensor()};
  }

  static Tensor sumOver(catalog::Builder &builder, Tensor x, const Shape &dims) {
    catalog::Scope scope(builder);
    return catalog::sum(scope.wrap(x), dims).tensor();
  }

  Tensor restore(catalog::Builder &builder, Rows rows) {
    Tensor first;
    if (grouping.parts == 1) {
      const Shape onePart = joined({grouping.tiles(), grouping.tileRows}, rows.shape());
      first = builder.gather(builder.reshape(tiled.at(rows.key()), onePart),
                             {tiles.tileOfRow, tiles.placeOfRow});
    } else {
      const auto [values, isOwn] = restoreInParts(builder, rows);
      first = builder.cast(sumOver(builder, zeroUnless(builder, isOwn, values), {graph::partDim}),
                           values.type());
    }
    Shape order = firstDims(first.rank());
    std::rotate(order.begin(), order.begin() + 1, order.begin() + rows.dim + 1);
    return builder.transpose(first, order);
  }

  /// Where the rows are only weighted and added up, as those of a token's experts are, each part
  /// adds up its own. So what crosses between the chips is one row a token.
  bool sumWithinParts(Rows rows) {
    SmallVector<OpOperand *> chain;
    for (Value value = rows.value; chain.empty() || !isa<graph::ReduceOp>(chain.back()->getOwner());
         value = chain.back()->getOwner()->getResult(0)) {
      if (!value.hasOneUse() || !fits(value))
        return false;
      Operation *next = *value.user_begin();
      auto reduce = dyn_cast<graph::ReduceOp>(next);
      if (!(reduce ? combinesBy(reduce, Opcode::Add)
                   : isPointwise(next) || isa<graph::ReshapeOp>(next)))
        return false;
      chain.push_back(&*value.use_begin());
    }
    auto reduce = cast<graph::ReduceOp>(chain.back()->getOwner());
    catalog::Builder builder = buildInPlaceOf(reduce);
    auto [values, isOwn] = restoreInParts(builder, rows);
    isOwn = builder.spread(isOwn, {0, 1}, values.shape());
    for (OpOperand *use : ArrayRef(chain).drop_back()) {
      Operation *op = use->getOwner();
      const Shape shape = joined({grouping.parts}, graph::shapeOf(op->getResult(0)));
      isOwn = builder.reshape(isOwn, shape);
      Tensors operands;
      for (OpOperand &each : op->getOpOperands())
        operands.push_back(
            &each == use
                ? builder.reshape(values, shape)
                : builder.spread(wrap(each.get()), catalog::dimRange(1, std::ssize(shape)), shape));
      values = isPointwise(op) ? repeatPointwise(builder, op, operands) : operands.front();
    }
    Shape dims{graph::partDim};
    for (const int64_t dim : reduce.getDims())
      dims.push_back(dim + 1);
    reduce.getResult(0).replaceAllUsesWith(
        unwrap(sumOver(builder, zeroUnless(builder, isOwn, values), dims)));
    return true;
  }

  Block &block;
  Value ids;
  Grouping grouping;
  Shape tileLead;
  Shape rowLead;
  RowTiles tiles;
  llvm::MapVector<Operation *, Product> products;
  /// The values that are computed in tiles, each with the dimension of its rows.
  DenseMap<Value, int64_t> region;
  DenseMap<std::pair<Value, int64_t>, Varies> variations;
  DenseMap<std::pair<Value, int64_t>, Tensor> tiled;
  DenseMap<Value, Value> restored;
};

bool sharesMatrices(int64_t rows, int64_t groups) {
  const double distinct = real(groups) * (1 - std::pow(1 - 1 / real(groups), real(rows)));
  return real(rows) >= leastSharing * distinct;
}

/// Whatever stood between them could end the section, and the matrices would then be stored.
void moveToReader(Operation *op) {
  if (!op->hasOneUse())
    return;
  Operation *reader = *op->user_begin();
  if (graph::isView(reader) || isPointwise(reader))
    moveToReader(reader);
  if (reader->getBlock() == op->getBlock() && graph::mayShareSection(op, reader))
    op->moveBefore(reader);
}

struct GroupRowsPass : impl::GroupRowsPassBase<GroupRowsPass> {
  using GroupRowsPassBase::GroupRowsPassBase;

  void runOnOperation() override {
    bool hasGrouped = false;
    if (failed(rewriteFunctions(getOperation(), [&](Block &block, const flow::Target &) {
          // Grouping may replace a later vector of numbers, but leaves the lookups that it reads.
          DenseSet<Value> seen;
          for (graph::GatherOp gather : llvm::to_vector(block.getOps<graph::GatherOp>()))
            if (const Value ids = gather.getIndices().front();
                graph::looksUpMatrices(gather) && seen.insert(ids).second)
              hasGrouped |= group(block, ids, sizesOf(gather.getTable()).front());
          for (graph::GatherOp gather : llvm::to_vector(block.getOps<graph::GatherOp>()))
            if (graph::looksUpMatrices(gather))
              moveToReader(gather);
        })))
      return signalPassFailure();
    if (parts > 1 && !hasGrouped)
      emitWarning(getOperation().getLoc())
          << "--expert-parallel has no effect, as no rows look up matrices to be multiplied by";
  }

  bool group(Block &block, Value ids, int64_t groups) {
    const int64_t rows = sizesOf(ids).front();
    if (rows < 1 || groups < 2 || (parts <= 1 && !sharesMatrices(rows, groups)))
      return false;
    if (parts < 1 || groups % parts != 0)
      fail("--expert-parallel {} does not divide the {} experts; choose a divisor of that",
           int64_t{parts}, groups);
    const Grouping grouping = chooseGrouping(rows, groups, parts);
    Operation *first = Grouper(block, ids, grouping).run();
    if (first != nullptr && explain)
      emitRemark(first->getLoc()) << rows << " rows are sorted by their " << groups
                                  << " matrices, into up to " << parts * grouping.tiles()
                                  << " tiles of " << grouping.tileRows;
    return first != nullptr;
  }
};

} // namespace
} // namespace sn
