// Turns each `graph.repeat` of stages into a `flow.repeat`.

#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Flow/RepeatOp.h"
#include "dialects/Graph/Sections.h"
#include "lib/Mapping/MachineReader.h"
#include "lib/Mapping/Nests/NestAnalysis.h"
#include "lib/Mapping/Nests/Refinement.h"
#include "lib/Mapping/Nests/Reshapes.h"
#include "lib/Mapping/Search/Spans.h"
#include "sn/Mapping/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_SPANREPEATSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

/// What some consecutive copies of a trip have given.
struct Copies {
  SmallVector<Value> carried;
  SmallVector<Value> listed;
  SmallVector<Value> stacked;
};

/// `values` has the trip's slices and picks, and gets the copy of each of its operations.
void copyTrip(OpBuilder &builder, graph::RepeatOp repeat, int64_t trip, ValueRange invariants,
              IRMapping &values, Copies &copies) {
  values.map(repeat.getCarried(), copies.carried);
  values.map(repeat.getInnerInvariants(), invariants);
  graph::cloneTrip(builder, repeat, trip, values);
  for (Operation &op : repeat.getTrip().without_terminator())
    for (OpOperand &operand : values.lookup(&op)->getOpOperands())
      operand.set(stripReshapes(operand.get()));
  const auto copyOf = [&](Value value) { return values.lookup(value); };
  copies.carried = llvm::map_to_vector(repeat.getNext(), copyOf);
  llvm::append_range(copies.listed, llvm::map_range(repeat.getListed(), copyOf));
  llvm::append_range(copies.stacked, llvm::map_range(repeat.getStacked(), copyOf));
}

/// Has the copy of a stage, which reads whole sequences in place of their slices, read one
/// position.
void readPosition(graph::RepeatOp repeat, flow::StageOp original, flow::StageOp copy,
                  int64_t position) {
  Kernel kernel = copy.getKernel().getValue();
  for (auto [input, access] : llvm::zip_equal(original.getInputs(), kernel.inputs))
    if (repeat.findSequence(input)) {
      access.shape.insert(access.shape.begin(), repeat.getTrips());
      access.indices.insert(access.indices.begin(), {position, Shape(kernel.loops.size())});
    }
  copy.setKernelAttr(flow::kernelAttrOf(copy.getContext(), kernel));
}

Copies peelTrips(graph::RepeatOp repeat, int64_t count) {
  OpBuilder builder(repeat);
  Copies copies{repeat.getInitial()};
  for (int64_t trip = 0; trip < count; ++trip) {
    IRMapping values;
    values.map(repeat.getSlices(), repeat.getSequences());
    values.map(repeat.getPicked(), repeat.getPicksOf(trip));
    copyTrip(builder, repeat, trip, repeat.getInvariants(), values, copies);
    for (flow::StageOp stage : repeat.getOps<flow::StageOp>())
      readPosition(repeat, stage, cast<flow::StageOp>(values.lookup(stage.getOperation())),
                   graph::positionOfTrip(repeat, trip));
  }
  return copies;
}

/// `first` is what the trips before the rounds have given.
flow::RepeatOp buildRounds(graph::RepeatOp repeat, const RoundPlan &plan, const Copies &first) {
  OpBuilder builder(repeat);
  SmallVector<Type> types(repeat.getLast().getTypes());
  llvm::append_range(types,
                     repeat.getOutputs().drop_front(types.size() + first.listed.size()).getTypes());
  auto rounds = flow::RepeatOp::create(
      builder, repeat.getLoc(), types, first.carried, repeat.getSequences(), repeat.getInvariants(),
      repeat.getPicks().drop_front(plan.firstTrip * repeat.getPicked().size()), first.stacked,
      repeat.getTrips(), repeat.getReversed(), plan.firstTrip, plan.span, plan.isOneSection,
      repeat.getListedCount());
  rounds->setDiscardableAttrs(graph::inheritedAttributes(repeat));

  Block *block = builder.createBlock(&rounds.getBody());
  const auto addArguments = [&](ValueRange like) {
    return llvm::map_to_vector(like, [&](Value each) -> Value {
      return block->addArgument(each.getType(), each.getLoc());
    });
  };
  Copies copies{addArguments(repeat.getCarried())};
  std::vector<IRMapping> trips(static_cast<size_t>(plan.span));
  for (IRMapping &values : trips)
    values.map(repeat.getSlices(), addArguments(repeat.getSlices()));
  const SmallVector<Value> invariants = addArguments(repeat.getInnerInvariants());
  for (int64_t trip = plan.firstTrip; IRMapping &values : trips) {
    values.map(repeat.getPicked(), addArguments(repeat.getPicked()));
    copyTrip(builder, repeat, trip++, invariants, values, copies);
  }
  copies.carried.append(copies.listed);
  copies.carried.append(copies.stacked);
  graph::YieldOp::create(builder, repeat.getLoc(), copies.carried);
  eraseUnreadReshapes(*block);
  return rounds;
}

