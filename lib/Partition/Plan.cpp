#include "lib/Partition/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numeric>

using namespace mlir;

namespace sn::partition {
namespace {

using graph::sizesOf;

/// A collective adds a dimension, and needs elements to send.
bool canBeSent(Value value) {
  return std::ssize(sizesOf(value)) < graph::maxRank && elementCount(sizesOf(value)) > 0;
}

/// The two operands are those of its assignments.
graph::Factors factorsOf(graph::ParameterOp parameter) {
  graph::Factors factors;
  graph::DimFactors dims;
  for (int64_t size : sizesOf(parameter)) {
    dims.emplace_back(factors.factors.size());
    factors.factors.push_back({size});
  }
  factors.operands = {dims, dims};
  factors.results = {dims};
  return factors;
}

/// A table can also be divided by its rows: each chip answers for its own, and the answers add up.
graph::Factors factorsOf(graph::GatherOp gather) {
  graph::Factors factors = gather.getFactors();
  for (size_t dim = 0; dim < gather.getIndices().size(); ++dim) {
    factors.operands.front()[dim] = factors.factors.size();
    factors.factors.push_back({sizesOf(gather.getTable())[dim], /*reduced=*/true});
  }
  return factors;
}

std::optional<graph::Factors> factorsOf(Operation *op) {
  // The values of the first two follow from positions in the whole tensor.
  if (isa<graph::ConstantOp, graph::RandomOp>(op) || !isa<graph::Primitive, graph::ParameterOp>(op))
    return std::nullopt;
  if (!llvm::all_of(op->getOperands(), canBeSent) || !llvm::all_of(op->getResults(), canBeSent))
    return std::nullopt;
  if (auto parameter = dyn_cast<graph::ParameterOp>(op))
    return factorsOf(parameter);
  if (auto gather = dyn_cast<graph::GatherOp>(op))
    return factorsOf(gather);
  return cast<graph::Primitive>(op).getFactors();
}

Sharding shardingOf(const Division &division, const graph::DimFactors &dims, graph::Sizes sizes) {
  const auto dim = llvm::find(dims, division.factor) - dims.begin();
  if (dim == std::ssize(dims))
    return {};
  const Share &share = division.share;
  return {dim, sizes[dim] / share.of * share.taken, share.replicas};
}

} // namespace

Share Share::dealing(int64_t parts, int64_t chips) {
  if (chips % parts == 0)
    return {1, parts, chips / parts};
  const int64_t taken = ceilDiv(parts, chips);
  const int64_t common = std::gcd(taken, parts);
  return {taken / common, parts / common};
}

Plan::Plan(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    for (Value argument : function.getArguments())
      firstDims[argument] = addIds(sizesOf(argument).size());
    for (Operation &op : function.front())
      add(&op);
  }
  std::vector<unsigned> firstFactors;
  for (const Node &node : nodes)
    link(node, firstFactors.emplace_back(addIds(node.factors.factors.size())));
  classes.compress();
  members.resize(classes.getNumClasses());
  for (auto [number, node] : llvm::enumerate(nodes))
    for (auto [index, factor] : llvm::enumerate(node.factors.factors)) {
      const unsigned axis = classes[firstFactors[number] + index];
      node.axes.push_back(factor.size > 1 ? std::optional(axis) : std::nullopt);
      if (factor.size > 1 && (members[axis].empty() || members[axis].back() != number))
        members[axis].push_back(number);
    }
}

unsigned Plan::addIds(size_t count) {
  classes.grow(idCount + count);
  return std::exchange(idCount, idCount + count);
}

void Plan::add(Operation *op) {
  for (Value result : op->getResults())
    firstDims[result] = addIds(sizesOf(result).size());
  auto assign = dyn_cast<graph::AssignOp>(op);
  auto parameter =
      dyn_cast<graph::ParameterOp>(assign ? assign.getParameter().getDefiningOp() : op);
  if (const auto known = parameters.find(parameter ? parameter.getNames() : nullptr);
      known != parameters.end()) {
    numbers[op] = known->second;
    nodes[known->second].ops.push_back(op);
    return;
  }
  std::optional<graph::Factors> factors = factorsOf(op);
  if (!factors)
    return;
  numbers[op] = nodes.size();
  Node node{.ops = {op}, .factors = std::move(*factors)};
  node.operandSizes = llvm::map_to_vector<2>(op->getOperands(), sizesOf);
  node.resultSizes = llvm::map_to_vector<1>(op->getResults(), sizesOf);
  if (parameter) {
    parameters[parameter.getNames()] = nodes.size();
    node.operandSizes.assign(2, sizesOf(parameter));
  }
  nodes.push_back(std::move(node));
}

void Plan::link(const Node &node, unsigned firstFactor) {
  const auto join = [&](ValueRange values, ArrayRef<graph::DimFactors> factors) {
    for (auto [value, dims] : llvm::zip(values, factors))
      for (auto [dim, factor] : llvm::enumerate(dims))
        if (factor && node.factors.factors[*factor].size > 1 && !graph::splatValueOf(value))
          classes.join(firstDims.at(value) + dim, firstFactor + *factor);
  };
  for (Operation *op : node.ops) {
    join(op->getOperands(), node.factors.operands);
    join(op->getResults(), node.factors.results);
  }
}

Node *Plan::nodeOf(Operation *op) {
  const auto found = numbers.find(op);
  return found == numbers.end() ? nullptr : &nodes[found->second];
}

const Node *Plan::nodeOf(Operation *op) const {
  const auto found = numbers.find(op);
  return found == numbers.end() ? nullptr : &nodes[found->second];
}

unsigned Plan::axisOf(Value value, int64_t dim) const { return classes[firstDims.at(value) + dim]; }

Sharding Plan::given(Value value) const {
  const Node *node = nodeOf(value.getDefiningOp());
  if (node == nullptr || !node->division)
    return {};
  const unsigned number = cast<OpResult>(value).getResultNumber();
  return shardingOf(*node->division, node->factors.results[number], node->resultSizes[number]);
}

Sharding Plan::wanted(OpOperand &use) const {
  const Node *node = nodeOf(use.getOwner());
  if (node == nullptr || !node->division)
    return {};
  const unsigned number = use.getOperandNumber();
  return shardingOf(*node->division, node->factors.operands[number], node->operandSizes[number]);
}

Sharding Plan::wantedByAll(Value value) const {
  const Sharding first = value.use_empty() ? Sharding() : wanted(*value.use_begin());
  const auto agrees = [&](OpOperand &use) { return wanted(use) == first; };
  return first.replicas == 1 && llvm::all_of(value.getUses(), agrees) ? first : Sharding();
}

bool refines(const Sharding &from, const Sharding &to) {
  return !from.divides() ||
         (to.divides() && from.dim == to.dim && from.replicas % to.replicas == 0 &&
          from.chunk == to.chunk * (from.replicas / to.replicas));
}

graph::ParameterOp weightBehind(Value value) {
  Operation *source = value.getDefiningOp();
  while (graph::isView(source) || isa_and_present<graph::CastOp>(source))
    source = source->getOperand(0).getDefiningOp();
  auto parameter = dyn_cast_if_present<graph::ParameterOp>(source);
  return parameter && parameter.getRole() <= graph::Role::Parameter ? parameter : nullptr;
}

} // namespace sn::partition
