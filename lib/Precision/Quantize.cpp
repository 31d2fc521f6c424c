// Stores weights as codes, and rounds the activations of layers to codes.

#include "dialects/Graph/Origin.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/Widening.h"
#include "lib/Catalog/Quantization.h"
#include "lib/Precision/Casts.h"
#include "lib/Precision/Codes.h"
#include "lib/Precision/Marks.h"
#include "lib/Precision/QuantizeCaches.h"
#include "lib/Precision/Summation.h"
#include "sn/Precision/Operators.h"
#include "sn/Precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_QUANTIZE
#include "sn/Precision/Passes.h.inc"

namespace {

using namespace precision;
using graph::dtypeOf;
using graph::ParameterOp;

/// With fewer terms in a sum, the scales would take what the codes save.
constexpr int64_t leastTerms = 5;
/// The format fixes the first, and `--group-size` can change the second.
constexpr int64_t mxfp4GroupSize = 32;
constexpr int64_t usualInt4GroupSize = 128;

/// What an operand is a view, a cast or a choice of matrices of, and how the contraction uses that.
std::pair<Value, DimUses> traceBack(OpOperand &operand) {
  Value value = operand.get();
  DimUses uses = usesOf(operand);
  for (Operation *op = value.getDefiningOp(); isPassedOn(op) || graph::looksUpMatrices(op);
       op = value.getDefiningOp()) {
    uses = usesBefore(op, uses);
    value = op->getOperand(0);
  }
  return {value, uses};
}

/// Along the longest run of dimensions that are only summed.
Quantization findGroups(const Shape &shape, const DimUses &uses) {
  Quantization best;
  for (int64_t first = 0; first < std::ssize(shape); ++first)
    for (int64_t end = first; end < std::ssize(shape) &&
                              (shape[end] == 1 || (uses[end].isSummed && !uses[end].isKept));) {
      const Quantization run{first, ++end};
      if (const int64_t length = run.length(shape);
          length >= std::max(best.groupSize + 1, leastTerms))
        best = {first, end, length};
    }
  return best;
}

/// Whether it follows from weights and constants alone, in a few steps.
bool isWeight(Value value, int steps = 8) {
  Operation *op = graph::stripViews(value).getDefiningOp();
  if (auto parameter = dyn_cast_if_present<ParameterOp>(op))
    return !isAssigned(parameter) || parameter.getRole() == graph::Role::Parameter;
  return isa_and_present<graph::CastOp, graph::MapOp, graph::ConstantOp>(op) && steps > 0 &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isWeight(operand, steps - 1); });
}

std::optional<DType> takeMark(graph::ContractOp product, StringRef key) {
  const auto type = dyn_cast_if_present<TypeAttr>(product->removeDiscardableAttr(key));
  return type ? graph::toDType(type.getValue()) : std::nullopt;
}

void quantizeWeight(ParameterOp weight, DType type, const Quantization &groups) {
  const DType wide = dtypeOf(weight);
  const Shape shape = graph::shapeOf(weight);
  const auto readers = llvm::to_vector(llvm::make_pointer_range(weight->getUses()));
  Coded coded = storeAsCodes(weight, type, groups);
  BuildSite site(after(coded), weight.getLoc());
  coded.scales = unwrap(reshape(spreadOverGroups(site(coded.scales), groups.firstDim,
                                                 groups.runLength(shape), groups.length(shape)),
                                shape));
  const Value decoded = decode(site, coded, wide);
  for (OpOperand *reader : readers)
    reader->set(decoded);
}

class Quantize : public impl::QuantizeBase<Quantize> {
public:
  using Base::Base;
  Quantize(const Policy &policy, Calibration calibration)
      : calibration(std::move(calibration)), isAsked(policy.weightType.has_value()) {
    groupSize = policy.groupSize;
    cacheType = policy.cacheType ? formatNameOf(*policy.cacheType) : "";
  }

  void runOnOperation() override {
    try {
      ModuleOp module = getOperation();
      module.walk([&](graph::AssignOp assign) {
        assigned.insert(assign.getParameter().getDefiningOp<ParameterOp>().getNames());
      });
      quantizeLayers(module);
      if (!cacheType.empty())
        quantizeCaches(module, parseActivationType(cacheType.getValue()), calibration);
    } catch (const Error &error) {
      emitError(getOperation().getLoc()) << error.what();
      signalPassFailure();
    }
  }

private:
  int64_t groupSizeFor(DType type, int64_t terms) const {
    if (type == DType::F4E2M1)
      return std::min(mxfp4GroupSize, terms);
    const int64_t usual = type == DType::I4 ? usualInt4GroupSize : terms;
    return std::min(groupSize > 0 ? groupSize.getValue() : usual, terms);
  }

