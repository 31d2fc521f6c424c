// Rewrites attention so that no operation needs a whole row of scores.

#include "dialects/Flow/ExtentRequest.h"
#include "lib/Streaming/AttentionMatch.h"
#include "lib/Streaming/KeyBlocks.h"
#include "lib/Streaming/OneSection.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Streaming/Passes.h"

#include <limits>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_STREAMATTENTIONPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using catalog::Tensor;
using catalog::wrap;
using graph::sizesOf;

/// Queries, keys and values; scores before and after scaling; a block's peaks, powers, sums and
/// products; three accumulators; the result.
constexpr int64_t buffersWithoutMask = 13;

using Limits = std::numeric_limits<float>;
const Scalar minusInfinity = Scalar::ofReal(-Limits::infinity());

/// `exp(value - peak)`, and 0 if both are -inf.
int powerBelow(ProgramWriter &code, int value, int peak) {
  const int lowest = code.constant(DType::F32, Scalar::ofReal(Limits::lowest()));
  const int shifted = code.apply(Opcode::Sub, value, code.apply(Opcode::Max, peak, lowest));
  return code.apply(Opcode::Exp, shifted, 0);
}

ScalarProgram powerProgram() {
  ProgramWriter code({DType::F32, DType::F32});
  return code.finish({powerBelow(code, 0, 1)});
}

/// Takes a score and its key.
ScalarProgram maskKeysFrom(int64_t keyCount) {
  ProgramWriter code({DType::F32, DType::I64});
  const int isReal = code.apply(Opcode::Less, 1, code.integer(keyCount));
  return code.finish({code.select(isReal, 0, code.constant(DType::F32, minusInfinity))});
}

/// Merges two triples of a peak, a sum of powers below it, and the values weighted by those.
ScalarProgram runningSoftmax() {
  constexpr int second = 3;
  ProgramWriter code(std::vector(6, DType::F32));
  const int peak = code.apply(Opcode::Max, 0, second);
  const int firstScale = powerBelow(code, 0, peak);
  const int secondScale = powerBelow(code, second, peak);
  auto merge = [&](int sum) {
    const int rescaled = code.apply(Opcode::Mul, sum, firstScale);
    return code.apply(Opcode::Add, rescaled, code.apply(Opcode::Mul, second + sum, secondScale));
  };
  return code.finish({peak, merge(1), merge(2)});
}

/// Takes such a triple.
ScalarProgram normalise(float ofMaskedRow) {
  ProgramWriter code(std::vector(3, DType::F32));
  const int isMasked = code.apply(Opcode::Equal, 0, code.constant(DType::F32, minusInfinity));
  const int masked = code.constant(DType::F32, Scalar::ofReal(ofMaskedRow));
  return code.finish({code.select(isMasked, masked, code.apply(Opcode::Div, 2, 1))});
}

/// Builds the streamed form of one attention before its last contraction.
class Streamer {
public:
  Streamer(Attention attention, const KeyBlocks &blocks)
      : attention(std::move(attention)), blocks(blocks) {}

  /// Gives the new operations.
  SmallVector<Operation *> rewrite() {
    const Block::iterator end = attention.mixing->getIterator();
    const Block::iterator lastOld = std::prev(end);
    for (Operation *op : attention.scoring)
      rebuilt[op->getResult(0)] = rebuildScoring(op);

    catalog::Builder softmax = builderFor(attention.softmax);
    const Tensor scores = maskPadding(softmax, rebuilt.lookup(attention.scores));
    const int64_t keyDim = scores.rank() - 1;
    const Tensor peaks =
        softmax.reduce({scores}, {keyDim}, binaryProgram(Opcode::Max), {minusInfinity}).front();
    const Tensors operands{scores, softmax.spread(peaks, firstDims(keyDim), scores.shape())};
    Tensor powers =
        softmax.map(operands, powerProgram(), {graph::dtypeOf(attention.softmax->getResult(0))})[0];
    for (Operation *op : attention.conversions)
      powers = repeat(op, {powers});
    const Tensor sums =
        softmax.reduce({powers}, {powers.rank() - 1}, binaryProgram(Opcode::Add), {Scalar()})
            .front();
    const Tensor result = mix(powers, softmax.reshape(peaks, sums.shape()), sums);
    attention.mixing.getResult().replaceAllUsesWith(catalog::unwrap(result));
    auto made =
        llvm::to_vector(llvm::make_pointer_range(llvm::make_range(std::next(lastOld), end)));
    // Only what comes later reads the peaks from outside.
    const Tensors ofRows =
        softmax.reduce({peaks}, {keyDim - 1}, binaryProgram(Opcode::Max), {minusInfinity});
    attention.peaks.replaceUsesWithIf(catalog::unwrap(ofRows.front()), [&](OpOperand &use) {
      return attention.mixing->isBeforeInBlock(use.getOwner());
    });
    return made;
  }

private:
  catalog::Builder builderFor(Operation *origin) const {
    return catalog::buildAt(OpBuilder(attention.mixing), origin->getLoc(),
                            graph::inheritedAttributes(origin));
  }

