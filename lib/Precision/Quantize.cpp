// Stores weights and caches as codes, and rounds the activations of layers to codes.

#include "dialects/Graph/Origin.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/Widening.h"
#include "lib/Catalog/Quantization.h"
#include "lib/Precision/Casts.h"
#include "lib/Precision/Marks.h"
#include "lib/Precision/Summation.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Precision/Operators.h"
#include "sn/Precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cfloat>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_QUANTIZE
#include "sn/Precision/Passes.h.inc"

namespace {

using namespace precision;
using catalog::elementwise;
using catalog::Expr;
using graph::dtypeOf;
using graph::ParameterOp;

/// With fewer terms in a sum, the scales would take what the codes save.
constexpr int64_t leastTerms = 5;
/// The format fixes the first, and `--group-size` can change the second.
constexpr int64_t mxfp4GroupSize = 32;
constexpr int64_t usualInt4GroupSize = 128;

/// Builds with the catalogue, with the location and the group of a neighbour.
class Site {
public:
  Site(const OpBuilder &at, Location location, ArrayRef<NamedAttribute> attributes = {})
      : builder(catalog::buildAt(at, location, attributes)), scope(builder) {}
  explicit Site(Operation *before)
      : Site(OpBuilder(before), before->getLoc(), graph::inheritedAttributes(before)) {}

  catalog::Value operator()(Value value) { return scope.wrap(catalog::wrap(value)); }

private:
  catalog::Builder builder;
  catalog::Scope scope;
};

Value unwrap(catalog::Value value) { return catalog::unwrap(value.tensor()); }

/// A tensor's codes. Without `scales`, they all have `fixedScale`.
struct Coded {
  Value codes;
  Value scales;
  double fixedScale = 0;
};

catalog::Value largestSizeOf(catalog::Value x, const Shape &dims) {
  return reduce(elementwise({x}, catalog::abs), dims, catalog::Reduction::Max, catalog::Keep::Yes);
}

/// With one scale along `dims`, unless it has a fixed one.
Coded encode(catalog::Value x, const Shape &dims, DType type, double fixedScale) {
  if (fixedScale != 0)
    return {unwrap(catalog::quantize(x, fixedScale, std::nullopt, type)), {}, fixedScale};
  const catalog::Value scales = elementwise({largestSizeOf(x, dims)}, [&](Expr size) {
    return max(size / rangeOf(type).greatest, double{FLT_MIN});
  });
  return {unwrap(catalog::quantize(x, scales, std::nullopt, type)), unwrap(scales)};
}

Value decode(Site &site, const Coded &coded, DType type) {
  const catalog::Operand scales =
      coded.scales ? catalog::Operand(site(coded.scales)) : coded.fixedScale;
  return unwrap(catalog::dequantize(site(coded.codes), scales, std::nullopt, type));
}

bool isPassedOn(Operation *op) {
  return graph::isView(op) ||
         (isa_and_present<graph::CastOp>(op) && holdsFloats(op->getOperand(0)));
}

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

/// Makes the parameter hold codes, and gives it scales. Its readers are left with the wrong type.
Coded storeAsCodes(ParameterOp parameter, DType type, const Quantization &groups) {
  MLIRContext *context = parameter.getContext();
  OpBuilder builder(parameter->getBlock(), std::next(parameter->getIterator()));
  if (parameter.getFillAttr() && graph::scalarOf(parameter.getFillAttr()) != Scalar())
    fail("{} does not start from zeros or from a file, so it cannot be quantised",
         quote(parameter.getFirstName()));
  const auto zeroOf = [&](DType each) {
    return parameter.getFillAttr() ? graph::attrOf(context, each, {}) : TypedAttr();
  };
  Coded coded{parameter, {}, groups.fixedScale};
  if (groups.hasScales())
    coded.scales = ParameterOp::create(
        builder, parameter.getLoc(),
        graph::tensorTypeOf(context, scaleTypeFor(type),
                            groups.shapeOfScales(graph::shapeOf(parameter))),
        builder.getStrArrayAttr({parameter.getFirstName().str() + std::string(scalesSuffix)}),
        parameter.getRole(), false, graph::SourceAttr(), zeroOf(DType::F32));
  setElementType(parameter, type);
  parameter.setTrainable(false);
  parameter.setFillAttr(zeroOf(type));
  parameter->setDiscardableAttr(
      graph::quantizedAttrName,
      graph::QuantizedAttr::get(
          context, groups.firstDim, groups.endDim, groups.groupSize,
          groups.hasScales() ? FloatAttr()
                             : builder.getF32FloatAttr(static_cast<float>(groups.fixedScale))));
  return coded;
}

OpBuilder after(const Coded &coded) {
  Operation *last = (coded.scales ? coded.scales : coded.codes).getDefiningOp();
  return {last->getBlock(), std::next(last->getIterator())};
}

void quantizeWeight(ParameterOp weight, DType type, const Quantization &groups) {
  const DType wide = dtypeOf(weight);
  const Shape shape = graph::shapeOf(weight);
  const auto readers = llvm::to_vector(llvm::make_pointer_range(weight->getUses()));
  Coded coded = storeAsCodes(weight, type, groups);
  Site site(after(coded), weight.getLoc());
  coded.scales = unwrap(reshape(spreadOverGroups(site(coded.scales), groups.firstDim,
                                                 groups.runLength(shape), groups.length(shape)),
                                shape));
  const Value decoded = decode(site, coded, wide);
  for (OpOperand *reader : readers)
    reader->set(decoded);
}

/// Rewrites the reads and writes of one cache in one function.
class CacheRewriter {
public:
  CacheRewriter(ParameterOp cache, DType type, double fixedScale)
      : cache(cache), wide(dtypeOf(cache)), type(type), fixedScale(fixedScale) {}

