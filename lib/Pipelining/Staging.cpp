#include "lib/Pipelining/Staging.h"

#include "dialects/Graph/Sections.h"
#include "lib/Pipelining/Balance.h"
#include "runtime/Base/Real.h"
#include "runtime/Program/Training.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

#include <numeric>

using namespace mlir;

namespace sn::pipelining {
namespace {

bool isForward(Operation *op) { return graph::sectionTypeOf(op) == SectionType::Forward; }

graph::ParameterOp parameterOf(Value value) { return value.getDefiningOp<graph::ParameterOp>(); }

auto readsOf(const Dataflow &dataflow, Operation *op) {
  const Dataflow::Sources &sources = dataflow.sourcesOf(op);
  return llvm::concat<const Value>(sources.values, sources.parameters);
}

/// The forward operations that more than an assignment depends on. The others, such as the update
/// of a cache, may stand far from their layers.
SmallVector<Operation *> findSpine(const Dataflow &dataflow) {
  DenseSet<Operation *> needed;
  for (Value result : func::FuncOp(dataflow.function).front().back().getOperands()) {
    if (auto join = result.getDefiningOp<graph::JoinOp>())
      result = join.getInput();
    needed.insert(result.getDefiningOp());
  }
  SmallVector<Operation *> spine;
  for (Operation *op : llvm::reverse(dataflow.placed())) {
    if (isForward(op) && !needed.contains(op))
      continue;
    for (const Value source : dataflow.sourcesOf(op).values)
      needed.insert(source.getDefiningOp());
    if (isForward(op))
      spine.push_back(op);
  }
  std::ranges::reverse(spine);
  return spine;
}

/// Gives what is not on the spine its stage.
class Follower {
public:
  Follower(const Dataflow &dataflow, Stages &stages, int64_t stageCount)
      : dataflow(dataflow), stages(stages), stageCount(stageCount) {
    for (Operation *op : dataflow.placed())
      if (auto assign = dyn_cast<graph::AssignOp>(op))
        writers[assign.getParameter()] = op;
      else if (const auto stage = stages.find(op); stage != stages.end())
        for (const Value read : readsOf(dataflow, op))
          readers.try_emplace(read, Range{stage->second, 0}).first->second.end = stage->second + 1;
  }

  void run() {
    llvm::StringMap<int64_t> weights;
    for (const auto &[value, range] : readers)
      if (graph::ParameterOp weight = parameterOf(value); weight && range.size() == 1)
        weights[weight.getFirstName()] = range.begin;
    for (Operation *op : dataflow.placed())
      if (auto assign = dyn_cast<graph::AssignOp>(op); assign && !isForward(op)) {
        StringRef name = parameterOf(assign.getParameter()).getFirstName();
        name.consume_front(gradientFolder);
        if (const auto weight = weights.find(name); weight != weights.end())
          pullGradient(op, weight->second);
      }
    for (Operation *op : dataflow.placed())
      if (!stages.contains(op))
        stages[op] = isForward(op) ? latestSourceOf(op) : earliestSourceOf(op);
    moveRecomputation();
  }

private:
  /// The sums that make a weight's gradient run where the weight is.
  void pullGradient(Operation *assign, int64_t stage) {
    for (SmallVector<Operation *> work = {assign}; !work.empty();) {
      Operation *op = work.pop_back_val();
      if (op == nullptr || isForward(op) || !pulled.insert(op).second)
        continue;
      if (isa<graph::ContractOp, graph::ScatterOp>(op)) {
        stages[op] = stage;
        continue;
      }
      // A reduction's operand is the gradient of activations, which goes on to other weights.
      if (isa<graph::ReduceOp>(op) && dataflow.sourcesOf(op).joined.empty() &&
          !graph::stripViews(op->getOperand(0)).getDefiningOp<graph::ExchangeOp>()) {
        stages[op] = stage;
        continue;
      }
      for (const Value read : readsOf(dataflow, op))
        if (!isScalar(read))
          work.push_back(parameterOf(read) ? writers.lookup(read) : read.getDefiningOp());
    }
  }

  /// What the backward pass computes again without weights runs where it is needed. An earlier
  /// stage would have to break off its own work for it.
  void moveRecomputation() {
    SetVector<Operation *> recomputed;
    DenseMap<Operation *, llvm::SmallDenseSet<int64_t, 2>> neededAt;
    for (Operation *op : dataflow.placed()) {
      const auto isOfForwardPass = [&](Value read) {
        Operation *source = read.getDefiningOp();
        return parameterOf(read)
                   ? readers.contains(read)
                   : source == nullptr || isForward(source) || recomputed.contains(source);
      };
      if (graph::sectionTypeOf(op) == SectionType::Backward &&
          llvm::all_of(readsOf(dataflow, op), isOfForwardPass))
        recomputed.insert(op);
    }
    for (Operation *op : llvm::reverse(dataflow.placed())) {
      if (recomputed.contains(op) && !isa<graph::ContractOp>(op) && neededAt[op].size() == 1)
        stages[op] = *neededAt[op].begin();
      for (const Value source : dataflow.sourcesOf(op).values)
        neededAt[source.getDefiningOp()].insert(stages[op]);
    }
  }

  int64_t latestSourceOf(Operation *op) const {
    int64_t stage = 0;
    for (const Value source : dataflow.sourcesOf(op).values)
      stage = std::max(stage, stages.lookup(source.getDefiningOp()));
    return stage;
  }

