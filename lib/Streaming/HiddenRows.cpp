#include "lib/Streaming/HiddenRows.h"

#include "lib/Streaming/Support.h"
#include "sn/Catalog/ProgramWriter.h"

using namespace mlir;

namespace sn::streaming {
namespace {

using catalog::wrap;

/// Takes a row's peak, its result, and the result of a row that is hidden whole.
ScalarProgram chooseByPeak(float hiddenScore) {
  ProgramWriter code(std::vector(3, DType::F32));
  const int hidden = code.constant(DType::F32, Scalar::ofReal(hiddenScore));
  return code.finish({code.select(code.apply(Opcode::Equal, 0, hidden), 2, 1)});
}

} // namespace

void averageHiddenRows(const HiddenRows &hidden) {
  const Attention &attention = hidden.attention;
  graph::ContractOp mixing = attention.mixing;
  catalog::Builder builder = catalog::buildAt(OpBuilder(mixing->getNextNode()), mixing.getLoc(),
                                              graph::inheritedAttributes(mixing));
  const Shape shape = graph::shapeOf(mixing);
  const auto readers = llvm::to_vector(llvm::make_pointer_range(mixing.getResult().getUses()));
  Tensors operands = wrap(mixing->getOperands());
  const std::array labels{mixing.getLhsLabels().vec(), mixing.getRhsLabels().vec()};
  const Shape &rowLabels = labels[attention.probabilitiesOperand];
  Tensor &weights = operands[attention.probabilitiesOperand];

  Shape rows = weights.shape();
  Shape oneRow = rows;
  for (auto [size, label] : llvm::zip_equal(oneRow, rowLabels))
    size = positionOf(labels[1 - attention.probabilitiesOperand], label) ? size : 1;
  const Scalar weight = Scalar::ofReal(1 / static_cast<float>(attention.keyCount()));
  weights =
      builder.cast(builder.splat(graph::dtypeOf(attention.softmax->getResult(0)), oneRow, weight),
                   weights.type());
  const Tensor mean = builder.contract(operands[0], labels[0], operands[1], labels[1],
                                       mixing.getResultLabels().vec());

  rows.pop_back();
  Shape places;
  for (const int64_t label : ArrayRef(rowLabels).drop_back())
    places.push_back(positionOf(mixing.getResultLabels(), label).value_or(0));
  const Tensor peaks = builder.spread(builder.reshape(wrap(attention.peaks), rows), places, shape);
  const Tensors chosen =
      builder.map({peaks, wrap(mixing.getResult()), builder.broadcast(mean, shape)},
                  chooseByPeak(hidden.score), {DType::F32});
  for (OpOperand *reader : readers)
    reader->set(catalog::unwrap(chosen.front()));
}

} // namespace sn::streaming