  /// The scatter that gives the value, if it replaces whole rows.
  static graph::ScatterOp rowWriteOf(Value value) {
    auto scatter = value.getDefiningOp<graph::ScatterOp>();
    return scatter && scatter.getCombiner().empty() &&
                   scatter.getIndices().size() < graph::sizesOf(value).size()
               ? scatter
               : nullptr;
  }

  /// The state that the value is, but for rows that have been replaced and a transposition that
  /// keeps rows whole; or null.
  static Value previousOf(Value value) {
    if (graph::ScatterOp scatter = rowWriteOf(value))
      return scatter.getTable();
    auto transpose = value.getDefiningOp<graph::TransposeOp>();
    return transpose &&
                   transpose.getPermutation().back() + 1 == std::ssize(transpose.getPermutation())
               ? transpose.getInput()
               : Value();
  }

  void run() {
    const int64_t rank = cache.getType().getRank();
    const auto assigns = llvm::filter_to_vector(cache->getUsers(), [&](Operation *user) {
      return isa<graph::AssignOp>(user) && user->getOperand(0) == cache;
    });
    auto readers = llvm::to_vector(llvm::make_pointer_range(cache->getUses()));
    const Coded stored = known[cache] =
        storeAsCodes(cache, type, {rank - 1, rank, graph::sizesOf(cache).back(), fixedScale});
    Site site(after(stored), cache.getLoc());
    const Value decoded = decode(site, stored, wide);
    known[decoded] = stored;
    for (OpOperand *reader : readers)
      reader->set(decoded);
    for (Operation *assign : assigns) {
      const Coded next = codesOf(assign->getOperand(1), assign);
      assign->setOperands({stored.codes, next.codes});
      if (next.scales)
        OpBuilder(assign).clone(*assign)->setOperands({stored.scales, next.scales});
    }
  }

private:
  bool followsFromCache(Value value) const {
    return value && (known.contains(value) || followsFromCache(previousOf(value)));
  }

  Coded encodeRows(Value rows, Operation *reader) const {
    Site site(reader);
    return encode(site(rows), {-1}, type, fixedScale);
  }

  /// Other readers of a changed state then see it through its codes too.
  Coded codesOf(Value value, Operation *reader) {
    if (known.contains(value))
      return known.at(value);
    if (!followsFromCache(value))
      return encodeRows(value, reader);
    Operation *op = value.getDefiningOp();
    const Coded before = codesOf(previousOf(value), op);
    const Coded rows = rowWriteOf(value) ? encodeRows(op->getOperands().back(), op) : Coded();
    const auto repeatOn = [&](Value state, Value updates) {
      Operation *copy = OpBuilder(op).clone(*op);
      copy->setOperand(0, state);
      if (updates)
        copy->setOperand(copy->getNumOperands() - 1, updates);
      Shape shape = graph::shapeOf(value);
      shape.back() = graph::sizesOf(state).back();
      copy->getResult(0).setType(graph::tensorTypeOf(op->getContext(), dtypeOf(state), shape));
      return copy->getResult(0);
    };
    const Coded next{repeatOn(before.codes, rows.codes),
                     before.scales ? repeatOn(before.scales, rows.scales) : Value(), fixedScale};
    Site site(op);
    const Value decoded = decode(site, next, wide);
    value.replaceAllUsesWith(decoded);
    return known[decoded] = next;
  }

