#include "lib/Partition/Rewrite.h"

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Partition/Collectives.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <map>

using namespace mlir;

namespace sn::partition {
namespace {

using catalog::unwrap;
using catalog::wrap;

/// These stand far from their readers, so they are converted where they are first read.
bool isSource(Value value) {
  return isa<BlockArgument>(value) ||
         isa<graph::ParameterOp, graph::ConstantOp>(value.getDefiningOp());
}

Shard shardOf(Value value, const Sharding &sharding, graph::Sizes whole) {
  return {wrap(value), sharding, sharding.divides() ? whole[sharding.dim] : 0};
}

std::string describe(const Sharding &sharding, graph::Sizes whole, int64_t chips) {
  if (!sharding.divides())
    return formatShape(whole) + " is whole on every chip";
  std::string text =
      fmt::format("{} is divided along dimension {}, into {} on each chip", formatShape(whole),
                  sharding.dim, formatShape(sharding.shapeOnChip(whole.vec())));
  if (sharding.replicas > 1)
    text += fmt::format(", with {} chips sharing each part", sharding.replicas);
  if (const int64_t padding = chips / sharding.replicas * sharding.chunk - whole[sharding.dim])
    text += fmt::format(", padded by {}", padding);
  return text;
}

class Rewriter {
public:
  Rewriter(func::FuncOp function, const Plan &plan, const Cluster &cluster, bool explain)
      : context{function, cluster, explain}, plan(plan) {}

  void run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(context.function.front()))) {
      convertSources(op);
      const Node *node = plan.nodeOf(op);
      if (context.explain && node != nullptr)
        explain(op, *node);
      if (auto parameter = dyn_cast<graph::ParameterOp>(op))
        divideParameter(parameter);
      else if (op->getNumResults() > 0 && !isSource(op->getResult(0)))
        rewritePrimitive(op, node);
    }
  }

