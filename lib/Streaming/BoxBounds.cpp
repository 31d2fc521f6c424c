#include "lib/Streaming/BoxBounds.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/WholeFactors.h"
#include "lib/Streaming/Support.h"
#include "sn/Eval/Constants.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cstring>

using namespace mlir;

namespace sn::streaming {
namespace {

using graph::dtypeOf;
using graph::sizesOf;

// These limits only make bounds wider.
constexpr int64_t mostConstantElements = int64_t{1} << 26;
constexpr int mostDepth = 48;
constexpr size_t mostBoxesPerTensor = 8;
constexpr int mostRowGroups = 2048;

void widen(std::optional<Bounds> &all, Bounds more) { all = all ? hull(*all, more) : more; }

/// `first` is the row-major position that the dimensions before `dim` lead to.
void scan(const sn::Tensor &values, const Box &box, size_t dim, int64_t first,
          std::optional<Bounds> &all) {
  if (dim == box.size())
    return widen(all, Bounds::exactly(values.at(first), values.type()));
  first = first * values.shape()[dim] + box[dim].begin;
  int64_t count = box[dim].size();
  // Most rows of a mask's part repeat one element.
  if (const int64_t width = byteWidth(values.type()); dim + 1 == box.size()) {
    const std::byte *row = &values.bytes()[first * width];
    count = std::memcmp(row, row + width, (count - 1) * width) == 0 ? 1 : count;
  }
  for (int64_t index = 0; index < count; ++index)
    scan(values, box, dim + 1, first + index, all);
}

/// The part of `range` that lies in the `size` positions from `start`, counted from there.
Range within(Range range, int64_t start, int64_t size) {
  return {std::max<int64_t>(range.begin - start, 0), std::min(range.end - start, size)};
}

} // namespace

Box wholeBoxOf(Value value) {
  Box box;
  for (const int64_t size : sizesOf(value))
    box.push_back({0, size});
  return box;
}

std::optional<Bounds> ConstantBounds::of(Value value, const Box &box) {
  const auto [found, isNew] = entries.try_emplace(value);
  Entry &entry = found->second;
  if (isNew)
    entry.values = eval::readConstant(value, mostConstantElements);
  if (!entry.values)
    return std::nullopt;
  if (const auto known = entry.known.find(box); known != entry.known.end())
    return known->second;
  std::optional<Bounds> all;
  scan(*entry.values, box, 0, 0, all);
  return entry.known[box] = all.value_or(Bounds::ofType(dtypeOf(value)));
}

Bounds BoxBounds::of(Value value, const Box &box) {
  met.clear();
  return follow(value, box, 0);
}

Bounds BoxBounds::ofVisiblePeak() const {
  Bounds peak = Bounds::ofType(DType::F32);
  peak.low = -4 * largestScore;
  return peak;
}

Bounds BoxBounds::follow(Value value, const Box &box, int depth) {
  if (const auto given = assumed.find(value); given != assumed.end())
    return given->second;
  const auto &earlier = met[value];
  for (const auto &[itsBox, bounds] : earlier)
    if (itsBox == box)
      return bounds;
  const auto result = dyn_cast<OpResult>(value);
  if (!result || depth > mostDepth || earlier.size() >= mostBoxesPerTensor)
    return Bounds::ofType(dtypeOf(value));
  const Bounds bounds = derive(result, box, depth + 1);
  met[value].emplace_back(box, bounds);
  return bounds;
}

Bounds BoxBounds::derive(OpResult result, const Box &box, int depth) {
  Operation *op = result.getOwner();
  const DType type = dtypeOf(result);
  const Bounds any = Bounds::ofType(type);
  const Bounds score = isFloat(type) ? Bounds{-largestScore, largestScore, true} : any;
  if (const std::optional<Scalar> splat = graph::splatValueOf(result))
    return Bounds::exactly(*splat, type);
  return TypeSwitch<Operation *, Bounds>(op)
      .Case([&](graph::IotaOp iota) {
        const Range positions = box[iota.getDim()];
        return storedAs(Bounds{static_cast<Bounds::Number>(positions.begin),
                               static_cast<Bounds::Number>(positions.end - 1)},
                        type);
      })
      .Case([&](graph::ConstantOp) { return constants.of(result, box).value_or(any); })
      .Case([&](graph::ParameterOp parameter) {
        return parameter.getRole() == graph::Role::Parameter
                   ? score
                   : constants.of(result, box).value_or(any);
      })
      .Case([&](graph::ContractOp) { return score; })
      .Case([&](graph::CastOp cast) { return storedAs(follow(cast.getInput(), box, depth), type); })
      .Case([&](graph::MapOp map) {
        std::vector<Bounds> operands;
        for (Value operand : map.getInputs())
          operands.push_back(follow(operand, box, depth));
        ScalarProgram &program = programs[op];
        if (program.empty())
          program = graph::programOf(map.getBody());
        return storedAs(boundsOfResults(program, std::move(operands))[result.getResultNumber()],
                        type);
      })
      .Case([&](graph::GatherOp gather) {
        return follow(gather.getTable(), wholeBoxOf(gather.getTable()), depth);
      })
      .Case([&](graph::ReduceOp reduce) { return assumed[result] = ofPeak(reduce, depth); })
      .Case<graph::PadOp, graph::ConcatOp>([&](Operation *) { return ofParts(op, box, depth); })
      .Default([&](Operation *) {
        return graph::isView(op) ? follow(op->getOperand(0), operandBoxOf(op, box), depth) : any;
      });
}

Bounds BoxBounds::ofParts(Operation *op, const Box &box, int depth) {
  auto pad = dyn_cast<graph::PadOp>(op);
  const DType type = dtypeOf(op->getResult(0));
  Shape starts = pad ? pad.getLow().vec() : Shape(box.size());
  std::optional<Bounds> all;
  for (Value part : op->getOperands()) {
    Box its;
    for (auto [range, start, size] : llvm::zip_equal(box, starts, sizesOf(part)))
      its.push_back(within(range, start, size));
    if (llvm::all_of(its, std::mem_fn(&Range::size)))
      widen(all, follow(part, its, depth));
    if (auto concat = dyn_cast<graph::ConcatOp>(op))
      starts[concat.getDim()] += sizesOf(part)[concat.getDim()];
    else if (!llvm::equal(its, box, [](Range a, Range b) { return a.size() == b.size(); }))
      widen(all, storedAs(Bounds::exactly(graph::scalarOf(pad.getFill()), type), type));
  }
  return all.value_or(Bounds::ofType(type));
}

/// Looks for a key that a whole group of rows sees, and halves the groups for which it finds none.
Bounds BoxBounds::ofPeak(graph::ReduceOp reduce, int depth) {
  const Bounds any = Bounds::ofType(dtypeOf(reduce.getResult(0)));
  const int64_t keyDim = reduce.getDims().size() == 1 ? reduce.getDims().front() : 0;
  if (!combinesBy(reduce, Opcode::Max) || keyDim == 0 || !isFloat(dtypeOf(reduce.getResult(0))))
    return any;
  const Value scores = reduce.getOperand(0);
  Box box = wholeBoxOf(scores);
  const int64_t queries = box[keyDim - 1].end;
  const int64_t keys = box[keyDim].end;
  SmallVector<Range> groups{{0, queries}};
  for (int count = 0; !groups.empty(); ++count) {
    const Range rows = box[keyDim - 1] = groups.pop_back_val();
    auto isSeen = [&](int64_t key) {
      key = std::clamp<int64_t>(key, 0, keys - 1);
      box[keyDim] = {key, key + 1};
      met.clear();
      return follow(scores, box, depth).low >= ofVisiblePeak().low;
    };
    if (llvm::any_of(Shape{rows.begin, rows.begin + keys - queries, 0, keys - 1}, isSeen))
      continue;
    if (rows.size() == 1 || count > mostRowGroups)
      return any;
    const int64_t middle = rows.begin + rows.size() / 2;
    groups.append({{middle, rows.end}, {rows.begin, middle}});
  }
  return ofVisiblePeak();
}

Box BoxBounds::operandBoxOf(Operation *view, const Box &box) {
  const auto [entry, isNew] = factors.try_emplace(view);
  if (isNew)
    entry->second = cast<graph::Primitive>(view).getFactors();
  const graph::Factors &its = entry->second;
  Box before = wholeBoxOf(view->getOperand(0));
  for (auto [range, factor] : llvm::zip_equal(before, its.operands[0]))
    if (const std::optional<size_t> dim = graph::dimWith(its.results[0], factor)) {
      const int64_t parts = its.factors[*factor].size;
      const int64_t from = sizesOf(view->getResult(0))[*dim] / parts;
      const int64_t to = range.end / parts;
      range = {box[*dim].begin / from * to, ceilDiv(box[*dim].end, from) * to};
    }
  if (auto slice = dyn_cast<graph::SliceOp>(view)) {
    const Range taken = box[slice.getDim()];
    const auto [low, high] = std::minmax({slice.getStart() + taken.begin * slice.getStep(),
                                          slice.getStart() + (taken.end - 1) * slice.getStep()});
    before[slice.getDim()] = {low, high + 1};
  }
  return before;
}

} // namespace sn::streaming
