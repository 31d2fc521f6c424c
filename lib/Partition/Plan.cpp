#include "lib/Partition/Plan.h"

#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/TaskOps.h"
#include "dialects/Graph/Widening.h"
#include "lib/Partition/Pieces.h"
#include "lib/Partition/Traffic.h"
#include "runtime/Base/Real.h"

#include <numeric>

using namespace mlir;

namespace sn::partition {
namespace {

using graph::sizesOf;

/// A table is worth an all-reduce of the rows that are read once it is this much larger than they.
constexpr int64_t leastTableRatio = 8;
/// The dimensions that a collective adds to a tensor on the way.
constexpr int64_t addedDims = 3;

bool canBeSent(Value value) {
  return std::ssize(sizesOf(value)) + addedDims <= graph::maxRank &&
         elementCount(sizesOf(value)) > 0;
}

graph::Factors factorsOf(graph::ParameterOp parameter) {
  graph::Factors factors{.results = {{}}};
  for (int64_t size : sizesOf(parameter)) {
    factors.results[0].emplace_back(factors.factors.size());
    factors.factors.push_back({size});
  }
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

/// Each part of the table is indexed by the same part of the indices alone.
graph::Factors factorsByParts(Operation *op) {
  graph::Factors factors = cast<graph::Primitive>(op).getFactors();
  const size_t part = factors.factors.size();
  factors.factors.push_back({sizesOf(op->getResult(0))[graph::partDim]});
  if (const std::optional<size_t> own = factors.results[0][graph::partDim])
    factors.factors[*own].size = 1;
  for (graph::DimFactors &dims : llvm::concat<graph::DimFactors>(factors.operands, factors.results))
    dims[graph::partDim] = part;
  return factors;
}

/// As `x[..., 1::2]` does, so that each part of the result comes from the same part of the operand.
bool takesOneOfEachRun(Operation *op) {
  auto slice = dyn_cast<graph::SliceOp>(op);
  return slice && slice.getStep() > 1 &&
         sizesOf(slice)[slice.getDim()] * slice.getStep() ==
             sizesOf(slice.getInput())[slice.getDim()];
}

/// The last factor runs along the sliced dimension.
graph::Factors factorsAlongSlice(graph::SliceOp slice) {
  graph::Factors factors = slice.getFactors();
  factors.operands[0][slice.getDim()] = factors.results[0][slice.getDim()] = factors.factors.size();
  factors.factors.push_back({sizesOf(slice)[slice.getDim()]});
  return factors;
}

graph::Factors factorsOf(Operation *op) {
  // Constants and random numbers follow from positions in the whole tensor.
  if (isa<graph::ConstantOp, graph::RandomOp>(op) ||
      !isa<graph::Primitive, graph::ParameterOp>(op) ||
      !llvm::all_of(op->getOperands(), canBeSent) || !llvm::all_of(op->getResults(), canBeSent)) {
    graph::Factors none;
    for (Value operand : op->getOperands())
      none.operands.emplace_back(sizesOf(operand).size());
    for (Value result : op->getResults())
      none.results.emplace_back(sizesOf(result).size());
    return none;
  }
  if (auto parameter = dyn_cast<graph::ParameterOp>(op))
    return factorsOf(parameter);
  if (op->hasAttr(graph::byPartsAttrName))
    return factorsByParts(op);
  if (auto gather = dyn_cast<graph::GatherOp>(op))
    return factorsOf(gather);
  if (countPieces(op) > 1 || takesOneOfEachRun(op))
    return factorsAlongSlice(cast<graph::SliceOp>(op));
  return cast<graph::Primitive>(op).getFactors();
}

/// Where a reshape splits a dimension, as heads into groups, its second piece can be divided too.
void addNestings(Node &node) {
  for (size_t outer = 0, count = node.factors.size(); outer < count; ++outer)
    for (const size_t side : {0, 1}) {
      Port &split = node.ports[side];
      const Port &joined = node.ports[1 - side];
      auto dim = static_cast<size_t>(llvm::find(split.dims, outer) - split.dims.begin());
      const int64_t rest = joined.sizes[llvm::find(joined.dims, outer) - joined.dims.begin()] /
                           node.factors[outer].size;
      if (split.sizes[dim] != node.factors[outer].size || rest == 1)
        continue;
      while (split.sizes[++dim] == 1) {
      }
      node.nestings.push_back({outer, node.factors.size()});
      split.dims[dim] = node.factors.size();
      node.factors.push_back({std::gcd(rest, split.sizes[dim])});
    }
}

Node::Kind kindOf(Operation *op) {
  if (isa<graph::ParameterOp>(op))
    return Node::Kind::Parameter;
  if (isa<graph::ContractOp>(op))
    return Node::Kind::Product;
  if (isa<graph::GatherOp, graph::ScatterOp>(op))
    return Node::Kind::Lookup;
  return graph::isView(op) || op->getNumOperands() == 0 || !isa<graph::Primitive>(op)
             ? Node::Kind::Free
             : Node::Kind::Pointwise;
}

double amountOf(Operation *op) {
  if (isa<graph::ParameterOp>(op))
    return packedWidth(graph::dtypeOf(op->getResult(0)));
  // A stage takes whole passes, and so wastes some of its operations.
  return 1 + (isa<graph::MapOp, graph::ReduceOp>(op)
                  ? real(graph::programOf(op->getRegion(0)).operationCount())
                  : 0);
}

/// Leaves out the digits of a parameter's name, so that layers are alike.
uint64_t flavourOf(Operation *op) {
  std::string name = op->getName().getStringRef().str();
  if (auto parameter = dyn_cast<graph::ParameterOp>(op))
    llvm::copy_if(parameter.getFirstName(), std::back_inserter(name),
                  [](char each) { return !llvm::isDigit(each); });
  return llvm::hash_combine(name, graph::sectionTypeOf(op));
}

bool narrows(Operation *op) {
  return isa<graph::CastOp, graph::MapOp>(op) && op->getNumResults() == 1 &&
         op->getOperand(0).hasOneUse() &&
         graph::sizeInBytes(op->getResult(0)) < graph::sizeInBytes(op->getOperand(0));
}

bool sumsFloats(Value value) {
  auto reduce = value.getDefiningOp<graph::ReduceOp>();
  const auto adds = [&] {
    const ScalarProgram combiner = graph::programOf(reduce.getCombiner());
    return reduce.getNumResults() == 1 && combiner.instructions.size() == 1 &&
           combiner.instructions[0].opcode == Opcode::Add;
  };
  return graph::dtypeOf(value) == DType::F32 &&
         (reduce ? adds() : value.getDefiningOp<graph::ContractOp>() != nullptr);
}

} // namespace

Plan::Plan(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    const Traffic traffic(function);
    for (Value argument : function.getArguments())
      addEdge(argument);
    for (Operation &op : function.front()) {
      addNode(&op, traffic);
      for (OpOperand &use : op.getOpOperands())
        if (const auto found = edges.find(use.get()); found != edges.end())
          problem.edges[found->second].readers.push_back(endOf(use));
      for (Value result : op.getResults())
        addEdge(result);
    }
    markOutputs(function.front().getTerminator());
    ++problem.functions;
  }
  problem.link();
  choice.resize(problem.nodes.size());
}

void Plan::addNode(Operation *op, const Traffic &traffic) {
  auto assign = dyn_cast<graph::AssignOp>(op);
  if (auto parameter =
          dyn_cast<graph::ParameterOp>(assign ? assign.getParameter().getDefiningOp() : op))
    if (const auto [known, isNew] = parameters.try_emplace(parameter.getNames(), ops.size());
        !isNew) {
      numbers[op] = known->second;
      if (assign)
        assigned.insert(known->second);
      return;
    }
  numbers[op] = ops.size();
  ops.push_back(op);
  const graph::Factors factors = factorsOf(op);
  Node &node = problem.nodes.emplace_back(Node{.kind = kindOf(op),
                                               .factors = factors.factors,
                                               .firstResult = op->getNumOperands(),
                                               .function = problem.functions,
                                               .flavour = flavourOf(op),
                                               .amount = amountOf(op),
                                               .narrows = narrows(op)});
  node.count = runsOf(op);
  if (node.kind == Node::Kind::Product)
    node.types = {graph::multipliedTypeOf(op->getOperand(0)),
                  graph::multipliedTypeOf(op->getOperand(1))};
  if (graph::isPartOfProducts(op))
    node.amount = 0;
  for (auto [use, dims] : llvm::zip_equal(op->getOpOperands(), factors.operands)) {
    const auto edge = edges.find(use.get());
    node.ports.push_back(
        {.sizes = graph::shapeOf(use.get()),
         .dims = dims,
         .repeated = edge == edges.end() ? 0 : problem.edges[edge->second].repeated,
         .movedBytes = traffic.loadedBytes(use)});
  }
  for (auto [result, dims] : llvm::zip_equal(op->getResults(), factors.results))
    node.ports.push_back(
        {.sizes = graph::shapeOf(result),
         .dims = dims,
         .movedBytes = traffic.storedBytes(result),
         .keptBytes = traffic.isKept(result) ? real(graph::sizeInBytes(result)) / node.count : 0});
  if (isa<graph::ReshapeOp>(op))
    addNestings(node);
  for (auto [index, factor] : llvm::enumerate(node.factors))
    node.allowedFactors |= factor.size > 1 ? only(index) : 0;
  // Chips that each answered for their own matrices would send every matrix to the others.
  if (const auto rows = graph::looksUpMatrices(op) ? node.ports[0].dims[0] : std::nullopt)
    node.allowedFactors &= ~only(*rows);
}

/// What follows from a microbatch runs for each.
double Plan::runsOf(Operation *op) const {
  if (auto microbatch = dyn_cast<graph::MicrobatchOp>(op))
    return real(microbatch.getCount());
  double runs = 1;
  for (Value operand : op->getOperands())
    if (const auto edge = edges.find(operand); edge != edges.end())
      runs = std::max(runs, problem.edges[edge->second].count);
  return runs;
}

void Plan::addEdge(Value value) {
  // Any shard of a splat costs nothing.
  if (graph::splatValueOf(value))
    return;
  edges[value] = problem.edges.size();
  Edge &edge = problem.edges.emplace_back(Edge{.sizes = graph::shapeOf(value),
                                               .elementBytes = packedWidth(graph::dtypeOf(value)),
                                               .function = problem.functions,
                                               .liesInMemory = isSource(graph::stripViews(value)),
                                               .isWeight = weightBehind(value) != nullptr,
                                               .sumsFloats = sumsFloats(value)});
  if (const auto result = dyn_cast<OpResult>(value))
    edge.writer = {numberOf(result.getOwner()),
                   nodeOf(result.getOwner()).firstResult + result.getResultNumber()};
  if (edge.writer && !isa<graph::JoinOp, graph::AccumulateOp>(value.getDefiningOp()))
    edge.count = problem.nodes[edge.writer->node].count;
  for (int64_t dim = 0; dim < std::ssize(edge.sizes); ++dim)
    edge.repeated |= edge.sizes[dim] > 1 && graph::repeatsAlong(value, dim) ? only(dim) : 0;
}

/// Up to the products that lead to them, since an output is gathered as well before a map as after.
void Plan::markOutputs(Operation *end) {
  SmallVector<Value> pending(end->getOperands());
  while (!pending.empty()) {
    const Value value = pending.pop_back_val();
    Operation *writer = value.getDefiningOp();
    if (const auto found = edges.find(value);
        found != edges.end() && !std::exchange(problem.edges[found->second].isOutput, true) &&
        writer != nullptr && !isa<graph::ContractOp, graph::ReduceOp>(writer))
      llvm::copy_if(writer->getOperands(), std::back_inserter(pending),
                    [](Value operand) { return operand.hasOneUse(); });
  }
}

End Plan::endOf(OpOperand &use) const {
  return {numberOf(use.getOwner()),
          isa<graph::AssignOp>(use.getOwner()) ? 0 : use.getOperandNumber()};
}

Layout Plan::given(Value value) const {
  if (const auto own = relabelled.find(value); own != relabelled.end())
    return own->second;
  const auto found = edges.find(value);
  const std::optional<End> writer =
      found == edges.end() ? std::nullopt : problem.edges[found->second].writer;
  return writer ? problem.layoutAt(*writer, choice) : Layout();
}

graph::ParameterOp weightBehind(Value value) {
  Operation *source = value.getDefiningOp();
  while (graph::isView(source) || isa_and_present<graph::CastOp>(source) ||
         graph::wideningOf(source))
    source = source->getOperand(0).getDefiningOp();
  auto parameter = dyn_cast_if_present<graph::ParameterOp>(source);
  return parameter && parameter.getRole() <= graph::Role::Parameter ? parameter : nullptr;
}

SmallVector<unsigned, 2> weightOperandsOf(Operation *op) {
  SmallVector<unsigned, 2> operands;
  if (isa<graph::ContractOp>(op))
    operands = {0, 1};
  if (auto gather = dyn_cast<graph::GatherOp>(op);
      gather && (graph::looksUpMatrices(gather) ||
                 graph::sizeInBytes(gather.getTable()) >=
                     leastTableRatio * graph::sizeInBytes(gather.getResult())))
    operands = {0};
  llvm::erase_if(operands,
                 [&](unsigned operand) { return !weightBehind(op->getOperand(operand)); });
  return operands;
}

} // namespace sn::partition
