#include "lib/Streaming/QueryBands.h"

#include "dialects/Graph/Sections.h"
#include "lib/Streaming/Support.h"
#include "sn/Catalog/ProgramWriter.h"

#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;

namespace sn::streaming {
namespace {

using catalog::unwrap;
using catalog::wrap;

/// A mask with a longer recipe is computed whole, and read in parts.
constexpr int mostMaskDepth = 24;

/// Members that can all be done where the last of them stands.
struct Run {
  llvm::SmallSetVector<Operation *, 32> members;
  /// The other operations since the first member.
  llvm::DenseSet<Operation *> among;
  /// Those of them that need a member's whole result.
  llvm::SetVector<Operation *> waiting;
};

/// Gives `reshape(f(x))` as `f(reshape(x))`, which has the dimensions that a band divides.
/// Dropout's random numbers come so.
Value reshapeOperands(graph::ReshapeOp reshape) {
  Operation *pointwise = reshape.getInput().getDefiningOp();
  catalog::Builder builder = buildInPlaceOf(reshape);
  Tensors operands;
  for (Value operand : pointwise->getOperands())
    operands.push_back(builder.reshape(wrap(operand), graph::shapeOf(reshape)));
  return unwrap(repeatPointwise(builder, pointwise, operands));
}

Value copyBefore(Operation *reader, Value source) {
  const DType type = graph::dtypeOf(source);
  const ScalarProgram identity{.arguments = {computeType(type)}, .results = {0}};
  return unwrap(buildInPlaceOf(reader).map({wrap(source)}, identity, {type}).front());
}

/// What `view` is of `source`, but of `copy`.
Value repeatViews(Operation *reader, Value view, Value source, Value copy) {
  if (view == source)
    return copy;
  const Value operand = repeatViews(reader, view.getDefiningOp()->getOperand(0), source, copy);
  Operation *again = OpBuilder(reader).clone(*view.getDefiningOp());
  again->setOperand(0, operand);
  return again->getResult(0);
}

/// Equal pieces are stacked, so that one loop runs through the rows of each band and of their
/// readers. The mapper then tiles them all alike.
Tensor join(catalog::Builder &builder, Tensors pieces, int64_t dim) {
  if (pieces.size() == 1 || pieces.back().shape() != pieces.front().shape() ||
      pieces.front().rank() == graph::maxRank)
    return builder.concat(pieces, dim);
  Shape joined = pieces.front().shape();
  Shape layer = joined;
  joined[dim] *= std::ssize(pieces);
  layer.insert(layer.begin() + dim, 1);
  for (Tensor &piece : pieces)
    piece = builder.reshape(piece, layer);
  return builder.reshape(builder.concat(pieces, dim), joined);
}

/// The parts of tensors that one band reads and writes.
class BandParts {
public:
  explicit BandParts(Band band) : band(band) {}

  /// Does `op` on the band. What is among the run goes to its end. A mask from before stays where
  /// it is, so that the layers that share it remain alike.
  void repeat(Operation *op, const Division &division, const Run &run, bool isAmong,
              int depth = 0) {
    SmallVector<Value> operands;
    for (OpOperand &operand : op->getOpOperands()) {
      operands.push_back(partOf(operand.get(), division.ofOperand(operand), run, depth));
      isAmong |= moved.contains(operands.back().getDefiningOp());
    }
    Operation *end = run.members.back();
    Operation *copy = OpBuilder(isAmong ? end : op).clone(*op);
    copy->setOperands(operands);
    if (isAmong)
      moved.insert(copy);
    if (isAmong && !graph::mayShareSection(op, end))
      copy->setDiscardableAttrs(graph::inheritedAttributes(end));
    for (auto [result, part] : llvm::zip_equal(op->getResults(), copy->getResults())) {
      const ScoreDims scoreDims = division.ofResult(result);
      part.setType(cast<RankedTensorType>(result.getType()).clone(shapeOfPart(result, scoreDims)));
      parts[{result.getAsOpaquePointer(), scoreDims}] = part;
    }
  }

