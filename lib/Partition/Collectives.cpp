#include "lib/Partition/Collectives.h"

#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/ProgramWriter.h"

#include <numeric>

using namespace mlir;

namespace sn::partition {
namespace {

using catalog::unwrap;

constexpr llvm::StringLiteral chipIndexName = "openrdu/chip_index";

/// The first index of the chip's shard.
int startOf(ProgramWriter &body, int chip, const Sharding &sharding) {
  const int part = sharding.replicas == 1
                       ? chip
                       : body.apply(Opcode::Div, chip, body.integer(sharding.replicas));
  return body.apply(Opcode::Mul, part, body.integer(sharding.chunk));
}

int isBelow(ProgramWriter &body, int index, int64_t size) {
  return body.apply(Opcode::And, body.apply(Opcode::LessEqual, body.integer(0), index),
                    body.apply(Opcode::Less, index, body.integer(size)));
}

/// Whether views show that all indices of the dimension have the same values.
bool repeatsAlong(Value value, int64_t dim) {
  while (graph::isView(value.getDefiningOp()) && !value.getDefiningOp<graph::PadOp>()) {
    auto view = value.getDefiningOp<graph::Primitive>();
    const graph::Factors factors = view.getFactors();
    const std::optional<size_t> factor = factors.results[0][dim];
    if (!factor || factors.factors[*factor].size != graph::sizesOf(value)[dim])
      return false;
    const graph::DimFactors &dims = factors.operands[0];
    dim = llvm::find(dims, factor) - dims.begin();
    if (dim == std::ssize(dims))
      return true;
    value = view->getOperand(0);
  }
  return false;
}

bool liesInMemory(Value value) {
  value = graph::stripViews(value);
  return isa<BlockArgument>(value) ||
         isa<graph::ParameterOp, graph::ConstantOp>(value.getDefiningOp());
}

Shape identityPermutation(int64_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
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

Tensor CollectiveBuilder::exchange(StringRef collective, Tensor input, bool scatters) {
  Shape shape = input.shape();
  if (!scatters)
    shape.insert(shape.begin(), chips);
  OpBuilder at(before);
  auto op = graph::ExchangeOp::create(at, neighbour->getLoc(),
                                      graph::tensorTypeOf(at.getContext(), input.type(), shape),
                                      unwrap(input), collective);
  op->setDiscardableAttrs(graph::inheritedAttributes(neighbour));
  if (context.explain)
    emitRemark(op.getLoc()) << collective << " of " << formatTensorType(input.type(), input.shape())
                            << ": each chip receives "
                            << formatBytes(graph::sizeInBytes(op.getResult()) / chips *
                                           (chips - 1));
  return catalog::wrap(op.getResult());
}

/// Cuts the tensor into parts, which a new first dimension counts.
Tensor CollectiveBuilder::stack(Tensor tensor, const Sharding &sharding, int64_t parts) {
  const int64_t dim = sharding.dim;
  const Shape none(tensor.rank());
  const Tensor padded = builder.pad(
      tensor, none, graph::withSize(none, dim, parts * sharding.chunk - tensor.size(dim)), {});
  Shape shape = sharding.shapeOnChip(tensor.shape());
  shape.insert(shape.begin() + dim, parts);
  Shape order = identityPermutation(std::ssize(shape));
  std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
  return builder.transpose(builder.reshape(padded, shape), order);
}

/// Joins the parts that the first dimension counts, and drops their padding.
Tensor CollectiveBuilder::unstack(Tensor stacked, const Shard &form) {
  const int64_t dim = form.sharding.dim;
  Shape order = identityPermutation(stacked.rank());
  std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
  Shape shape = stacked.shape();
  shape[dim + 1] *= shape.front();
  shape.erase(shape.begin());
  return builder.slice(builder.reshape(builder.transpose(stacked, order), shape), dim, 0,
                       form.wholeSize);
}

Tensor CollectiveBuilder::withoutReplicas(Tensor stacked, int64_t replicas) {
  return builder.slice(stacked, 0, 0, chips / replicas, replicas);
}

/// Takes the chip's own of `parts`. Only off-chip memory can be addressed by a value, so on chip
/// the other parts are masked out of a sum.
Tensor CollectiveBuilder::selectOwn(Tensor tensor, const Sharding &to, int64_t parts) {
  if (repeatsAlong(unwrap(tensor), to.dim))
    return builder.slice(tensor, to.dim, 0, to.chunk);
  const Tensor stacked = stack(tensor, to, parts);
  const auto ownPart = [&](ProgramWriter &body, int chip) {
    return body.apply(Opcode::Rem, body.apply(Opcode::Div, chip, body.integer(to.replicas)),
                      body.integer(parts));
  };
  if (liesInMemory(unwrap(tensor)) && parts * to.chunk == tensor.size(to.dim)) {
    ProgramWriter body({DType::I64});
    return builder.gather(
        stacked, parts == chips
                     ? Tensors{chipIndex({})}
                     : builder.map({chipIndex({})}, body.finish({ownPart(body, 0)}), {DType::I64}));
  }
  const DType type = computeType(tensor.type());
  const Reduction sum = Reduction::sumOf(type);
  ProgramWriter body({type, DType::I64, DType::I64});
  const int isOwn = body.apply(Opcode::Equal, 1, parts == chips ? 2 : ownPart(body, 2));
  const Shape shape = stacked.shape();
  const Tensors terms = builder.map(
      {stacked, builder.iota(shape, 0), chipIndex(shape)},
      body.finish({body.select(isOwn, 0, body.constant(type, sum.initial[0]))}), {type});
  return builder.cast(builder.reduce(terms, {0}, sum.combiner, sum.initial)[0], tensor.type());
}

Shard CollectiveBuilder::convert(const Shard &from, const Sharding &to) {
  const Sharding &held = from.sharding;
  if (held == to)
    return from;
  const int64_t size =
      held.divides() && held.dim == to.dim ? from.wholeSize : from.values.size(to.dim);
  if (refines(held, to)) {
    const int64_t parts = (held.divides() ? held.replicas : chips) / to.replicas;
    return {selectOwn(from.values, to, parts), to, size};
  }
  if (to.divides() && to.dim != held.dim && to.replicas == 1) {
    const Tensor received = exchange("all_to_all", stack(from.values, to, chips), true);
    return {unstack(withoutReplicas(received, held.replicas), from), to, size};
  }
  const Tensor received = exchange("all_gather", from.values, false);
  return convert({unstack(withoutReplicas(received, held.replicas), from)}, to);
}

std::vector<Shard> CollectiveBuilder::reduce(const Tensors &partials, const Reduction &reduction,
                                             int64_t replicas, const Sharding &to) {
  Tensors terms;
  for (const Tensor partial : partials)
    terms.push_back(
        withoutReplicas(to.divides() ? exchange("reduce_scatter", stack(partial, to, chips), true)
                                     : exchange("all_reduce", partial, false),
                        replicas));
  std::vector<Shard> results;
  for (const Tensor result : builder.reduce(terms, {0}, reduction.combiner, reduction.initial))
    results.push_back({result, to, to.divides() ? partials.front().size(to.dim) : 0});
  return results;
}

Tensor CollectiveBuilder::mask(const Shard &shard, Scalar fill, DType type) {
  ProgramWriter body({computeType(type), DType::I64, DType::I64});
  const int index = body.apply(Opcode::Add, 1, startOf(body, 2, shard.sharding));
  const int isReal = body.apply(Opcode::Less, index, body.integer(shard.wholeSize));
  const Shape shape = shard.values.shape();
  return builder.map({shard.values, builder.iota(shape, shard.sharding.dim), chipIndex(shape)},
                     body.finish({body.select(isReal, 0, body.constant(computeType(type), fill))}),
                     {type})[0];
}

Tensor CollectiveBuilder::globalIndices(Tensor local, const Sharding &sharding) {
  ProgramWriter body({DType::I64, DType::I64});
  return builder.map({local, chipIndex(local.shape())},
                     body.finish({body.apply(Opcode::Add, 0, startOf(body, 1, sharding))}),
                     {local.type()})[0];
}

CollectiveBuilder::RowLookup CollectiveBuilder::lookUpRows(Tensor indices, const Shard &table) {
  ProgramWriter body({DType::I64, DType::I64});
  const int row = body.apply(Opcode::Sub, 0, startOf(body, 1, table.sharding));
  const int isOwn = isBelow(body, row, table.sharding.chunk);
  const int safe = body.select(isOwn, row, body.integer(0));
  const int checked = body.select(isBelow(body, 0, table.wholeSize), safe, 0);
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
