#include "dialects/Flow/Target.h"
#include "dialects/Graph/RaggedOp.h"
#include "lib/Partition/LateSums.h"
#include "lib/Partition/Pieces.h"
#include "lib/Partition/Pins.h"
#include "lib/Partition/Rewrite.h"
#include "lib/Partition/Solver/Strategies.h"
#include "lib/Partition/Solver/Ties.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Text.h"
#include "sn/Partition/Passes.h"
#include "sn/Streaming/MaskedWork.h"

using namespace mlir;
using namespace sn::partition;

namespace sn {

#define GEN_PASS_DEF_PARTITION
#include "sn/Partition/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral idleChipsAttrName = "partition.idle_chips";
/// The three members of each `Prospect`, one after another.
constexpr llvm::StringLiteral prospectsAttrName = "partition.prospects";

LogicalResult checkInlined(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), graph::isGraphTensor))
    return function.emitOpError("must be one block that takes static tensors");
  for (Operation &op : function.front())
    if (!isa<graph::Primitive, graph::ParameterOp, graph::AssignOp, func::ReturnOp>(op))
      return op.emitOpError(
          "is not a primitive; run --graph-inline-composites and --graph-unroll-repeats first");
  return success();
}

bool isPartitioned(ModuleOp module) {
  const WalkResult result = module.walk([](Operation *op) {
    return isa<graph::ExchangeOp>(op) || op->hasAttr(graph::shardAttrName) ? WalkResult::interrupt()
                                                                           : WalkResult::advance();
  });
  return result.wasInterrupted();
}