  void quantizeLayers(ModuleOp module) {
    DenseMap<Attribute, std::pair<DType, Quantization>> weights;
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      const bool trains = !function.isExternal() && isTrainingStep(function.front());
      for (graph::ContractOp product : llvm::to_vector(function.getOps<graph::ContractOp>())) {
        const std::optional<DType> type = takeMark(product, weightTypeAttrName);
        isAsked |= type.has_value();
        for (OpOperand &operand : product->getOpOperands()) {
          const auto [source, uses] = traceBack(operand);
          auto weight = source.getDefiningOp<ParameterOp>();
          if (!type || !weight || weight.getRole() != graph::Role::Parameter ||
              !holdsFloats(weight) || (trains && weight.getTrainable()) ||
              assigned.contains(weight.getNames()))
            continue;
          if (Quantization groups = findGroups(graph::shapeOf(weight), uses)) {
            groups.groupSize = groupSizeFor(*type, groups.groupSize);
            weights.try_emplace(weight.getNames(), *type, groups);
          }
        }
        if (const std::optional<DType> ofActivations = takeMark(product, activationTypeAttrName))
          quantizeActivation(product, *ofActivations);
      }
    }
    if (isAsked && weights.empty())
      emitWarning(module.getLoc())
          << "no weight takes the narrow type: it is for weights that a product reads, unless they "
             "are trained, in FP64, or spared by an override";
    module.walk([&](ParameterOp weight) {
      if (const auto found = weights.find(weight.getNames());
          found != weights.end() && !calibration.measures)
        quantizeWeight(weight, found->second.first, found->second.second);
    });
  }

  void quantizeActivation(graph::ContractOp product, DType type) {
    if (isWeight(product.getLhs()) == isWeight(product.getRhs()))
      return;
    OpOperand &operand = product->getOpOperand(isWeight(product.getLhs()) ? 1 : 0);
    if (!holdsFloats(operand.get()))
      return;
    // An image is rounded before its windows repeat it.
    Value source = operand.get();
    DimUses uses = usesOf(operand);
    SmallVector<Operation *> views;
    for (Operation *op = source.getDefiningOp(); isPassedOn(op); op = source.getDefiningOp()) {
      const Value before = graph::stripViews<graph::WindowOp, graph::PadOp>(source);
      if (graph::isView(op) && !graph::isView(before.getDefiningOp()))
        break;
      if (graph::isView(op))
        views.push_back(op);
      uses = usesBefore(op, uses);
      source = op->getOperand(0);
    }
    const std::vector<graph::OperatorOrigin> origins = graph::collectOperators(product.getLoc());
    const std::string place =
        fmt::format("{}:{}", product->getParentOfType<func::FuncOp>().getSymName().str(),
                    origins.empty() ? 0 : origins.front().ordinal);
    const std::string key = fmt::format("{}:{}", place, productsAt[place]++);
    if (calibration.measures)
      return measure(source, product, key);
    Shape dims;
    for (auto [dim, use] : llvm::enumerate(uses))
      if (use.isSummed)
        dims.push_back(static_cast<int64_t>(dim));
    BuildSite site(product);
    Value rounded = decode(
        site, encode(site(source), dims, type, fixedScaleOf(calibration, key, type)), DType::F32);
    for (Operation *view : llvm::reverse(views)) {
      Operation *copy = OpBuilder(product).clone(*view);
      copy->setOperand(0, rounded);
      rounded = copy->getResult(0);
      setElementType(rounded, DType::F32);
    }
    operand.set(rounded);
    product->setDiscardableAttr(multipliesCodesAttrName, UnitAttr::get(product.getContext()));
  }

  Calibration calibration;
  /// Whether the policy or a mark names a type for weights.
  bool isAsked = false;
  DenseSet<Attribute> assigned;
  /// By function and operator.
  std::map<std::string, int64_t> productsAt;
};

} // namespace

std::unique_ptr<Pass> createQuantize(const Policy &policy, Calibration calibration) {
  return std::make_unique<Quantize>(policy, std::move(calibration));
}

} // namespace sn
