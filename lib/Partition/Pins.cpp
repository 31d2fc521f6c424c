#include "lib/Partition/Pins.h"

#include "dialects/Graph/Sections.h"
#include "lib/Partition/Search.h"
#include "runtime/Base/Error.h"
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
  for (Node &node : plan.nodes) {
    auto parameter = dyn_cast<graph::ParameterOp>(node.op());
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

/// Takes away the factors of a weight operand that `isAllowed` refuses.
void restrict(Node &node, unsigned operand, function_ref<bool(size_t factor)> isAllowed) {
  for (const std::optional<size_t> factor : node.factors.operands[operand])
    if (factor && !isAllowed(*factor))
      node.axes[*factor].reset();
}

} // namespace

SmallVector<Node *> applyPins(Plan &plan, ArrayRef<std::string> pins) {
  PinnedDims pinned;
  for (const std::string &pin : pins)
    readPin(plan, pin, pinned);
  SmallVector<Node *> divided;
  for (auto [node, dim] : pinned) {
    restrict(*node, 0, [&](size_t factor) { return static_cast<int64_t>(factor) == dim; });
    if (dim)
      divided.push_back(node);
  }
  for (Node &node : plan.nodes)
    for (unsigned operand : weightOperandsOf(node))
      if (Node *weight = plan.nodeOf(weightBehind(node.op()->getOperand(operand)));
          pinned.contains(weight))
        restrict(node, operand, [&](size_t factor) {
          return llvm::is_contained(weight->axes, node.axes[factor]);
        });
  return divided;
}

void applyHints(Plan &plan) {
  for (Node &node : plan.nodes) {
    const auto hints = node.op()->getAttrOfType<DictionaryAttr>(graph::hintsAttrName);
    const StringAttr wanted = hints ? hints.getAs<StringAttr>("tp_dim") : nullptr;
    if (!wanted || !llvm::is_contained({"Column", "Row", "None"}, wanted.getValue()) ||
        graph::sectionTypeOf(node.op()) != SectionType::Forward)
      continue;
    for (unsigned operand : weightOperandsOf(node))
      restrict(node, operand, [&](size_t factor) {
        return wanted == (node.factors.factors[factor].reduced ? "Row" : "Column");
      });
  }
}

} // namespace sn::partition