  ParameterOp cache;
  DType wide;
  DType type;
  double fixedScale;
  DenseMap<Value, Coded> known;
};

/// Whether a contraction reads the value, as it is or moved about.
bool reachesProduct(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    const bool movesIt = isPassedOn(user) || (use.getOperandNumber() == 0 &&
                                              isa<graph::GatherOp, graph::ScatterOp>(user));
    return isa<graph::ContractOp>(user) || (movesIt && reachesProduct(user->getResult(0)));
  });
}

/// The rows that the assignment puts into its parameter.
SmallVector<Value> rowsWrittenBy(graph::AssignOp assign) {
  SmallVector<Value> rows;
  for (Value state = assign.getValue(); state; state = CacheRewriter::previousOf(state)) {
    if (graph::ScatterOp scatter = CacheRewriter::rowWriteOf(state))
      rows.push_back(scatter.getUpdates());
    if (state == assign.getParameter())
      return rows;
  }
  return {};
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
        quantizeCaches(module, parseActivationType(cacheType.getValue()));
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

  /// Reports the value's largest size as a further result of its function.
  static void measure(Value value, Operation *reader, const std::string &key) {
    auto function = reader->getParentOfType<func::FuncOp>();
    Site site(reader);
    const catalog::Value x = site(value);
    const Value size = unwrap(reshape(largestSizeOf(x, catalog::dimRange(0, x.rank())), {}));
    Builder builder(function.getContext());
    const std::string name = fmt::format("{}{}/{}", rangeFolder, function.getNumResults(), key);
    function.front().back().insertOperands(function.getNumResults(), size);
    (void)function.insertResult(function.getNumResults(), size.getType(),
                                builder.getDictionaryAttr(builder.getNamedAttr(
                                    graph::nameAttrName, builder.getStringAttr(name))));
  }

  /// 0 if the calibration has not seen it.
  double fixedScaleOf(const std::string &key, DType type) const {
    const auto found = calibration.ranges.find(key);
    return found == calibration.ranges.end()
               ? 0
               : static_cast<float>(found->second) / static_cast<float>(rangeOf(type).greatest);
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
    Site site(product);
    Value rounded =
        decode(site, encode(site(source), dims, type, fixedScaleOf(key, type)), DType::F32);
    for (Operation *view : llvm::reverse(views)) {
      Operation *copy = OpBuilder(product).clone(*view);
      copy->setOperand(0, rounded);
      rounded = copy->getResult(0);
      setElementType(rounded, DType::F32);
    }
    operand.set(rounded);
    product->setDiscardableAttr(multipliesCodesAttrName, UnitAttr::get(product.getContext()));
  }

  /// A cache is a buffer of floats that steps write rows of, and that a contraction reads.
  void quantizeCaches(ModuleOp module, DType type) {
    DenseSet<Attribute> written;
    DenseSet<Attribute> read;
    module.walk([&](graph::AssignOp assign) {
      if (!rowsWrittenBy(assign).empty())
        written.insert(assign.getParameter().getDefiningOp<ParameterOp>().getNames());
    });
    SmallVector<ParameterOp> caches;
    module.walk([&](ParameterOp buffer) {
      if (buffer.getRole() != graph::Role::Buffer || !holdsFloats(buffer) ||
          !written.contains(buffer.getNames()))
        return;
      caches.push_back(buffer);
      if (reachesProduct(buffer))
        read.insert(buffer.getNames());
    });
    if (read.empty())
      emitWarning(module.getLoc())
          << "--cache-type has no effect: the model has no buffer of floats "
             "that it writes rows of, as by index_copy_, and multiplies by";
    for (ParameterOp cache : caches) {
      const std::string key = cache.getFirstName().str();
      if (read.contains(cache.getNames()) && !calibration.measures)
        CacheRewriter(cache, type, fixedScaleOf(key, type)).run();
      for (Operation *user : cache->getUsers())
        if (auto assign = dyn_cast<graph::AssignOp>(user); assign && calibration.measures)
          for (const Value rows : rowsWrittenBy(assign))
            measure(rows, assign, key);
    }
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
