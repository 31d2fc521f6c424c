// Writes each operator's roundings into its composite.

#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/Sections.h"
#include "lib/Precision/Casts.h"
#include "lib/Precision/Marks.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Precision/Operators.h"
#include "sn/Precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_ASSIGNPRECISION
#include "sn/Precision/Passes.h.inc"

namespace {

using namespace precision;
using graph::CompositeOp;
using graph::dtypeOf;

bool isNarrowFloat(Value value) {
  return isa<RankedTensorType>(value.getType()) && holdsFloats(value) &&
         byteWidth(dtypeOf(value)) < byteWidth(DType::F32);
}

/// An operator of its own, right after the value's producer and in its group.
Value convertAfter(Value value, DType type) {
  Operation *producer = value.getDefiningOp();
  OpBuilder builder(producer->getBlock(), std::next(producer->getIterator()));
  const Type converted = graph::tensorTypeOf(value.getContext(), type, graph::sizesOf(value));
  auto conversion = CompositeOp::create(builder, producer->getLoc(), converted, value, "to",
                                        IntegerAttr(), StringAttr());
  conversion->setDiscardableAttrs(graph::inheritedAttributes(producer));
  if (auto composite = dyn_cast<CompositeOp>(producer)) {
    conversion.setGroupAttr(composite.getGroupAttr());
    conversion.setRuleAttr(composite.getRuleAttr());
  }
  Block *body = builder.createBlock(&conversion.getBody(), {}, value.getType(), value.getLoc());
  auto yield = graph::YieldOp::create(builder, producer->getLoc(), body->getArguments());
  castOperand(yield->getOpOperand(0), type);
  return conversion.getResult(0);
}

/// Gives a value another type, and its readers the old one still. Returns what they now read.
Value retypeBehindReaders(Value value, DType type) {
  const DType old = dtypeOf(value);
  setElementType(value, type);
  const Value converted = convertAfter(value, old);
  value.replaceAllUsesExcept(converted, converted.getDefiningOp());
  return converted;
}

/// Inside a composite: makes all readers of an argument or a constant see it cast to each of
/// `types` in turn.
void castForReaders(Value value, ArrayRef<DType> types) {
  Operation *yield = value.getParentBlock()->getTerminator();
  const auto readers = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  for (const DType type : types)
    value = buildCast(builder, yield, value, type);
  for (OpOperand *reader : readers)
    reader->set(value);
}

class Assigner {
public:
  Assigner(const Operators &operators, std::vector<Choice> chosen)
      : operators(operators), chosen(std::move(chosen)) {}

  void assign(Block &function) {
    findWeightGradients(function);
    for (CompositeOp composite : llvm::to_vector(function.getOps<CompositeOp>()))
      if (const std::optional<size_t> position = operators.find(composite))
        assign(composite, operators.facts()[*position].kind, chosen[*position].precision);
  }

  /// Tells `graph-quantize` what to do at each contraction of the forward pass.
  void markProducts(const Policy &policy) const {
    for (auto [facts, composite, choice] :
         llvm::zip_equal(operators.facts(), operators.composites(), chosen)) {
      // An override that keeps weights in floats spares their activations too.
      const bool isSpared =
          facts.kind != Kind::Gemm || facts.narrowest < Precision::Mixed || policy.weightType;
      composite->walk([&](graph::ContractOp product) {
        const auto mark = [&](StringRef key, std::optional<DType> type) {
          if (type)
            product->setDiscardableAttr(key,
                                        TypeAttr::get(graph::typeOf(product.getContext(), *type)));
        };
        mark(weightTypeAttrName, choice.weightType);
        if (choice.weightType || !isSpared)
          mark(activationTypeAttrName, policy.activationType);
      });
    }
  }