void replaceWithRounds(graph::RepeatOp repeat, const RoundPlan &plan) {
  const Copies first = peelTrips(repeat, plan.firstTrip);
  SmallVector<Value> results(buildRounds(repeat, plan, first).getOutputs());
  results.insert(results.begin() + std::ssize(first.carried), first.listed.begin(),
                 first.listed.end());
  // Stages read whole tensors in any shape, and must be seen to read those of the first trips.
  for (auto [old, fresh] : llvm::zip_equal(repeat.getOutputs(), results))
    for (OpOperand &use : llvm::make_early_inc_range(old.getUses()))
      use.set(isa<flow::StageOp>(use.getOwner()) ? stripReshapes(fresh) : fresh);
  repeat.erase();
}

/// The nests as the mapper would get them.
Round roundOf(graph::RepeatOp repeat, int64_t span) {
  // A repeat tells its picks from its other arguments only if its rounds are whole.
  const OwningOpRef<flow::RepeatOp> trial =
      buildRounds(repeat, {span, repeat.getTrips() % span}, {repeat.getInitial()});
  NestAnalysis nests(*trial);
  refineLoops(nests->graph);
  return {std::move(nests->graph), nests->rounds.front().recurrence.carries};
}

/// What the last section before `repeat` would have left, if all before it were full.
int64_t countSpareStages(graph::RepeatOp repeat, flow::StageOp first, int64_t mostStages) {
  int64_t count = 0;
  for (Operation *op = repeat->getPrevNode(); op != nullptr && !isa<flow::RepeatOp>(op);
       op = op->getPrevNode()) {
    if (isa<flow::StageOp>(op) && !graph::mayShareSection(op, first))
      break;
    count += isa<flow::StageOp>(op) ? 1 : 0;
  }
  return roundUp(count, mostStages) - count;
}

struct SpanRepeatsPass : impl::SpanRepeatsPassBase<SpanRepeatsPass> {
  using SpanRepeatsPassBase::SpanRepeatsPassBase;

  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.getOps<graph::RepeatOp>().empty() && failed(spanAll(function)))
        return signalPassFailure();
  }

  LogicalResult spanAll(func::FuncOp function) {
    const FailureOr<Machine> machine = readMachine(getOperation());
    if (failed(machine))
      return failure();
    SplitCache cache(*machine);
    for (graph::RepeatOp repeat : llvm::make_early_inc_range(function.getOps<graph::RepeatOp>())) {
      if (failed(NestAnalysis(repeat)))
        return failure();
      if (!llvm::all_of(repeat.getYielded(),
                        [](Value v) { return stripReshapes(v).getDefiningOp<flow::StageOp>(); }))
        return repeat.emitOpError() << "must hold stages; run --convert-graph-to-flow first";
      const RoundPlan plan = planFor(repeat, cache);
      if (explain)
        emitRemark(repeat.getLoc())
            << "the " << repeat.getTrips()
            << (repeat.getLayers() && repeat.getPeriod() == 1 ? " repeated layers"
                                                              : " steps of a loop")
            << " run " << plan.span << " at a time"
            << (plan.firstTrip > 0 ? ", after the first " + std::to_string(plan.firstTrip) : "");
      replaceWithRounds(repeat, plan);
    }
    eraseUnreadReshapes(function.front());
    return success();
  }

  RoundPlan planFor(graph::RepeatOp repeat, SplitCache &cache) {
    const int64_t trips = repeat.getTrips();
    if (const int64_t given = std::min<int64_t>(span, trips); given > 0)
      return {given, trips % given};
    const auto stages = llvm::to_vector(repeat.getOps<flow::StageOp>());
    if (stages.empty() || llvm::any_of(stages, [&](flow::StageOp stage) {
          return !graph::mayShareSection(stage, stages.front());
        }))
      return {};
    const int64_t mostStages = std::max<int64_t>(1, maxStages);
    return planRounds(
        {.trips = trips,
         .longestSpan = std::clamp<int64_t>(mostStages / std::ssize(stages), 1, trips),
         .spareTrips = countSpareStages(repeat, stages.front(), mostStages) / std::ssize(stages),
         .mostStages = static_cast<size_t>(mostStages),
         .roundOf = std::bind_front(roundOf, repeat)},
        cache);
  }
};

} // namespace
} // namespace sn
