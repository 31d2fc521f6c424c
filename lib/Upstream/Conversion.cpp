#include "dialects/Graph/GraphOps.h"
#include "dialects/Graph/Origin.h"
#include "lib/Upstream/Operator.h"
#include "lib/Upstream/Scalars.h"
#include "lib/Upstream/Weights.h"
#include "runtime/Base/Error.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

#include <set>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_CONVERTUPSTREAMTOGRAPH
#include "sn/Upstream/Passes.h.inc"

std::optional<Scalar> upstream::splatOf(Tensor tensor) {
  return graph::splatValueOf(graph::stripViews<graph::PadOp>(catalog::unwrap(tensor)));
}

namespace {

using namespace upstream;
using catalog::Tensor;

/// Smaller constants are factors and bounds, which no precision flag should round.
constexpr int64_t leastWeightElements = 16;

/// Null if no tensor of `graph` can stand for it.
Type toGraphTensor(Type type) {
  const auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  element = element.isIndex() ? IntegerType::get(type.getContext(), 64) : element;
  if (!graph::toDType(element))
    return {};
  const Type converted =
      tensor ? RankedTensorType::get(tensor.getShape(), element, tensor.getEncoding())
             : RankedTensorType::get({}, element);
  return graph::isGraphTensor(converted) ? converted : Type();
}

std::string describeBadType(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type << " is not supported: ";
  if (isa<BaseMemRefType>(type))
    return text + "give the program on tensors, before it is bufferized";
  if (const auto tensor = dyn_cast<TensorType>(type); tensor && !tensor.hasStaticShape())
    return text + "all sizes must be static";
  return text + fmt::format("a tensor has floats, integers or booleans, in at most {} dimensions",
                            graph::maxRank);
}

/// Its operands, and what its regions take from outside. MLIR's own search misses the arguments of
/// a function whose signature is being converted, as their block is in no region.
SetVector<Value> outerValuesOf(Operation *op) {
  SetVector<Value> values;
  op->walk<WalkOrder::PreOrder>([&](Operation *each) {
    for (Value operand : each->getOperands())
      if (Operation *owner = operand.getParentBlock()->getParentOp();
          owner == nullptr || !op->isAncestor(owner))
        values.insert(operand);
  });
  return values;
}

/// What the patterns of one run share.
struct Tally {
  int64_t operators = 0;
  int64_t weights = 0;
  DenseMap<Operation *, std::string> refusals;
};

/// Converts an operation that stands in a function, or notes why it cannot.
class OuterPattern : public ConversionPattern {
public:
  OuterPattern(const TypeConverter &types, MLIRContext *context, Tally &tally)
      : ConversionPattern(types, MatchAnyOpTypeTag(), 1, context), tally(tally) {}

  LogicalResult matchAndRewrite(Operation *op, ArrayRef<Value> /*operands*/,
                                ConversionPatternRewriter &rewriter) const override {
    if (!isa_and_present<func::FuncOp>(op->getParentOp()) || isa<func::ReturnOp>(op))
      return failure();
    try {
      auto constant = dyn_cast<arith::ConstantOp>(op);
      for (const Type type : llvm::concat<const Type>(llvm::to_vector(op->getOperandTypes()),
                                                      llvm::to_vector(op->getResultTypes())))
        requireGraphTensor(type);
      rewriter.replaceOp(op, constant ? SmallVector{convertConstant(constant, rewriter)}
                                      : convertOperator(op, rewriter));
      return success();
    } catch (const Error &error) {
      tally.refusals[op] = error.what();
      return failure();
    }
  }

private:
  static void requireGraphTensor(Type type) {
    if (!toGraphTensor(type))
      throw Error(describeBadType(type));
  }

  static DenseElementsAttr elementsOf(arith::ConstantOp op, RankedTensorType type) {
    if (const std::optional<Scalar> scalar = constantOf(op))
      return graph::splatOf(type, *scalar);
    if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(op.getValue()))
      return dense.getType() == type
                 ? dense
                 : DenseElementsAttr::getFromRawBuffer(type, dense.getRawData());
    auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
    if (!resource)
      fail("its values must be dense");
    const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    const int64_t bytes = type.getNumElements() * byteWidth(graph::dtypeOf(type));
    if (blob == nullptr || std::ssize(blob->getData()) != bytes)
      fail("the file lacks its {} bytes of values; print it without eliding them", bytes);
    return graph::elementsOf(type, std::as_bytes(std::span(blob->getData())));
  }

  Value convertConstant(arith::ConstantOp op, OpBuilder &rewriter) const {
    const auto type = cast<RankedTensorType>(toGraphTensor(op.getType()));
    const DenseElementsAttr elements = elementsOf(op, type);
    auto constant = graph::ConstantOp::create(rewriter, op.getLoc(), type, elements);
    if (isFloat(graph::dtypeOf(type)) && !elements.isSplat() &&
        elements.size() >= leastWeightElements)
      constant->setDiscardableAttr(weightAttrName,
                                   rewriter.getStringAttr("constant" + Twine(tally.weights++)));
    return constant;
  }