  /// Stores a trained weight as BF16, if all that compute on it round it anyway.
  void narrowTrainedWeights(Block &function) {
    if (!isTrainingStep(function))
      return;
    for (graph::ParameterOp weight : llvm::to_vector(function.getOps<graph::ParameterOp>()))
      if (weight.getTrainable() && holdsFloats(weight) &&
          dtypeOf(weight.getResult()) != DType::BF16 && !isAssigned(weight) &&
          isAlwaysRounded(weight))
        retypeBehindReaders(weight, DType::BF16);
  }

private:
  void assign(CompositeOp composite, Kind kind, Precision precision) {
    auto floats = llvm::make_filter_range(composite.getInputs(), holdsFloats);
    const bool passesWideValueOn =
        kind == Kind::Movement && llvm::hasSingleElement(floats) && wide.contains(*floats.begin());
    // Neither of FP16 and BF16 holds the other, so FP32 carries the values between roundings.
    const bool leavesFp16 =
        precision >= Precision::Bf16Result &&
        llvm::any_of(composite.getResults(), [](Value v) { return dtypeOf(v) == DType::F16; });
    if (precision == Precision::Fp32 || passesWideValueOn || leavesFp16)
      widen(composite);
    if (precision >= Precision::Mixed && (kind == Kind::Gemm || kind == Kind::Attention))
      roundProducts(composite);
    if (precision >= Precision::Bf16Result)
      roundResults(composite);
    if (precision == Precision::Bf16)
      roundOperands(composite, /*wasWidened=*/leavesFp16);
  }

  /// Makes every narrow float in the composite FP32.
  void widen(CompositeOp composite) {
    Block &body = composite.getBody().front();
    SmallVector<Value> stayNarrow;
    body.walk([&](Operation *op) {
      SmallVector<Value> defined(op->getResults());
      if (isa<CompositeOp, graph::RepeatOp>(op))
        llvm::append_range(defined, op->getRegion(0).getArguments());
      for (Value value : llvm::make_filter_range(defined, isNarrowFloat)) {
        if (isa<graph::ConstantOp>(op))
          stayNarrow.push_back(value);
        else
          setElementType(value, DType::F32);
      }
    });
    for (auto [operand, argument] : llvm::zip(composite->getOpOperands(), body.getArguments())) {
      if (const Value unrounded = wide.lookup(operand.get())) {
        operand.set(unrounded);
        setElementType(argument, DType::F32);
      } else if (isNarrowFloat(argument)) {
        stayNarrow.push_back(argument);
      }
    }
    for (Value value : stayNarrow)
      castForReaders(value, DType::F32);
    for (Value result : composite.getResults())
      if (isNarrowFloat(result))
        wide[retypeBehindReaders(result, DType::F32)] = result;
  }

  static void roundProducts(CompositeOp composite) {
    composite.walk([](graph::ContractOp product) {
      for (OpOperand &operand : product->getOpOperands())
        if (holdsFloats(operand.get()))
          castOperand(operand, DType::BF16);
    });
  }

  /// What an operator saves for its own gradient is inside it, and is not rounded.
  bool isSameOperator(Operation *first, Operation *second) const {
    return operators.find(first) == operators.find(second);
  }

  void roundResults(CompositeOp composite) {
    Operation *yield = composite.getBody().front().getTerminator();
    for (auto [result, yielded] : llvm::zip(composite.getResults(), yield->getOpOperands())) {
      if (!holdsFloats(result) || weightGradients.contains(result) ||
          llvm::all_of(result.getUsers(),
                       [&](Operation *user) { return isSameOperator(user, composite); }))
        continue;
      castOperand(yielded, DType::BF16);
      castOperand(yielded, dtypeOf(result));
    }
  }

  void roundOperands(CompositeOp composite, bool wasWidened) {
    for (auto [operand, argument] :
         llvm::zip(composite.getInputs(), composite.getBody().getArguments())) {
      auto parameter = operand.getDefiningOp<graph::ParameterOp>();
      if (!holdsFloats(operand) || dtypeOf(operand) == DType::BF16 ||
          isSameOperator(operand.getDefiningOp(), composite) ||
          (parameter && parameter.getRole() == graph::Role::Hyperparameter))
        continue;
      castForReaders(
          argument,
          {DType::BF16, wasWidened && isNarrowFloat(operand) ? DType::F32 : dtypeOf(operand)});
    }
  }

