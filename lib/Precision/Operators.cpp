#include "sn/Precision/Operators.h"

#include "dialects/Graph/Origin.h"
#include "dialects/Graph/Sections.h"
#include "lib/Precision/Exactness.h"
#include "lib/Precision/Patterns.h"
#include "sn/Catalog/Notes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace sn::precision {
namespace {

struct NamedKind {
  std::string_view pattern;
  Kind kind;
};

/// The operators whose body does not tell their kind, by traced name in lower case.
constexpr NamedKind namedKinds[] = {
    {"*attention*", Kind::Attention}, {"*softmax*", Kind::Softmax},
    {"*loss*", Kind::Loss},           {"*cross_entropy*", Kind::Loss},
    {"kl_div", Kind::Loss},           {"*norm", Kind::Norm},
    {"*_norm_*", Kind::Norm},         {"*normalization", Kind::Norm},
    {"embedding", Kind::Embedding},
};

/// Lower case, and without the underscore of an in-place operator.
std::string plainName(StringRef type) { return type.rtrim('_').lower(); }

Kind kindOfBody(graph::CompositeOp composite) {
  bool contracts = false;
  bool reduces = false;
  bool maps = false;
  composite.getBody().walk([&](graph::Primitive op) {
    if (llvm::none_of(op->getOperands(), holdsFloats) &&
        llvm::none_of(op->getResults(), holdsFloats))
      return;
    auto scatter = dyn_cast<graph::ScatterOp>(*op);
    contracts |= isa<graph::ContractOp>(*op);
    reduces |= isa<graph::ReduceOp, graph::ScanOp, graph::UnwindowOp>(*op) ||
               (scatter && !scatter.getCombiner().empty());
    maps |= isa<graph::MapOp>(*op);
  });
  if (contracts)
    return Kind::Gemm;
  if (reduces)
    return Kind::Reduction;
  return maps ? Kind::Pointwise : Kind::Movement;
}

Kind kindOf(graph::CompositeOp composite) {
  const std::string name = plainName(composite.getOpType());
  for (const auto &[pattern, kind] : namedKinds)
    if (matchesPattern(pattern, name))
      return kind;
  return kindOfBody(composite);
}

bool multiplies(const OperatorFacts *facts) {
  return facts != nullptr && (facts->kind == Kind::Gemm || facts->kind == Kind::Attention);
}

} // namespace

bool onlyMovesData(graph::CompositeOp composite) { return kindOfBody(composite) == Kind::Movement; }

bool isTrainingStep(Block &function) {
  return llvm::any_of(
      function, [](Operation &op) { return graph::sectionTypeOf(&op) != SectionType::Forward; });
}

Operators::Operators(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    for (Block &block : function) {
      read(block);
      findResidualSums(block);
      findLogits(block);
      findConversions(block);
    }
  }
  findSpeltOutNorms();
  const Exactness exactness(module);
  for (auto [facts, composite] : llvm::zip_equal(allFacts, forward))
    facts.narrowest = exactness.narrowestFor(composite);
}

std::optional<size_t> Operators::find(Operation *op) const {
  const auto found = positions.find(op);
  return found == positions.end() ? std::nullopt : std::optional(found->second);
}

OperatorFacts *Operators::forwardFacts(Operation *op) {
  const std::optional<size_t> position = find(op);
  return position && forward[*position] == op ? &allFacts[*position] : nullptr;
}

void Operators::read(Block &function) {
  llvm::DenseMap<Location, size_t> byLocation;
  for (graph::CompositeOp composite : function.getOps<graph::CompositeOp>()) {
    const SectionType part = graph::sectionTypeOf(composite);
    if (const auto found = byLocation.find(composite.getLoc());
        part == SectionType::Backward && found != byLocation.end()) {
      positions[composite] = found->second;
      continue;
    }
    const std::vector<graph::OperatorOrigin> origins = graph::collectOperators(composite.getLoc());
    // The operators of a model's own backward code have no forward twin.
    if (part != SectionType::Forward && (part != SectionType::Backward || origins.empty()))
      continue;
    const graph::OperatorOrigin origin =
        origins.empty() ? graph::OperatorOrigin{std::ssize(forward)} : origins.front();
    byLocation.try_emplace(composite.getLoc(), forward.size());
    positions[composite] = forward.size();
    forward.push_back(composite);
    allFacts.push_back({.index = origin.ordinal,
                        .type = composite.getOpType().str(),
                        .module = origin.module,
                        .file = llvm::sys::path::filename(origin.file).str(),
                        .line = origin.line,
                        .kind = kindOf(composite)});
  }
}

