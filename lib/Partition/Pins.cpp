#include "lib/Partition/Pins.h"

#include "dialects/Flow/ExtentRequest.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/Sections.h"
#include "dialects/Graph/WholeFactors.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;

namespace sn::partition {
namespace {

/// Per parameter, the dimension to divide, or nothing to keep it whole.
using PinnedDims = llvm::MapVector<Node *, std::optional<int64_t>>;

llvm::GlobPattern patternOf(StringRef text) {
  llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(text, 64);
  if (!pattern)
    fail("--shard {}: {}", quote(text), llvm::toString(pattern.takeError()));
  return std::move(*pattern);
}

/// A module stands for the matrices inside it. Its biases follow them by themselves.
bool isMeant(const llvm::GlobPattern &pattern, graph::ParameterOp parameter) {
  const bool isMatrix =
      parameter.getRole() == graph::Role::Parameter && graph::sizesOf(parameter).size() > 1;
  for (StringRef name : parameter.getNames().getAsValueRange<StringAttr>()) {
    if (pattern.match(name))
      return true;
    while (isMatrix && name.contains('.'))
      if (name = name.rsplit('.').first; pattern.match(name))
        return true;
  }
  return false;
}

void readPin(Plan &plan, const std::string &pin, PinnedDims &pinned) {
  const auto [path, text] = parseAssignment(pin, "--shard");
  const std::optional<int64_t> dim = parseInteger(text);
  if (!dim && text != "none")
    fail("--shard {} takes a dimension or 'none', not {}", quote(path), quote(text));
  const llvm::GlobPattern pattern = patternOf(path);
  std::vector<std::string> others;
  bool matched = false;
  for (auto [node, op] : llvm::zip_equal(plan.problem.nodes, plan.ops)) {
    auto parameter = dyn_cast<graph::ParameterOp>(op);
    if (!parameter)
      continue;
    const StringRef name = parameter.getFirstName();
    if (!isMeant(pattern, parameter)) {
      others.push_back(name.rsplit('.').first.str());
      continue;
    }
    const graph::Sizes sizes = graph::sizesOf(parameter);
    if (dim && (!graph::hasDim(sizes, *dim) || sizes[*dim] < 2))
      fail("--shard {}: {} is {}, so its dimension {} cannot be divided", quote(path), quote(name),
           formatShape(sizes), *dim);
    pinned[&node] = dim;
    matched = true;
  }
  if (!matched)
    fail("--shard {} names no module or weight of the model{}", quote(path),
         didYouMean(path, others));
}

/// The dimension of the weight behind `value` that its dimension `dim` is a part of.
std::optional<int64_t> dimOfWeight(const Plan &plan, Value value, int64_t dim) {
  for (; !value.getDefiningOp<graph::ParameterOp>(); value = value.getDefiningOp()->getOperand(0)) {
    const Node &view = plan.nodeOf(value.getDefiningOp());
    const std::optional<size_t> inner = graph::dimWith(view.ports[0].dims, view.ports[1].dims[dim]);
    if (!inner)
      return std::nullopt;
    dim = static_cast<int64_t>(*inner);
  }
  return dim;
}

/// Takes away the factors of a weight operand that `isAllowed` refuses.
void restrict(Node &node, unsigned operand,
              function_ref<bool(int64_t dim, size_t factor)> isAllowed) {
  for (auto [dim, factor] : llvm::enumerate(node.ports[operand].dims))
    if (factor && !isAllowed(static_cast<int64_t>(dim), *factor))
      node.allowedFactors &= ~only(*factor);
}

/// Follows the dimension forwards, as far as the operations keep it.
void keepWhole(Problem &problem, End first, int64_t firstDim) {
  SmallVector<std::pair<size_t, size_t>> pending;
  const auto bar = [&](End end, size_t dim) {
    Node &node = problem.nodes[end.node];
    const std::optional<size_t> factor = node.ports[end.port].dims[dim];
    if (!factor || (node.allowedFactors & only(*factor)) == 0)
      return;
    node.allowedFactors &= ~only(*factor);
    for (const auto [edge, port] : problem.links[end.node])
      if (problem.edges[edge].writer == End{end.node, port})
        if (const std::optional<size_t> kept = graph::dimWith(node.ports[port].dims, factor))
          pending.emplace_back(edge, *kept);
  };
  bar(first, firstDim);
  for (const auto [edge, port] : problem.links[first.node])
    if (port == first.port && !problem.nodes[first.node].ports[port].dims[firstDim])
      pending.emplace_back(edge, firstDim);
  while (!pending.empty()) {
    const auto [edge, dim] = pending.pop_back_val();
    problem.edges[edge].hasExtent = true;
    for (const End reader : problem.edges[edge].readers)
      bar(reader, dim);
  }
}

} // namespace

void applyPins(Plan &plan, ArrayRef<std::string> pins) {
  PinnedDims pinned;
  for (const std::string &pin : pins)
    readPin(plan, pin, pinned);
  for (auto [node, dim] : pinned) {
    node->isPinned = dim && !node->factors.empty();
    node->allowedFactors = node->weightFactors = node->isPinned ? only(*dim) : 0;
  }
  for (auto [node, op] : llvm::zip_equal(plan.problem.nodes, plan.ops))
    for (unsigned operand : weightOperandsOf(op)) {
      const Value weight = op->getOperand(operand);
      if (const auto *pin = pinned.find(&plan.nodeOf(weightBehind(weight))); pin != pinned.end())
        restrict(node, operand, [&](int64_t dim, size_t) {
          return pin->second && dimOfWeight(plan, weight, dim) == pin->second;
        });
    }
}

void applyHints(Plan &plan) {
  for (auto [node, op] : llvm::zip_equal(plan.problem.nodes, plan.ops)) {
    const auto hints = op->getAttrOfType<DictionaryAttr>(graph::hintsAttrName);
    const StringAttr wanted = hints ? hints.getAs<StringAttr>("tp_dim") : nullptr;
    if (!wanted || !llvm::is_contained({"Column", "Row", "None"}, wanted.getValue()) ||
        graph::sectionTypeOf(op) != SectionType::Forward)
      continue;
    for (unsigned operand : weightOperandsOf(op))
      restrict(node, operand, [&](int64_t, size_t factor) {
        return wanted == (node.factors[factor].reduced ? "Row" : "Column");
      });
  }
}

void applyExtents(Plan &plan, ArrayRef<std::string> extents) {
  for (const std::string &text : extents) {
    const flow::ExtentRequest extent(text);
    for (auto [number, op] : llvm::enumerate(plan.ops))
      if (auto buffer = dyn_cast<graph::ParameterOp>(op);
          buffer && extent.isOn(buffer) && graph::hasDim(graph::sizesOf(buffer), extent.dim))
        keepWhole(plan.problem, {number, 0}, extent.dim);
  }
}

void applyParts(Plan &plan) {
  for (auto [number, op] : llvm::enumerate(plan.ops)) {
    Node &node = plan.problem.nodes[number];
    if (isa<graph::RaggedOp>(op))
      for (size_t port = node.firstResult; port < node.ports.size(); ++port)
        for (int64_t dim = graph::tileDim; dim < std::ssize(node.ports[port].sizes); ++dim)
          keepWhole(plan.problem, {number, port}, dim);
    if (const auto part = op->hasAttr(graph::byPartsAttrName) ? node.ports[0].dims[graph::partDim]
                                                              : std::nullopt) {
      node.isPinned = true;
      node.allowedFactors = node.weightFactors = only(*part);
    }
  }
}

void markWeights(Plan &plan) {
  for (auto [node, op] : llvm::zip_equal(plan.problem.nodes, plan.ops))
    for (unsigned operand : weightOperandsOf(op))
      if (const IndexSet factors = node.ports[operand].factors() & node.allowedFactors) {
        node.weightFactors |= factors;
        Node &weight = plan.nodeOf(weightBehind(op->getOperand(operand)));
        weight.weightFactors = weight.allowedFactors;
      }
}

} // namespace sn::partition
