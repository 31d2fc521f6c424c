// Every structured operation of linalg is read in one way, from its maps and its body.

#include "lib/Upstream/Reductions.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/Catalog.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace sn::upstream {
namespace {

bool isReduction(utils::IteratorType kind) { return kind == utils::IteratorType::reduction; }

/// The loops of an output's dimensions, which must be all parallel ones that take several steps.
Shape loopsOfOutput(linalg::LinalgOp op, OpOperand &output, const Shape &sizes) {
  Shape loops;
  int64_t elements = 1;
  const auto kinds = op.getIteratorTypesArray();
  bool isPlain = true;
  for (const AffineExpr index : op.getMatchingIndexingMap(&output).getResults()) {
    const auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop && sizes[loop.getPosition()] > 1) {
      isPlain &=
          !llvm::is_contained(loops, loop.getPosition()) && !isReduction(kinds[loop.getPosition()]);
      elements *= isPlain ? sizes[loops.emplace_back(loop.getPosition())] : 1;
    } else {
      isPlain &= loop || index == 0;
    }
  }
  for (int64_t loop = 0; loop < std::ssize(sizes); ++loop)
    isPlain &= sizes[loop] == 1 || isReduction(kinds[loop]) || llvm::is_contained(loops, loop);
  if (!isPlain || elements != cast<ShapedType>(output.get().getType()).getNumElements())
    fail("an output must be written whole, by a map that only lists each parallel loop once; put "
         "any other order into the inputs' maps");
  return loops;
}

Tensors convertLoops(Operator &source, linalg::LinalgOp op) {
  const auto ranges = op.getStaticLoopRanges();
  const Shape sizes(ranges.begin(), ranges.end());
  Tensors results;
  for (const Value first : op.getDpsInits())
    results.push_back(source[first]);
  if (results.empty() || llvm::is_contained(sizes, 0))
    return results;

  Shape order = loopsOfOutput(op, *op.getDpsInitOperand(0), sizes);
  for (int64_t loop = 0; loop < std::ssize(sizes); ++loop)
    if (!llvm::is_contained(order, loop))
      order.push_back(loop);
  // A reduction of one step is no more than its body.
  const bool reduces = llvm::any_of(llvm::enumerate(op.getIteratorTypesArray()), [&](auto loop) {
    return isReduction(loop.value()) && sizes[loop.index()] > 1;
  });
  LoopBody body(source, sizes, order);
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (op.payloadUsesValueFromOperand(operand) && !(reduces && op.isDpsInit(operand)))
      body.bind(op.getMatchingBlockArgument(operand), source[operand->get()],
                op.getMatchingIndexingMap(operand));
  body.readLookups();

  for (const OpResult result : op->getResults()) {
    const unsigned number = result.getResultNumber();
    if (result.use_empty())
      continue;
    const Shape loops = loopsOfOutput(op, *op.getDpsInitOperand(number), sizes);
    const Value next = op.getBlock()->getTerminator()->getOperand(number);
    results[number] = reduces ? reduce(source, body, number, loops)
                              : source.builder.reshape(body.spread(body.evaluate(next), loops),
                                                       results[number].shape());
  }
  return results;
}

} // namespace

Tensors convertStructured(Operator &source) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(source.op)) {
    const catalog::Call call{.origin = {.type = "softmax"},
                             .arguments = {{"self", source[softmax.getInput()]},
                                           {"dim", static_cast<int64_t>(softmax.getDimension())}}};
    return catalog::Emitter(source.builder).emit(*catalog::findOperator("softmax"), call).results;
  }
  if (auto op = dyn_cast<linalg::LinalgOp>(source.op))
    return convertLoops(source, op);
  fail("it is not supported; lower it to linalg.generic first");
}

std::string nameOfStructured(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (generic && generic.getNumReductionLoops() > 0 && generic.getNumResults() > 0)
    return sumsProducts(generic, 0) ? "contract" : "reduce";
  if (generic && generic.getBlock()->getOperations().size() == 2)
    op = &generic.getBlock()->front();
  return op->getName().stripDialect().str();
}

} // namespace sn::upstream