/// A residual sum adds two activations of one shape, one of which has skipped a contraction.
void Operators::findResidualSums(Block &function) {
  // The most contractions on a path from an input, for the values that have such a path.
  llvm::DenseMap<Value, int64_t> depths;
  for (Value input : function.getArguments())
    depths[input] = 0;
  for (Operation &op : function) {
    SmallVector<int64_t> operandDepths;
    for (Value operand : op.getOperands())
      if (const auto found = depths.find(operand); found != depths.end())
        operandDepths.push_back(found->second);
    if (operandDepths.empty())
      continue;
    OperatorFacts *facts = forwardFacts(&op);
    for (Value result : op.getResults())
      depths[result] = *llvm::max_element(operandDepths) + (multiplies(facts) ? 1 : 0);
    if (facts != nullptr && facts->kind == Kind::Pointwise && plainName(facts->type) == "add" &&
        operandDepths.size() == 2 && operandDepths[0] != operandDepths[1] &&
        graph::sizesOf(op.getOperand(0)) == graph::sizesOf(op.getOperand(1)))
      facts->kind = Kind::Residual;
  }
}

void Operators::findLogits(Block &function) {
  llvm::DenseSet<Value> feedsContraction;
  for (Operation &op : llvm::reverse(function)) {
    if (graph::sectionTypeOf(&op) != SectionType::Forward)
      continue;
    OperatorFacts *facts = forwardFacts(&op);
    const bool isFollowed = llvm::any_of(
        op.getResults(), [&](Value result) { return feedsContraction.contains(result); });
    if (facts != nullptr)
      facts->givesLogits = facts->kind == Kind::Gemm && !isFollowed;
    if (isFollowed || multiplies(facts))
      feedsContraction.insert_range(op.getOperands());
  }
}

void Operators::findConversions(Block &function) {
  llvm::DenseSet<Value> converted;
  for (Operation &op : function) {
    OperatorFacts *facts = forwardFacts(&op);
    const std::string name = facts != nullptr ? plainName(facts->type) : "";
    bool follows = llvm::any_of(op.getOperands(), [&](Value v) { return converted.contains(v); });
    const bool converts = llvm::is_contained({"to", "_to_copy", "type_as", "cast"}, name) &&
                          !op.hasAttr(catalog::keepsTypeNote);
    if (converts && op.getNumOperands() == 2)
      follows = converted.contains(op.getOperand(1)); // To the type of that tensor.
    else if (converts)
      follows = llvm::all_of(op.getResults(), [](Value result) {
        return byteWidth(graph::dtypeOf(result)) >= byteWidth(DType::F32);
      });
    if (facts != nullptr)
      facts->followsConversion = follows;
    if (follows)
      converted.insert_range(llvm::make_filter_range(op.getResults(), holdsFloats));
  }
}

/// Many models write a norm as a module of plain operators, which reduces and takes a root.
void Operators::findSpeltOutNorms() {
  struct Contents {
    bool reduces = false;
    bool takesRoot = false;
    bool multiplies = false;
  };
  llvm::StringMap<Contents> modules;
  for (const OperatorFacts &facts : allFacts) {
    Contents &contents = modules[facts.module];
    contents.reduces |= facts.kind == Kind::Reduction;
    contents.takesRoot |= plainName(facts.type).ends_with("sqrt");
    contents.multiplies |= multiplies(&facts);
  }
  for (OperatorFacts &facts : allFacts) {
    const Contents &contents = modules[facts.module];
    if (!facts.module.empty() && contents.reduces && contents.takesRoot && !contents.multiplies &&
        (facts.kind == Kind::Pointwise || facts.kind == Kind::Reduction))
      facts.kind = Kind::Norm;
  }
}

} // namespace sn::precision