private:
  using Forms = std::map<Sharding, Shard>;

  void explain(Operation *op, const Node &node) const {
    const Value result = op->getNumResults() > 0 ? op->getResult(0) : nullptr;
    const auto sharding = [&] {
      return describe(plan.given(result), node.resultSizes[0], context.cluster.chips);
    };
    if (auto parameter = dyn_cast<graph::ParameterOp>(op);
        parameter && (node.division || node.resultSizes[0].size() > 1))
      emitRemark(op->getLoc()) << quote(parameter.getFirstName()) << " " << sharding();
    else if (node.isPartial())
      emitRemark(op->getLoc()) << "each chip has a partial result of "
                               << formatShape(node.resultSizes[0]);
    else if (isa<graph::ContractOp, graph::GatherOp, graph::ScatterOp>(op))
      emitRemark(op->getLoc()) << "the result " << sharding();
  }

  static void setShardType(Value value, const Sharding &sharding) {
    const auto type = cast<RankedTensorType>(value.getType());
    value.setType(type.clone(sharding.shapeOnChip(type.getShape().vec())));
  }

  void divideParameter(graph::ParameterOp parameter) {
    const Sharding sharding = plan.given(parameter);
    if (!sharding.divides())
      return;
    const Shard shard = shardOf(parameter, sharding, graph::sizesOf(parameter));
    sources[parameter] = {{sharding, shard}};
    parameter->setDiscardableAttr(
        graph::shardAttrName,
        DenseI64ArrayAttr::get(parameter.getContext(),
                               {sharding.dim, shard.wholeSize, sharding.replicas}));
    setShardType(parameter, sharding);
  }

  /// Starts from the whole tensor if the chips have it already.
  static Value formOf(Forms &forms, const Sharding &first, const Sharding &wanted,
                      CollectiveBuilder &collectives) {
    if (!forms.contains(wanted))
      forms[wanted] =
          collectives.convert(forms.at(forms.contains({}) ? Sharding() : first), wanted);
    return unwrap(forms.at(wanted).values);
  }

  void convertSources(Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      const Value source = use.get();
      const Sharding wanted = plan.wanted(use);
      if (!isSource(source) || wanted == plan.given(source))
        continue;
      CollectiveBuilder collectives(context, op, op);
      if (const std::optional<Scalar> splat = graph::splatValueOf(source)) {
        const DType type = graph::dtypeOf(source);
        use.set(unwrap(
            collectives.builder.splat(type, wanted.shapeOnChip(graph::shapeOf(source)), *splat)));
        continue;
      }
      Forms &forms = sources.try_emplace(source, Forms{{{}, {wrap(source)}}}).first->second;
      use.set(formOf(forms, plan.given(source), wanted, collectives));
    }
  }

  Shard operandShard(OpOperand &use, const Node &node) const {
    return shardOf(use.get(), plan.wanted(use), node.operandSizes[use.getOperandNumber()]);
  }

  /// The loader fills a shard's padding with zeros, which stay unless a step writes it.
  bool isPaddedWithZeros(Value value) const {
    while (
        isa_and_present<graph::ReshapeOp, graph::TransposeOp, graph::CastOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value.getDefiningOp<graph::ParameterOp>() && plan.given(value).divides() &&
           llvm::none_of(plan.nodeOf(value.getDefiningOp())->ops, llvm::IsaPred<graph::AssignOp>);
  }

  /// Padding must not reach a reduction, nor be used as an index.
  void maskPadding(Operation *op, const Node &node) {
    const bool isGather = isa<graph::GatherOp>(op);
    if (!node.isPartial() && !isGather)
      return;
    CollectiveBuilder collectives(context, op, op);
    for (OpOperand &use : op->getOpOperands().drop_front(isGather ? 1 : 0)) {
      const Shard shard = operandShard(use, node);
      if (!shard.isPadded(context.cluster.chips))
        continue;
      const DType type = shard.values.type();
      if (auto reduce = dyn_cast<graph::ReduceOp>(op))
        use.set(unwrap(
            collectives.mask(shard, graph::scalarOf(reduce.getInitial()[use.getOperandNumber()]),
                             computeType(type))));
      else if (!isPaddedWithZeros(use.get()))
        use.set(unwrap(collectives.mask(shard, {}, type)));
    }
  }

  Tensor gatherOwnRows(graph::GatherOp gather, const Node &node, CollectiveBuilder &after) {
    const Shard table = operandShard(gather.getTableMutable(), node);
    OpOperand &indices = gather.getIndicesMutable()[table.sharding.dim];
    const auto [rows, isOwn] =
        CollectiveBuilder(context, gather, gather).lookUpRows(wrap(indices.get()), table);
    indices.set(unwrap(rows));
    return after.keepOwnRows(wrap(gather.getResult()), isOwn);
  }

  std::vector<Shard> combinePartials(Operation *op, const Node &node, CollectiveBuilder &after) {
    const Value first = op->getResult(0);
    Sharding scattered = plan.wantedByAll(first);
    if (!scattered.divides())
      scattered = context.cluster.scatteringOf(first);
    Tensors partials = catalog::wrap(op->getResults());
    Reduction reduction = Reduction::sumOf(graph::dtypeOf(first));
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      reduction = {graph::programOf(reduce.getCombiner()), graph::scalarsOf(reduce.getInitial())};
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      partials = {gatherOwnRows(gather, node, after)};
    std::vector<Shard> shards =
        after.reduce(partials, reduction, node.division->share.replicas, scattered);
    for (auto [shard, result] : llvm::zip_equal(shards, op->getResults()))
      shard.values = after.builder.cast(shard.values, graph::dtypeOf(result));
    return shards;
  }

  std::vector<Shard> divideResults(Operation *op, CollectiveBuilder &after) const {
    std::vector<Shard> shards;
    for (Value result : op->getResults()) {
      shards.push_back(shardOf(result, plan.given(result), graph::sizesOf(result)));
      setShardType(result, shards.back().sharding);
    }
    Shard &first = shards.front();
    if (auto iota = dyn_cast<graph::IotaOp>(op);
        iota && first.sharding.divides() && first.sharding.dim == iota.getDim())
      first.values = after.globalIndices(first.values, first.sharding);
    return shards;
  }

  void rewritePrimitive(Operation *op, const Node *node) {
    const auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
    if (node != nullptr && node->division)
      maskPadding(op, *node);
    CollectiveBuilder after(context, op, op->getNextNode());
    const std::vector<Shard> shards = node != nullptr && node->isPartial()
                                          ? combinePartials(op, *node, after)
                                          : divideResults(op, after);
    std::vector<Forms> forms;
    for (const Shard &shard : shards)
      forms.push_back({{shard.sharding, shard}});
    for (OpOperand *use : uses) {
      const unsigned number = cast<OpResult>(use->get()).getResultNumber();
      use->set(formOf(forms[number], shards[number].sharding, plan.wanted(*use), after));
    }
  }

  Context context;
  const Plan &plan;
  DenseMap<Value, Forms> sources;
};

} // namespace

void rewrite(func::FuncOp function, const Plan &plan, const Cluster &cluster, bool explain) {
  Rewriter(function, plan, cluster, explain).run();
}

} // namespace sn::partition
