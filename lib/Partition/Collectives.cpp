#include "lib/Partition/Collectives.h"

#include "dialects/Graph/GraphOps.h"
#include "dialects/Graph/Widening.h"
#include "lib/Partition/Traffic.h"
#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/ProgramWriter.h"

using namespace mlir;

namespace sn::partition {
namespace {

using catalog::unwrap;

constexpr llvm::StringLiteral chipIndexName = "openrdu/chip_index";

int partOf(ProgramWriter &body, int chip, const Cut &cut, int64_t chips) {
  const int group =
      cut.stride == 1 ? chip : body.apply(Opcode::Div, chip, body.integer(cut.stride));
  return cut.parts * cut.stride == chips ? group
                                         : body.apply(Opcode::Rem, group, body.integer(cut.parts));
}

/// The first index of the chip's part.
int startOf(ProgramWriter &body, int chip, const Cut &cut, int64_t chips) {
  const int part = partOf(body, chip, cut, chips);
  return body.apply(Opcode::Mul, part, body.integer(cut.chunk));
}

int isBelow(ProgramWriter &body, int index, int64_t size) {
  return body.apply(Opcode::And, body.apply(Opcode::LessEqual, body.integer(0), index),
                    body.apply(Opcode::Less, index, body.integer(size)));
}

StringRef collectiveOf(const Layout &from, const Layout &scattered) {
  if (isPartial(from))
    return scattered.empty() ? "all_reduce" : "reduce_scatter";
  return scattered.empty() ? "all_gather" : "all_to_all";
}

} // namespace

Reduction Reduction::sumOf(DType type) {
  ProgramWriter body({computeType(type), computeType(type)});
  return {body.finish({body.apply(type == DType::Bool ? Opcode::Or : Opcode::Add, 0, 1)}),
          {isFloat(type) ? Scalar::ofReal(-0.0F) : Scalar()}};
}

CollectiveBuilder::CollectiveBuilder(Context &context, Operation *neighbour, Operation *before)
    : builder(catalog::buildAt(OpBuilder(before), neighbour->getLoc(),
                               graph::inheritedAttributes(neighbour))),
      context(context), chips(context.cluster.chips), neighbour(neighbour), before(before) {}

Tensor CollectiveBuilder::chipIndex(const Shape &shape) {
  if (!context.chipIndex) {
    auto top = OpBuilder::atBlockBegin(&context.function.front());
    context.chipIndex = graph::ParameterOp::create(
        top, context.function.getLoc(), graph::tensorTypeOf(top.getContext(), DType::I64, {}),
        top.getStrArrayAttr({chipIndexName}), graph::Role::ChipIndex, /*trainable=*/false,
        graph::SourceAttr(), top.getI64IntegerAttr(0));
  }
  return builder.broadcast(
      builder.reshape(catalog::wrap(context.chipIndex), Shape(shape.size(), 1)), shape);
}

/// Gives what each part of `from` has for this chip, with a leading dimension for each cut.
Tensor CollectiveBuilder::exchange(const Shard &from, const Layout &scattered) {
  const Tensor input = scattered.empty() ? from.values : stackForChips(from.values, scattered);
  Shape shape = shapeOnChip(from.values.shape(), scattered);
  shape.insert(shape.begin(), chips);
  OpBuilder at(before);
  auto op = graph::ExchangeOp::create(at, neighbour->getLoc(),
                                      graph::tensorTypeOf(at.getContext(), input.type(), shape),
                                      unwrap(input), collectiveOf(from.layout, scattered));
  op->setDiscardableAttrs(graph::inheritedAttributes(neighbour));
  if (context.explain)
    emitRemark(op.getLoc()) << op.getCollective() << " of "
                            << formatTensorType(input.type(), input.shape())
                            << ": each chip receives "
                            << formatBytes(graph::sizeInBytes(op.getResult()) / chips *
                                           (chips - 1));
  const Tensor distinct = builder.slice(catalog::wrap(op.getResult()), 0, 0, partsOf(from.layout),
                                        from.layout.back().stride);
  shape.erase(shape.begin());
  for (const Cut &cut : llvm::reverse(from.layout))
    shape.insert(shape.begin(), cut.parts);
  return builder.reshape(distinct, shape);
}

/// Cuts the tensor into parts, which a new first dimension counts.
Tensor CollectiveBuilder::stack(Tensor tensor, int64_t dim, int64_t chunk, int64_t parts) {
  const Shape none(tensor.rank());
  const Tensor padded =
      builder.pad(tensor, none, graph::withSize(none, dim, parts * chunk - tensor.size(dim)), {});
  Shape shape = graph::withSize(tensor.shape(), dim, chunk);
  shape.insert(shape.begin() + dim, parts);
  Shape order = graph::firstDims(std::ssize(shape));
  std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
  return builder.transpose(builder.reshape(padded, shape), order);
}

/// The first dimension of the result counts the chips, each of which finds its part there.
Tensor CollectiveBuilder::stackForChips(Tensor tensor, const Layout &scattered) {
  const Shape piece = shapeOnChip(tensor.shape(), scattered);
  const auto shapeBelow = [&](Shape leading) {
    llvm::append_range(leading, piece);
    return leading;
  };
  for (auto [stacked, cut] : llvm::enumerate(llvm::reverse(scattered)))
    tensor = stack(tensor, cut.index + static_cast<int64_t>(stacked), cut.chunk, cut.parts);
  const int64_t parts = partsOf(scattered);
  const int64_t stride = scattered.back().stride;
  if (parts < chips)
    tensor = builder.broadcast(builder.reshape(tensor, shapeBelow({1, parts, 1})),
                               shapeBelow({chips / parts / stride, parts, stride}));
  return builder.reshape(tensor, shapeBelow({chips}));
}

/// Joins the parts that the leading dimensions count, and drops their padding. Sums have none left.
Tensor CollectiveBuilder::unstack(Tensor stacked, const Shard &from) {
  for (const Cut &cut : from.layout) {
    if (cut.isSum())
      continue;
    const int64_t dim = cut.index + stacked.rank() - 1 - std::ssize(from.whole);
    Shape order = graph::firstDims(stacked.rank());
    std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
    Shape shape = stacked.shape();
    shape[dim + 1] *= shape.front();
    shape.erase(shape.begin());
    stacked = builder.slice(builder.reshape(builder.transpose(stacked, order), shape), dim, 0,
                            from.whole[cut.index]);
  }
  return stacked;
}

/// Takes the chip's own part. Only off-chip memory can be addressed by a value, so on chip the
/// other parts are masked out of a sum.
Tensor CollectiveBuilder::selectOwn(Tensor tensor, const Cut &cut) {
  if (cut.parts == 1 || graph::repeatsAlong(unwrap(tensor), cut.index))
    return builder.slice(tensor, cut.index, 0, cut.chunk);
  const Tensor stacked = stack(tensor, cut.index, cut.chunk, cut.parts);
  if (isSource(graph::stripViews(unwrap(tensor))) &&
      cut.parts * cut.chunk == tensor.size(cut.index)) {
    ProgramWriter body({DType::I64});
    return builder.gather(stacked, cut.parts == chips
                                       ? Tensors{chipIndex({})}
                                       : builder.map({chipIndex({})},
                                                     body.finish({partOf(body, 0, cut, chips)}),
                                                     {DType::I64}));
  }
  const DType type = computeType(tensor.type());
  const Reduction sum = Reduction::sumOf(type);
  ProgramWriter body({type, DType::I64, DType::I64});
  const int isOwn = body.apply(Opcode::Equal, 1, partOf(body, 2, cut, chips));
  const Shape shape = stacked.shape();
  const Tensors terms = builder.map(
      {stacked, builder.iota(shape, 0), chipIndex(shape)},
      body.finish({body.select(isOwn, 0, body.constant(type, sum.initial[0]))}), {type});
  return builder.cast(builder.reduce(terms, {0}, sum.combiner, sum.initial)[0], tensor.type());
}

Shard CollectiveBuilder::convert(const Shard &from, const Layout &to) {
  if (!refines(from.layout, to)) {
    const Layout scattered = scatteredCuts(from.layout, to);
    return convert({unstack(exchange(from, scattered), from), scattered, from.whole}, to);
  }
  Tensor values = from.values;
  for (Cut cut : to) {
    if (const Cut *held = cutOf(from.layout, cut.index))
      cut.parts /= held->parts;
    values = selectOwn(values, cut);
  }
  return {values, to, from.whole};
}

std::vector<Shard> CollectiveBuilder::reduce(const std::vector<Shard> &partials,
                                             const Reduction &reduction, const Layout &scattered) {
  const Shard &first = partials.front();
  Shape dims;
  for (auto [dim, cut] : llvm::enumerate(first.layout))
    if (cut.isSum())
      dims.push_back(static_cast<int64_t>(dim));
  Tensors terms;
  for (const Shard &partial : partials)
    terms.push_back(exchange(partial, scattered));
  std::vector<Shard> results;
  for (const Tensor result : builder.reduce(terms, dims, reduction.combiner, reduction.initial))
    results.push_back({unstack(result, first), scattered, first.whole});
  return results;
}

Tensor CollectiveBuilder::mask(const Shard &shard, const Cut &cut, Scalar fill, DType type) {
  ProgramWriter body({computeType(type), DType::I64, DType::I64});
  const int index = body.apply(Opcode::Add, 1, startOf(body, 2, cut, chips));
  const int isReal = body.apply(Opcode::Less, index, body.integer(shard.whole[cut.index]));
  const Shape shape = shard.values.shape();
  return builder.map({shard.values, builder.iota(shape, cut.index), chipIndex(shape)},
                     body.finish({body.select(isReal, 0, body.constant(computeType(type), fill))}),
                     {type})[0];
}

Tensor CollectiveBuilder::globalIndices(Tensor local, const Cut &cut) {
  ProgramWriter body({DType::I64, DType::I64});
  return builder.map({local, chipIndex(local.shape())},
                     body.finish({body.apply(Opcode::Add, 0, startOf(body, 1, cut, chips))}),
                     {local.type()})[0];
}

CollectiveBuilder::RowLookup CollectiveBuilder::lookUpRows(Tensor indices, const Cut &cut,
                                                           int64_t tableRows) {
  ProgramWriter body({DType::I64, DType::I64});
  const int row = body.apply(Opcode::Sub, 0, startOf(body, 1, cut, chips));
  const int isOwn = isBelow(body, row, cut.chunk);
  const int safe = body.select(isOwn, row, body.integer(0));
  const int checked = body.select(isBelow(body, 0, tableRows), safe, 0);
  const Tensors results = builder.map({indices, chipIndex(indices.shape())},
                                      body.finish({checked, isOwn}), {DType::I64, DType::Bool});
  return {results[0], results[1]};
}

Tensor CollectiveBuilder::keepOwnRows(Tensor rows, Tensor isOwn) {
  Shape shape = isOwn.shape();
  shape.resize(rows.rank(), 1);
  const DType type = computeType(rows.type());
  ProgramWriter body({type, DType::Bool});
  const int nothing = body.constant(type, Reduction::sumOf(type).initial[0]);
  return builder.map({rows, builder.broadcast(builder.reshape(isOwn, shape), rows.shape())},
                     body.finish({body.select(1, 0, nothing)}), {rows.type()})[0];
}

} // namespace sn::partition