  /// The last stage that has the value anyway, if any does.
  std::optional<int64_t> holderOf(Value value) const {
    if (const auto range = readers.find(value); range != readers.end())
      return range->second.end - 1;
    const auto stage =
        stages.find(parameterOf(value) ? writers.lookup(value) : value.getDefiningOp());
    return stage == stages.end() ? std::nullopt : std::optional(stage->second);
  }

  /// Gradients flow to earlier stages, so an operation runs at the first that holds an operand.
  int64_t earliestSourceOf(Operation *op) const {
    for (const bool scalars : {false, true}) {
      std::optional<int64_t> earliest;
      for (const Value read : readsOf(dataflow, op))
        if (const std::optional<int64_t> stage = holderOf(read); stage && isScalar(read) == scalars)
          earliest = std::min(*stage, earliest.value_or(*stage));
      if (earliest)
        return *earliest;
    }
    return graph::sectionTypeOf(op) == SectionType::Backward ? stageCount - 1 : 0;
  }

  const Dataflow &dataflow;
  Stages &stages;
  int64_t stageCount;
  /// The stages from the first to the last whose spine reads the value.
  llvm::MapVector<Value, Range> readers;
  DenseMap<Value, Operation *> writers;
  DenseSet<Operation *> pulled;
};

} // namespace

std::vector<size_t> Stager::cut(const Dataflow &dataflow, ArrayRef<Operation *> spine) const {
  std::vector<ChainItem> chain(spine.size() + 1);
  // Each value crosses the cuts between its first mention and its last.
  DenseMap<Value, size_t> lastMentions;
  // The positions at which each stage may begin, if it is to keep its weights.
  std::vector<Range> allowed(stageCount, {1, std::ssize(spine)});
  for (auto [position, op] : llvm::enumerate(spine)) {
    chain[position].cycles = roofline.workOf(op).cycles();
    for (const Value read : readsOf(dataflow, op)) {
      const size_t last =
          std::exchange(lastMentions.try_emplace(read, position).first->second, position);
      const double cycles = real(graph::sizeInBytes(read)) * roofline.cutCyclesPerByte();
      chain[last + 1].cutCycles += cycles;
      chain[position + 1].cutCycles -= cycles;
      const auto home = parameterOf(read) ? homes.find(parameterOf(read).getNames()) : homes.end();
      for (int64_t stage = 1; home != homes.end() && stage < stageCount; ++stage)
        if (const auto next = static_cast<int64_t>(position) + 1; stage > home->second)
          allowed[stage].begin = next;
        else
          allowed[stage].end = std::min(allowed[stage].end, next);
    }
    for (const Value result : op->getResults())
      lastMentions[result] = position;
  }
  chain.pop_back();
  for (size_t position = 1; position < chain.size(); ++position)
    chain[position].cutCycles += chain[position - 1].cutCycles;
  // A cut within a group costs as much as all the work, and so is the last resort.
  const double all = std::accumulate(chain.begin(), chain.end(), 0.0,
                                     [](double sum, ChainItem item) { return sum + item.cycles; });
  for (size_t position = 1; position < chain.size(); ++position)
    if (spine[position]->hasAttr(graph::groupAttrName) &&
        graph::mayShareSection(spine[position - 1], spine[position]))
      chain[position].cutCycles += all;

  std::vector<size_t> firsts;
  for (const Range range : llvm::drop_begin(allowed)) {
    const int64_t begin = std::max<int64_t>(range.begin, firsts.empty() ? 1 : firsts.back() + 1);
    if (homes.empty() || begin >= range.end)
      return balance(chain, stageCount);
    firsts.push_back(std::ranges::min_element(chain.begin() + begin, chain.begin() + range.end, {},
                                              &ChainItem::cutCycles) -
                     chain.begin());
  }
  return firsts;
}

FailureOr<Stages> Stager::assign(const Dataflow &dataflow) {
  const SmallVector<Operation *> spine = findSpine(dataflow);
  if (std::ssize(spine) < stageCount && stageCount > 1)
    return emitError(dataflow.function->getLoc())
           << "the forward pass has " << spine.size() << " operations, too few for " << stageCount
           << " pipeline stages; lower --pipeline-parallel";
  const std::vector<size_t> firsts = cut(dataflow, spine);
  Stages stages;
  for (auto [position, op] : llvm::enumerate(spine))
    stages[op] = llvm::upper_bound(firsts, position) - firsts.begin();
  for (auto [stage, first] : llvm::enumerate(firsts))
    if (explain)
      emitRemark(spine[first]->getLoc()) << "pipeline stage " << stage + 1 << " begins here";
  Follower(dataflow, stages, stageCount).run();
  noteHomes(dataflow, stages);
  return stages;
}

void Stager::noteHomes(const Dataflow &dataflow, const Stages &stages) {
  DenseMap<Attribute, std::optional<int64_t>> readers;
  for (Operation *op : dataflow.placed())
    for (const Value read : dataflow.sourcesOf(op).parameters) {
      std::optional<int64_t> &only =
          readers.try_emplace(parameterOf(read).getNames(), stages.at(op)).first->second;
      if (only != stages.at(op) || parameterOf(read).getRole() == graph::Role::Constant ||
          isScalar(read))
        only.reset();
    }
  for (const auto &[names, only] : readers)
    if (only)
      homes.try_emplace(names, *only);
}

} // namespace sn::pipelining