LogicalResult checkExchanges(ModuleOp module, int64_t chips) {
  const WalkResult result = module.walk([&](graph::ExchangeOp exchange) -> WalkResult {
    if (const int64_t count = graph::sizesOf(exchange).front(); count != chips)
      return emitError(exchange.getLoc()) << "the model is already divided among " << count
                                          << " chips, not " << chips << "; start from the model";
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

/// An operation that takes some of the samples, as a microbatch does, has a batch of its own.
void addReadersOf(const Plan &plan, Value batch, std::vector<Batch> &readers) {
  for (OpOperand &use : batch.getUses()) {
    readers.push_back(plan.endOf(use));
    const Node &node = plan.nodeOf(use.getOwner());
    if (node.ports.size() != 2 || node.firstResult != 1 || node.ports[0].dims[0])
      continue;
    const Value taken = use.getOwner()->getResult(0);
    if (const graph::Sizes part = graph::sizesOf(taken);
        !part.empty() && part[0] > 1 && part.drop_front() == graph::sizesOf(batch).drop_front())
      addReadersOf(plan, taken, readers);
  }
}

std::vector<Batch> findBatches(ModuleOp module, const Plan &plan) {
  std::vector<Batch> readers;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (const int64_t size = graph::batchSizeOf(function.getArguments());
         Value input : function.getArguments())
      if (size > 1 && !graph::sizesOf(input).empty() && graph::sizesOf(input).front() == size)
        addReadersOf(plan, input, readers);
  return readers;
}

/// One attention of each kind is looked at.
void markMaskedScores(const Plan &plan, Tied &tied, const Arch &arch) {
  std::vector<bool> isSeen(tied.problem.nodes.size());
  for (auto [op, number] : llvm::zip_equal(plan.ops, tied.nodes)) {
    auto product = dyn_cast<graph::ContractOp>(op);
    if (!product || isSeen[number] || !weightOperandsOf(op).empty())
      continue;
    isSeen[number] = true;
    for (const streaming::MaskedWork &work : streaming::findMaskedWork(product, arch)) {
      const size_t member = tied.nodes[plan.numberOf(work.op)];
      isSeen[member] = true;
      tied.problem.nodes[member].visibleShare = work.visibleShare;
      tied.problem.nodes[member].maskedFactors = only(work.queryFactor) | only(work.keyFactor);
    }
  }
}

/// Of one chip's arithmetic for the whole model.
double shareOfArithmetic(const Problem &problem, const Cluster &cluster, const Choice &choice) {
  const auto arithmeticOf = [&](const Choice &divisions) {
    double cycles = 0;
    for (const Cost &total : cluster.totalsOf(problem, divisions))
      cycles += total.products + total.pointwise;
    return cycles;
  };
  const double whole = arithmeticOf(Choice(choice.size()));
  return whole > 0 ? arithmeticOf(choice) / whole : 1;
}

struct Partition : impl::PartitionBase<Partition> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const FailureOr<flow::Target> read = flow::readTarget(module);
    if (failed(read) || failed(checkExchanges(module, read->chips)))
      return signalPassFailure();
    target = *read;
    if (target.chips == 1 || isPartitioned(module) || module.getOps<func::FuncOp>().empty())
      return;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      if (failed(checkInlined(function)))
        return signalPassFailure();
    try {
      partition(module);
    } catch (const Error &error) {
      emitError(module.getLoc(), error.what());
      signalPassFailure();
    }
  }

  Cluster clusterOf(int64_t chips) const {
    return {target.fabric(), chips, target.pipelineStages, narrowsSums};
  }

  void partition(ModuleOp module) {
    Plan plan(module);
    const std::vector<PieceGroup> pieceGroups = findPieceGroups(plan);
    const std::vector<LateSum> lateSums = findLateSums(plan);
    applyHints(plan);
    if (mode != TensorParallel::Batch)
      applyExtents(plan, extents);
    applyPins(plan, pins);
    markWeights(plan);
    applyParts(plan);
    mayIdle = pins.empty() && llvm::none_of(plan.ops, llvm::IsaPred<graph::RaggedOp>);
    if (mode == TensorParallel::Batch)
      chooseByBatch(plan);
    else
      chooseByCost(plan);
    if (target.chips == 1)
      return;
    if (std::ranges::all_of(plan.choice, &Division::empty))
      emitWarning(module.getLoc())
          << "the model has no " << (mode == TensorParallel::Batch ? "batch" : "weight")
          << " that can be divided, so every chip does all the work";
    applyPieces(pieceGroups, plan);
    applyLateSums(lateSums, plan);
    const Cluster cluster = clusterOf(target.chips);
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      rewrite(function, plan, cluster, explain);
  }

  void chooseByBatch(Plan &plan) {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (graph::batchSizeOf(function.getArguments()) == 1)
        fail("--tensor-parallel batch needs an input whose first dimension is 2 or more; export "
             "the model with a larger batch, or use --tensor-parallel auto");
    plan.choice =
        divideBatch(plan.problem, clusterOf(target.chips), findBatches(getOperation(), plan));
  }

  void chooseByCost(Plan &plan) {
    Tied tied(plan.problem);
    markMaskedScores(plan, tied, target.arch);
    std::vector<Batch> batches = findBatches(getOperation(), plan);
    for (Batch &batch : batches)
      batch.node = tied.nodes[batch.node];
    const Choice choice = mode == TensorParallel::Weight
                              ? divideWeights(tied.problem, clusterOf(target.chips))
                              : pickCandidate(tied.problem, batches);
    for (auto [division, number] : llvm::zip_equal(plan.choice, tied.nodes))
      division = choice[number];
  }

  Choice pickCandidate(const Problem &problem, std::span<const Batch> batches) {
    ModuleOp module = getOperation();
    const std::vector<Candidate> candidates = findCandidates(
        problem, batches, target.chips, mayIdle, [&](int64_t chips) { return clusterOf(chips); });
    const double hertz = target.arch.cyclesPerSecond();
    SmallVector<double> prospects;
    for (const auto &[chips, choice, duration] : candidates)
      prospects.append({real(chips), duration.expected / hertz, duration.least / hertz});
    if (rank >= 0)
      module->setAttr(prospectsAttrName, DenseF64ArrayAttr::get(module.getContext(), prospects));
    const Candidate &picked = candidates[std::clamp<int64_t>(rank, 0, std::ssize(candidates) - 1)];
    if (picked.chips < target.chips)
      leaveIdle(target.chips - picked.chips);
    if (picked.chips > 1 && (explain || rank >= 0))
      emitRemark(module.getLoc()) << fmt::format(
          "{} chips are expected to take {}; each does {:.3g}% of the arithmetic, where an even "
          "part is {:.3g}%",
          picked.chips, formatSeconds(picked.duration.expected / hertz),
          100 * shareOfArithmetic(problem, clusterOf(picked.chips), picked.choice),
          100 / real(picked.chips));
    return picked.choice;
  }

  /// An exchange spans all chips of the target, so idle ones must leave it.
  void leaveIdle(int64_t chipsPerStage) {
    ModuleOp module = getOperation();
    const int64_t all = target.chips * target.pipelineStages;
    const int64_t idle = chipsPerStage * target.pipelineStages;
    emitWarning(module.getLoc()) << idle << " of the " << all << " chips "
                                 << (idle == 1 ? "stays" : "stay")
                                 << " idle, because the model is no faster on more than "
                                 << all - idle
                                 << "; --tensor-parallel weight or batch uses them all";
    target.chips -= chipsPerStage;
    flow::setTarget(module, target);
    module->setAttr(idleChipsAttrName, Builder(module).getI64IntegerAttr(idle));
  }

  flow::Target target;
  bool mayIdle = true;
};

} // namespace

std::vector<Prospect> takeProspects(ModuleOp module) {
  std::vector<Prospect> prospects;
  if (const auto list =
          dyn_cast_if_present<DenseF64ArrayAttr>(module->removeAttr(prospectsAttrName)))
    for (int64_t index = 0; index + 2 < list.size(); index += 3)
      prospects.push_back({std::llround(list[index]), list[index + 1], list[index + 2]});
  return prospects;
}

int64_t idleChipsOf(ModuleOp module) {
  const auto idle = module->getAttrOfType<IntegerAttr>(idleChipsAttrName);
  return idle ? idle.getValue().getSExtValue() : 0;
}

} // namespace sn
