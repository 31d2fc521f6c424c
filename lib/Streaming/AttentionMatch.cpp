#include "lib/Streaming/AttentionMatch.h"

#include "dialects/Graph/Sections.h"
#include "lib/Streaming/Support.h"

#include <fmt/core.h>

#include <limits>

using namespace mlir;

namespace sn::streaming {
namespace {

using graph::sizesOf;

bool reshapesRows(Operation *op) {
  auto reshape = dyn_cast_or_null<graph::ReshapeOp>(op);
  return reshape && sizesOf(reshape.getInput()).take_back() == sizesOf(reshape).take_back();
}

/// Walks from the last contraction towards the first, and collects what it passes.
class Matcher {
public:
  Matcher(graph::ContractOp mixing, unsigned operand)
      : found{.mixing = mixing, .probabilitiesOperand = operand}, members{mixing} {}

  std::optional<Attention> match() {
    if (!sumsOnlyKeys())
      return std::nullopt;
    Value value = found.mixing->getOperand(found.probabilitiesOperand);
    while (value.getDefiningOp<graph::CastOp>() || reshapesRows(value.getDefiningOp())) {
      if (computeType(graph::dtypeOf(value)) != DType::F32)
        return std::nullopt;
      found.conversions.insert(found.conversions.begin(), value.getDefiningOp());
      value = enter(value.getDefiningOp());
    }
    if (computeType(graph::dtypeOf(value)) != DType::F32 || !matchSoftmax(value))
      return std::nullopt;
    collectScoring();
    auto isSelfContained = [&](Operation *op) {
      return graph::mayShareSection(op, found.mixing) && hasRoomForBlocks(op) &&
             (op == found.mixing || isPrivate(op));
    };
    if (llvm::none_of(found.scoring, llvm::IsaPred<graph::ContractOp>) ||
        !llvm::all_of(members, isSelfContained))
      return std::nullopt;
    return found;
  }

private:
  bool sumsOnlyKeys() {
    graph::ContractOp mixing = found.mixing;
    const ArrayRef<int64_t> labels = labelsOf(mixing, found.probabilitiesOperand);
    auto isKept = [&](int64_t label) {
      return llvm::is_contained(mixing.getResultLabels(), label);
    };
    return mixing.getLhs() != mixing.getRhs() && !labels.empty() && !isKept(labels.back()) &&
           llvm::all_of(labels.drop_back(), isKept);
  }

  static bool hasRoomForBlocks(Operation *op) {
    auto hasRoom = [](Value value) { return rankOf(value) < graph::maxRank; };
    return llvm::all_of(op->getOperands(), hasRoom) && llvm::all_of(op->getResults(), hasRoom);
  }

  bool isPrivate(Operation *op) const {
    return llvm::all_of(op->getUsers(), [&](Operation *user) {
      return members.contains(user) ||
             (op == found.peaks.getDefiningOp() && user->getBlock() == op->getBlock() &&
              found.mixing->isBeforeInBlock(user));
    });
  }

  Value enter(Operation *op) {
    members.insert(op);
    return op->getOperand(0);
  }

  Value skipReshapes(Value value) {
    while (auto reshape = value.getDefiningOp<graph::ReshapeOp>())
      value = enter(reshape);
    return value;
  }

  // Each of these takes and gives null for a mismatch.

  /// The first operand of an FP32 map that computes `formula`.
  Value throughMap(Value value, StringRef formula) {
    auto map = value ? skipReshapes(value).getDefiningOp<graph::MapOp>() : nullptr;
    const bool matches = map && formulaOf(map.getBody()) == formula &&
                         graph::dtypeOf(map.getResult(0)) == DType::F32;
    return matches ? enter(map) : nullptr;
  }

  /// What is repeated along each row.
  Value throughBroadcast(Value value) {
    auto broadcast = value.getDefiningOp<graph::BroadcastOp>();
    const bool matches = broadcast && sizesOf(broadcast.getInput()).back() == 1 &&
                         sizesOf(broadcast.getInput()).drop_back() == sizesOf(value).drop_back();
    return matches ? enter(broadcast) : nullptr;
  }

  /// The tensor whose rows are reduced by `opcode`.
  Value throughReduce(Value value, Opcode opcode) {
    auto reduce = value ? skipReshapes(value).getDefiningOp<graph::ReduceOp>() : nullptr;
    const bool matches = reduce && combinesBy(reduce, opcode) &&
                         reduce.getDims() == ArrayRef(rankOf(reduce.getOperand(0)) - 1);
    return matches ? enter(reduce) : nullptr;
  }

  /// The two forms that `catalog::softmax` builds.
  bool matchSoftmax(Value probabilities) {
    auto product = probabilities.getDefiningOp<graph::MapOp>();
    if (!product || product.getNumOperands() != 2 || formulaOf(product.getBody()) != "mul($0, $1)")
      return false;
    found.softmax = product;
    const Value powers = enter(product);
    auto exponential = powers.getDefiningOp<graph::MapOp>();
    found.scores = throughMap(powers, "exp(sub($0, $1))");
    if (!found.scores || !exponential)
      return false;

    const Value scale = throughBroadcast(product.getOperand(1));
    Value peak = throughBroadcast(exponential.getOperand(1));
    Value total = throughMap(scale, "div(1, $0)");
    if (!total) {
      found.zeroesMaskedRows = true;
      total = throughMap(scale, "div(1, max($0, 0.5))");
      peak = throughMap(peak, fmt::format("max($0, {})", std::numeric_limits<float>::lowest()));
    }
    found.peaks = peak ? skipReshapes(peak) : nullptr;
    return throughReduce(total, Opcode::Add) == powers &&
           throughReduce(peak, Opcode::Max) == found.scores;
  }

  void collectScoring() {
    // An operation is tried once for each reader, and joins after the last of them.
    SmallVector<Value> pending{found.scores};
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val().getDefiningOp();
      const bool isProduct = isa_and_nonnull<graph::ContractOp>(op);
      if (!(isProduct || isPointwise(op) || reshapesRows(op)) || !isPrivate(op) ||
          !graph::mayShareSection(op, found.mixing) || !members.insert(op).second)
        continue;
      found.scoring.push_back(op);
      if (!isProduct)
        llvm::append_range(pending, op->getOperands());
    }
    std::ranges::reverse(found.scoring);
  }

  Attention found;
  llvm::SmallPtrSet<Operation *, 32> members;
};

} // namespace

std::optional<Attention> matchAttention(graph::ContractOp mixing) {
  for (const unsigned operand : {0U, 1U})
    if (std::optional<Attention> attention = Matcher(mixing, operand).match())
      return attention;
  return std::nullopt;
}

} // namespace sn::streaming