  /// A reshape or a pointwise operation, on split keys.
  Tensor repeat(Operation *op, const Tensors &operands) const {
    catalog::Builder builder = builderFor(op);
    if (isPointwise(op))
      return repeatPointwise(builder, op, operands);
    const Value result = op->getResult(0);
    return builder.reshape(operands[0], blocks.splitShape(sizesOf(result), rankOf(result) - 1));
  }

  Tensor rebuildScoring(Operation *op) const {
    catalog::Builder builder = builderFor(op);
    if (auto product = dyn_cast<graph::ContractOp>(op)) {
      const int64_t keyLabel = product.getResultLabels().back();
      Shape labels = product.getResultLabels().vec();
      labels.insert(labels.end() - 1, unusedLabel(product));
      return contractBlocks(builder, product, keyLabel, labels);
    }
    Tensors operands;
    for (Value operand : op->getOperands()) {
      const Tensor known = rebuilt.lookup(operand);
      operands.push_back(known ? known : blocks.splitMask(builder, operand));
    }
    return repeat(op, operands);
  }

  static int64_t unusedLabel(graph::ContractOp product) {
    int64_t label = 0;
    while (positionOf(product.getLhsLabels(), label) || positionOf(product.getRhsLabels(), label))
      ++label;
    return label;
  }

  /// `product` with `keyLabel` split. The blocks get its unused label.
  Tensor contractBlocks(catalog::Builder &builder, graph::ContractOp product, int64_t keyLabel,
                        const Shape &resultLabels) const {
    std::array labels{product.getLhsLabels().vec(), product.getRhsLabels().vec()};
    Tensors operands = wrap(product->getOperands());
    for (auto [operand, own] : llvm::zip_equal(operands, labels))
      if (const std::optional<int64_t> dim = positionOf(own, keyLabel)) {
        const Tensor known = rebuilt.lookup(catalog::unwrap(operand));
        operand = known ? known : blocks.split(builder, operand, *dim);
        own.insert(own.begin() + *dim, unusedLabel(product));
      }
    return builder.contract(operands[0], labels[0], operands[1], labels[1], resultLabels);
  }

  Tensor maskPadding(catalog::Builder &builder, Tensor scores) const {
    if (blocks.padding() == 0)
      return scores;
    return builder.map({scores, KeyBlocks::keyNumbers(builder, scores.shape())},
                       maskKeysFrom(attention.keyCount()), {scores.type()})[0];
  }

  /// `peaks` and `sums` have an element for each row and block.
  Tensor mix(Tensor powers, Tensor peaks, Tensor sums) {
    graph::ContractOp mixing = attention.mixing;
    catalog::Builder builder = builderFor(mixing);
    const ArrayRef<int64_t> rowLabels = labelsOf(mixing, attention.probabilitiesOperand);
    Shape labels = mixing.getResultLabels().vec();
    labels.insert(labels.begin(), unusedLabel(mixing));
    rebuilt[mixing->getOperand(attention.probabilitiesOperand)] = powers;
    const Tensor mixed = contractBlocks(builder, mixing, rowLabels.back(), labels);

    Shape places;
    for (const int64_t label : rowLabels)
      places.push_back(positionOf(labels, label).value_or(0));
    const Tensors perBlock{builder.spread(peaks, places, mixed.shape()),
                           builder.spread(sums, places, mixed.shape()), mixed};
    const Tensors merged =
        builder.reduce(perBlock, {0}, runningSoftmax(), {minusInfinity, Scalar(), Scalar()});
    const float ofMaskedRow = attention.zeroesMaskedRows ? 0 : Limits::quiet_NaN();
    return builder.map(merged, normalise(ofMaskedRow), {DType::F32}).front();
  }

