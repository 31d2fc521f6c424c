#include "lib/Streaming/ScoreRegion.h"

using namespace mlir;

namespace sn::streaming {
namespace {

/// A linear layer's region runs along the residual stream, and is given up here.
constexpr size_t mostMembers = 128;
constexpr int mostSourceDepth = 16;

bool isDivisible(Operation *op) {
  return graph::isView(op) ||
         isa<graph::MapOp, graph::CastOp, graph::ConcatOp, graph::ReduceOp, graph::ContractOp>(op);
}

std::optional<Division> divide(graph::Factors factors, const graph::DimFactors &dims,
                               ScoreDims scoreDims) {
  const ScoreDims own{scoreDims.query ? dims[*scoreDims.query] : std::nullopt,
                      scoreDims.key ? dims[*scoreDims.key] : std::nullopt};
  if ((scoreDims.query && !own.query) || (scoreDims.key && !own.key))
    return std::nullopt;
  return Division{std::move(factors), own};
}

/// The longest dimension of the result that only this operand has.
std::optional<size_t> ownDimOf(graph::ContractOp product, ArrayRef<int64_t> otherLabels) {
  const ArrayRef<int64_t> sizes = graph::sizesOf(product);
  std::optional<size_t> longest;
  for (auto [dim, label] : llvm::enumerate(product.getResultLabels()))
    if (!llvm::is_contained(otherLabels, label) && sizes[dim] >= (longest ? sizes[*longest] : 2))
      longest = dim;
  return longest;
}

} // namespace

Box ScoreDims::boxOf(Value tensor, Range queries, Range keys) const {
  Box box = wholeBoxOf(tensor);
  if (query)
    box[*query] = queries;
  if (key)
    box[*key] = keys;
  return box;
}

std::optional<Division> Division::byOperand(OpOperand &operand, ScoreDims scoreDims) {
  if (!isDivisible(operand.getOwner()))
    return std::nullopt;
  const graph::Factors factors = graph::wholeFactorsOf(cast<graph::Primitive>(operand.getOwner()));
  return divide(factors, factors.operands[operand.getOperandNumber()], scoreDims);
}

std::optional<Division> Division::byResult(OpResult result, ScoreDims scoreDims) {
  if (!isDivisible(result.getOwner()))
    return std::nullopt;
  const graph::Factors factors = graph::wholeFactorsOf(cast<graph::Primitive>(result.getOwner()));
  return divide(factors, factors.results[result.getResultNumber()], scoreDims);
}

ScoreDims Division::ofOperand(OpOperand &operand) const {
  const graph::DimFactors &dims = factors.operands[operand.getOperandNumber()];
  return {graph::dimWith(dims, scoreDims.query), graph::dimWith(dims, scoreDims.key)};
}

ScoreDims Division::ofResult(OpResult result) const {
  const graph::DimFactors &dims = factors.results[result.getResultNumber()];
  return {graph::dimWith(dims, scoreDims.query), graph::dimWith(dims, scoreDims.key)};
}

std::optional<ScoreRegion> ScoreRegion::around(graph::ContractOp product,
                                               DenseSet<Operation *> &seen) {
  const std::optional<size_t> left = ownDimOf(product, product.getRhsLabels());
  const std::optional<size_t> right = ownDimOf(product, product.getLhsLabels());
  if (!left || !right)
    return std::nullopt;
  const auto [queryDim, keyDim] = std::minmax(*left, *right);
  const std::optional<Division> first =
      Division::byResult(product->getResult(0), {queryDim, keyDim});
  if (!first)
    return std::nullopt;
  ScoreRegion region;
  region.queries = graph::sizesOf(product)[queryDim];
  region.keys = graph::sizesOf(product)[keyDim];
  auto &members = region.divisions;
  members.insert({product, *first});
  bool fits = true;
  // Readers go first, so that the sums which an operand may come from are members by then.
  for (size_t done = 0; done < members.size() && fits;) {
    for (; done < members.size() && fits; ++done)
      fits = region.joinReaders(members.begin()[done].first);
    DenseSet<Value> foreign;
    for (size_t index = 0; index < done && fits; ++index)
      for (OpOperand &operand : members.begin()[index].first->getOpOperands())
        region.joinSources(operand.get(), members.begin()[index].second.ofOperand(operand), 0,
                           foreign);
  }
  for (const auto &[member, division] : members)
    if (division.ofResult(member->getResult(0)).isSquare())
      seen.insert(member);
  return fits ? std::optional(std::move(region)) : std::nullopt;
}

bool ScoreRegion::staysInside(OpOperand &use) const {
  const auto *writer = divisions.find(use.get().getDefiningOp());
  const auto *reader = divisions.find(use.getOwner());
  if (writer == divisions.end() || reader == divisions.end())
    return false;
  const ScoreDims written = writer->second.ofResult(cast<OpResult>(use.get()));
  return written.query && written == reader->second.ofOperand(use);
}

bool ScoreRegion::joinReaders(Operation *member) {
  for (OpResult result : member->getResults())
    if (const ScoreDims scoreDims = divisions.find(member)->second.ofResult(result);
        scoreDims.isSquare())
      for (OpOperand &use : result.getUses())
        if (!divisions.contains(use.getOwner()))
          if (std::optional<Division> division = Division::byOperand(use, scoreDims))
            divisions.insert({use.getOwner(), std::move(*division)});
  return divisions.size() <= mostMembers;
}

/// Says whether `value` comes from a member or from a product of queries and keys.
bool ScoreRegion::joinSources(Value value, ScoreDims scoreDims, int depth,
                              DenseSet<Value> &foreign) {
  Operation *op = value.getDefiningOp();
  if (op == nullptr || !scoreDims.query || divisions.contains(op))
    return scoreDims.query && divisions.contains(op);
  if (depth > mostSourceDepth || foreign.contains(value) || isa<graph::ReduceOp>(op))
    return false;
  std::optional<Division> division = Division::byResult(cast<OpResult>(value), scoreDims);
  bool joins = division && isa<graph::ContractOp>(op) && scoreDims.isSquare();
  if (division && !isa<graph::ContractOp>(op))
    for (OpOperand &operand : op->getOpOperands())
      joins |= joinSources(operand.get(), division->ofOperand(operand), depth + 1, foreign);
  if (division && joins)
    divisions.insert({op, std::move(*division)});
  else
    foreign.insert(value);
  return joins;
}

} // namespace sn::streaming