  /// They keep their type, because `--weight-grad-reduce` decides their rounding.
  void findWeightGradients(Block &function) {
    for (Operation &op : llvm::reverse(function)) {
      auto composite = dyn_cast<CompositeOp>(op);
      const bool passesOn =
          composite &&
          llvm::any_of(op.getResults(), [&](Value v) { return weightGradients.contains(v); }) &&
          onlyMovesData(composite);
      if (!isa<graph::AssignOp>(op) && !passesOn)
        continue;
      for (Value operand : op.getOperands())
        if (Operation *producer = operand.getDefiningOp())
          if (graph::sectionTypeOf(producer) == SectionType::Backward)
            weightGradients.insert(operand);
    }
  }

  bool isAlwaysRounded(Value value) const {
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      const std::optional<size_t> position = operators.find(user);
      if (!position || graph::sectionTypeOf(user) != SectionType::Forward)
        return true;
      if (operators.facts()[*position].kind != Kind::Movement)
        return chosen[*position].precision == Precision::Bf16;
      return llvm::all_of(user->getResults(), [&](Value view) { return isAlwaysRounded(view); });
    });
  }

  const Operators &operators;
  std::vector<Choice> chosen;
  /// From a result in the model's narrow type to the FP32 value that it is a rounding of.
  llvm::DenseMap<Value, Value> wide;
  llvm::DenseSet<Value> weightGradients;
};

void explain(ModuleOp module, const Operators &operators, ArrayRef<Choice> chosen) {
  std::map<Choice, std::map<Kind, int64_t>> counts;
  for (auto [facts, precision] : llvm::zip_equal(operators.facts(), chosen))
    if (facts.kind != Kind::Movement)
      ++counts[precision][facts.kind];
  for (const auto &[precision, kinds] : counts) {
    std::vector<std::string> parts;
    for (const auto &[kind, count] : kinds)
      parts.push_back(fmt::format("{} {}", count, nameOf(kind)));
    emitRemark(module.getLoc()) << "operators in precision " << nameOf(precision) << ": "
                                << join(parts);
  }
}

class AssignPrecision : public impl::AssignPrecisionBase<AssignPrecision> {
public:
  using Base::Base;
  AssignPrecision(Policy policy, AssignPrecisionOptions options)
      : Base(std::move(options)), given(std::move(policy)) {}

  void runOnOperation() override {
    try {
      run(getOperation(), readPolicy());
    } catch (const Error &error) {
      emitError(getOperation().getLoc()) << error.what();
      signalPassFailure();
    }
  }

private:
  Policy readPolicy() const {
    Policy policy = given;
    if (!file.empty())
      readPolicyFile(file, policy);
    if (!preset.empty())
      policy.preset = parsePreset(preset.getValue());
    for (const std::string &text : overrides)
      policy.overrides.push_back(parseOverride(text));
    return policy;
  }

  void run(ModuleOp module, const Policy &policy) {
    if (policy.changesNothing())
      return;
    const Operators operators(module);
    if (operators.facts().empty())
      emitWarning(module.getLoc()) << "precision is chosen for composites, and the model has none";
    const std::vector<Choice> chosen = resolve(policy, operators.facts());
    explain(module, operators, chosen);
    Assigner assigner(operators, chosen);
    assigner.markProducts(policy);
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      for (Block &block : function) {
        assigner.assign(block);
        if (policy.preset >= Preset::Mp4 && !keepTrainedWeights)
          assigner.narrowTrainedWeights(block);
      }
    }
  }

  Policy given;
};

} // namespace

std::unique_ptr<Pass> createAssignPrecision(Policy policy, AssignPrecisionOptions options) {
  return std::make_unique<AssignPrecision>(std::move(policy), std::move(options));
}

} // namespace sn