  Attention attention;
  const KeyBlocks &blocks;
  /// The counterparts, with split keys, of the old tensors.
  llvm::DenseMap<Value, Tensor> rebuilt;
};

/// How many FP32 rows of this length one PMU holds, in each of a buffer's two slots.
int64_t rowsPerPmu(const Arch &arch, int64_t length) {
  return arch.pmu.capacityBytes() / (2 * byteWidth(DType::F32)) / std::max<int64_t>(length, 1);
}

/// Whether the value is a buffer with this extent, but for views and decoding.
bool hasExtent(Value value, const flow::ExtentRequest &extent) {
  Operation *op = graph::stripViews(value).getDefiningOp();
  if (auto buffer = dyn_cast_if_present<graph::ParameterOp>(op))
    return extent.isOn(buffer);
  return isPointwise(op) && hasExtent(op->getOperand(0), extent);
}

/// All the keys if whole rows fit easily. Otherwise a block of keys or values fills about one PMU.
int64_t chooseBlockSize(const Attention &attention, const Arch &arch,
                        ArrayRef<std::string> extents) {
  const int64_t keys = attention.keyCount();
  const ArrayRef<int64_t> queries = sizesOf(attention.scores).drop_back().take_back();
  if (rowsPerPmu(arch, keys) >= std::min(elementCount(queries), 2 * arch.pcu.lanes))
    return keys;
  const Value values = attention.mixing->getOperand(1 - attention.probabilitiesOperand);
  const int64_t features = rankOf(values) > 1 ? std::ranges::min(sizesOf(values).take_back(2)) : 1;
  const int64_t most =
      std::max(arch.pcu.lanes, rowsPerPmu(arch, std::max(features, 4 * arch.pcu.lanes)));
  // A divisor needs no padding, and so no mask.
  const bool mayPad = llvm::none_of(extents, [&](const std::string &extent) {
    return hasExtent(values, flow::ExtentRequest(extent));
  });
  for (int64_t size = std::min(most, keys); size > most / (mayPad ? 2 : 8); --size)
    if (keys % size == 0)
      return size;
  return mayPad ? ceilDiv(keys, ceilDiv(keys, most)) : keys;
}

bool asksForStreaming(Operation *op) {
  auto hints = op->getAttrOfType<DictionaryAttr>(graph::hintsAttrName);
  auto heuristic = hints ? hints.getAs<StringAttr>("heuristic") : nullptr;
  return heuristic && (heuristic.getValue() == "SDPA" || heuristic.getValue() == "SEARCH");
}

struct StreamAttentionPass : impl::StreamAttentionPassBase<StreamAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(rewriteFunctions(getOperation(), [&](Block &block, const flow::Target &target) {
          int64_t serial = 0;
          for (graph::ContractOp product : block.getOps<graph::ContractOp>())
            if (everywhere || asksForStreaming(product))
              if (const std::optional<Attention> attention = matchAttention(product))
                stream(*attention, target, serial++);
        })))
      signalPassFailure();
  }

  void stream(const Attention &attention, const flow::Target &target, int64_t serial) const {
    const int64_t keys = attention.keyCount();
    const int64_t size = blockKeys > 0
                             ? blockKeys
                             : chooseBlockSize(attention, target.arch, llvm::to_vector(extents));
    const Location location = attention.softmax->getLoc();
    if (size >= keys) {
      if (explain)
        emitRemark(location) << "attention keeps its rows of " << keys << " keys whole: they fit";
      return;
    }
    const int64_t sparePmus = target.fabric().count(UnitKind::Pmu) - buffersWithoutMask;
    const KeyBlocks blocks(keys, size, serial, std::min(sparePmus, target.arch.pcu.inputPorts - 1));
    const SmallVector<Operation *> ops = Streamer(attention, blocks).rewrite();
    if (forbidCuts)
      keepInOneSection(ops, target);
    if (explain)
      emitRemark(location) << "attention streams " << keys << " keys in " << blocks.count()
                           << " blocks of " << size;
  }
};

} // namespace
} // namespace sn