  /// Of a member's result, with zeros for the keys that the band leaves out.
  Tensor withAllKeys(catalog::Builder &builder, Value result, ScoreDims scoreDims) const {
    Shape low(rankOf(result));
    Shape high = low;
    if (scoreDims.key) {
      low[*scoreDims.key] = band.keys.begin;
      high[*scoreDims.key] = graph::sizesOf(result)[*scoreDims.key] - band.keys.end;
    }
    return builder.pad(wrap(parts.at({result.getAsOpaquePointer(), scoreDims})), low, high,
                       Scalar());
  }

private:
  Shape shapeOfPart(Value value, ScoreDims scoreDims) const {
    Shape shape;
    for (const Range range : scoreDims.boxOf(value, band.queries, band.keys))
      shape.push_back(range.size());
    return shape;
  }

  Value partOf(Value value, ScoreDims scoreDims, const Run &run, int depth) {
    const std::pair key(value.getAsOpaquePointer(), scoreDims);
    if (!parts.contains(key))
      parts[key] = makePart(value, scoreDims, run, depth);
    return parts[key];
  }

  /// Of what is not a member. A mask is computed only where the band reads it.
  Value makePart(Value value, ScoreDims scoreDims, const Run &run, int depth) {
    Operation *op = value.getDefiningOp();
    if (!scoreDims.isSquare() || depth > mostMaskDepth || !(isPointwise(op) || graph::isView(op)))
      return cut(value, scoreDims);
    const bool isAmong = run.among.contains(op);
    if (auto reshape = dyn_cast<graph::ReshapeOp>(op);
        reshape && !Division::byResult(op->getResult(0), scoreDims) &&
        isPointwise(reshape.getInput().getDefiningOp()))
      op = reshapeOperands(reshape).getDefiningOp();
    const std::optional<Division> division = Division::byResult(op->getResult(0), scoreDims);
    if (!division)
      return cut(value, scoreDims);
    repeat(op, *division, run, isAmong, depth + 1);
    return parts.at({op->getResult(0).getAsOpaquePointer(), scoreDims});
  }

  /// A view.
  Value cut(Value value, ScoreDims scoreDims) const {
    Operation *op = value.getDefiningOp();
    OpBuilder at(value.getContext());
    at.setInsertionPointAfterValue(value);
    catalog::Builder builder = catalog::buildAt(
        at, value.getLoc(), op ? graph::inheritedAttributes(op) : SmallVector<NamedAttribute>());
    const Shape shape = shapeOfPart(value, scoreDims);
    if (const std::optional<Scalar> splat = graph::splatValueOf(value))
      return unwrap(builder.splat(graph::dtypeOf(value), shape, *splat));
    const Box box = scoreDims.boxOf(value, band.queries, band.keys);
    if (auto iota = value.getDefiningOp<graph::IotaOp>();
        iota && graph::dtypeOf(value) == DType::I64) {
      const auto dim = static_cast<int64_t>(iota.getDim());
      return unwrap(countFrom(builder, box[dim].begin, shape, dim));
    }
    Tensor part = wrap(value);
    for (auto [dim, range] : llvm::enumerate(box))
      part = builder.slice(part, static_cast<int64_t>(dim), range.begin, range.size());
    return unwrap(part);
  }

  Band band;
  std::map<std::pair<void *, ScoreDims>, Value> parts;
  /// The copies that stand at the end of a run.
  llvm::DenseSet<Operation *> moved;
};

class Divider {
public:
  Divider(const ScoreRegion &region, ArrayRef<Band> bands)
      : region(region), bands(bands.begin(), bands.end()) {}