  Location locate(Operation *op, const std::string &name) const {
    graph::OperatorOrigin origin{tally.operators++, name};
    if (const auto place = op->getLoc()->findInstanceOf<FileLineColLoc>()) {
      origin.file = place.getFilename().str();
      origin.line = place.getLine();
    }
    return graph::operatorLocation(op->getContext(), origin);
  }

  SmallVector<Value> convertOperator(Operation *op, ConversionPatternRewriter &rewriter) const {
    const bool isStructured = op->getName().getDialectNamespace() == "linalg";
    if (!isStructured && (op->getNumResults() != 1 || op->getNumSuccessors() > 0))
      fail("it is not supported");
    // Splats are made anew inside, where the conversion can see their values.
    SmallVector<Value> passed;
    SmallVector<std::pair<Value, Tensor>> splats;
    Tensors operands;
    for (const Value value : outerValuesOf(op)) {
      requireGraphTensor(value.getType());
      const Tensor converted = catalog::wrap(rewriter.getRemappedValue(value));
      if (splatOf(converted)) {
        splats.emplace_back(value, converted);
      } else {
        passed.push_back(value);
        operands.push_back(converted);
      }
    }

    const std::string name = nameOfStructured(op);
    catalog::Builder builder = catalog::buildAt(rewriter, locate(op, name));
    const auto makeSplat = [&](Tensor like) {
      return builder.splat(like.type(), like.shape(), splatOf(like).value_or(Scalar()));
    };
    Tensors inner;
    Tensors results = builder.composite({name}, operands, [&](const Tensors &standIns) {
      Operator source{op, builder};
      for (auto [value, standIn] : llvm::zip_equal(passed, standIns))
        source.inputs[value] = standIn;
      for (const auto &[value, converted] : splats)
        source.inputs[value] = makeSplat(converted);
      return inner = isStructured ? convertStructured(source) : Tensors{convertOnTensors(source)};
    });
    for (auto [result, value] : llvm::zip_equal(results, inner))
      if (splatOf(value))
        result = makeSplat(value);
    return catalog::unwrap(results);
  }

  Tally &tally;
};

LogicalResult checkSignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a model's function must have a body of one block; inline its calls");
  for (const Type type :
       llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes()))
    if (!toGraphTensor(type))
      return function.emitError(describeBadType(type));
  return success();
}

void nameArguments(func::FuncOp function) {
  for (unsigned number = 0; number < function.getNumArguments(); ++number)
    if (!function.getArgAttr(number, graph::nameAttrName))
      function.setArgAttr(number, graph::nameAttrName,
                          StringAttr::get(function.getContext(), "arg" + Twine(number)));
}

/// torch-mlir hides the sizes of a roll's pieces, and MLIR's folders do not bring them back.
void restoreSizesOfPieces(func::FuncOp function) {
  for (tensor::CastOp hidden : llvm::make_early_inc_range(function.getOps<tensor::CastOp>()))
    if (llvm::all_of(hidden->getUsers(), llvm::IsaPred<tensor::ConcatOp>)) {
      hidden.getResult().replaceAllUsesWith(hidden.getSource());
      hidden.erase();
    }
}

struct ConvertUpstreamToGraph : impl::ConvertUpstreamToGraphBase<ConvertUpstreamToGraph> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      if (failed(checkSignature(function)))
        return signalPassFailure();
      nameArguments(function);
      restoreSizesOfPieces(function);
    }
    // A run takes the first graph, and a public function that `main` calls may stand before it.
    if (Operation *entry = module.lookupSymbol("main"); entry && entry->getPrevNode())
      entry->moveBefore(&module.getBody()->front());
    TypeConverter types;
    types.addConversion(toGraphTensor);
    ConversionTarget target(getContext());
    target.addLegalDialect<graph::GraphDialect>();
    target.addDynamicallyLegalOp<func::FuncOp>(
        [&](func::FuncOp function) { return types.isSignatureLegal(function.getFunctionType()); });
    target.addDynamicallyLegalOp<func::ReturnOp>([&](Operation *op) { return types.isLegal(op); });
    // What lies in a body is converted with the body's operation.
    target.markUnknownOpDynamicallyLegal([](Operation *op) {
      return isa_and_present<func::FuncOp>(op->getParentOp()) ? std::nullopt : std::optional(true);
    });

    Tally tally;
    RewritePatternSet patterns(&getContext());
    patterns.add<OuterPattern>(types, &getContext(), tally);
    populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns, types);
    populateReturnOpTypeConversionPattern(patterns, types);
    ConversionConfig config;
    config.buildMaterializations = false;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyPartialConversion(module, target, std::move(patterns), config)) ||
        failed(reportRefusals(tally)))
      signalPassFailure();
  }

  LogicalResult reportRefusals(const Tally &tally) {
    std::set<std::string> said;
    getOperation().walk([&](Operation *op) {
      if (const auto found = tally.refusals.find(op); found != tally.refusals.end())
        if (const auto [message, isNew] = said.insert(fmt::format(
                "cannot convert '{}': {}", op->getName().getStringRef().str(), found->second));
            isNew)
          emitError(op->getLoc(), *message);
    });
    return success(tally.refusals.empty());
  }
};

} // namespace
} // namespace sn