  void divide() {
    auto members = llvm::to_vector(llvm::make_first_range(region.members()));
    llvm::sort(members, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *member : members) {
      if (!run.members.empty() && !reachesRun(member))
        finishRun();
      run.members.insert(member);
    }
    finishRun();
  }

private:
  /// Says whether the run can go on to `member`, and if so notes what lies between.
  bool reachesRun(Operation *member) {
    if (!graph::mayShareSection(member, run.members.back()))
      return false;
    DenseSet<Operation *> waiting;
    auto mustWait = [&](Operation *op) {
      return op
          ->walk([&](Operation *inner) {
            return WalkResult(failure(llvm::any_of(inner->getOpOperands(), [&](OpOperand &use) {
              Operation *writer = use.get().getDefiningOp();
              return waiting.contains(writer) || run.waiting.contains(writer) ||
                     (run.members.contains(writer) && !region.staysInside(use));
            })));
          })
          .wasInterrupted();
    };
    const auto between = llvm::make_pointer_range(
        llvm::make_range(std::next(run.members.back()->getIterator()), member->getIterator()));
    for (Operation *op : between)
      if (mustWait(op))
        waiting.insert(op);
    if (mustWait(member))
      return false;
    for (Operation *op : between) {
      run.among.insert(op);
      if (waiting.contains(op))
        run.waiting.insert(op);
    }
    return true;
  }

  void finishRun() {
    Operation *end = run.members.back();
    for (Operation *op : llvm::reverse(run.waiting))
      op->moveAfter(end);
    llvm::MapVector<Value, Tensors> pieces;
    for (Operation *member : run.members)
      for (OpResult result : member->getResults())
        if (llvm::any_of(result.getUses(), [&](OpOperand &use) { return leaves(use); }))
          pieces[result] = {};
    for (BandParts &band : bands) {
      for (Operation *member : run.members)
        band.repeat(member, divisionOf(member), run, /*isAmong=*/true);
      for (auto &[result, its] : pieces)
        addPiece(band, cast<OpResult>(result), its);
    }
    for (auto &[result, its] : pieces) {
      const ScoreDims scoreDims =
          divisionOf(result.getDefiningOp()).ofResult(cast<OpResult>(result));
      catalog::Builder builder = builderFor(result);
      const Tensor whole = scoreDims.query
                               ? join(builder, its, static_cast<int64_t>(*scoreDims.query))
                               : its.front();
      result.replaceUsesWithIf(unwrap(whole), [&](OpOperand &use) { return leaves(use); });
    }
    run = {};
  }

  /// A result with queries has a piece for each band. A sum over the queries has only its total.
  void addPiece(const BandParts &band, OpResult result, Tensors &pieces) const {
    const ScoreDims scoreDims = divisionOf(result.getOwner()).ofResult(result);
    catalog::Builder builder = builderFor(result);
    pieces.push_back(band.withAllKeys(builder, result, scoreDims));
    if (!scoreDims.query && pieces.size() == 2) {
      const DType type = pieces[0].type();
      pieces = builder.map(
          pieces, binaryProgram(type == DType::Bool ? Opcode::Or : Opcode::Add, type), {type});
    }
  }

  bool leaves(OpOperand &use) const { return !region.staysInside(use); }
  const Division &divisionOf(Operation *op) const { return region.members().find(op)->second; }

  catalog::Builder builderFor(Value result) const {
    return catalog::buildAt(OpBuilder(run.members.back()), result.getLoc(),
                            graph::inheritedAttributes(result.getDefiningOp()));
  }

  const ScoreRegion &region;
  std::vector<BandParts> bands;
  Run run;
};

} // namespace

void loadKeysOnce(const ScoreRegion &region) {
  for (const auto &[member, division] : region.members())
    for (OpOperand &operand : member->getOpOperands()) {
      const ScoreDims scoreDims = division.ofOperand(operand);
      const Value source = graph::stripViews<graph::SliceOp>(operand.get());
      if (!isa<graph::ContractOp>(member) || !scoreDims.key || scoreDims.query ||
          !isa<BlockArgument>(graph::stripViews(source)) ||
          graph::sectionTypeOf(member) != SectionType::Forward ||
          !graph::mayShareSection(member, region.members().front().first))
        continue;
      operand.set(repeatViews(member, operand.get(), source, copyBefore(member, source)));
    }
}

void divideIntoBands(const ScoreRegion &region, ArrayRef<Band> bands) {
  Divider(region, bands).divide();
}

} // namespace sn::streaming
