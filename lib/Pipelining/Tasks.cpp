#include "lib/Pipelining/Tasks.h"

#include "dialects/Graph/Sections.h"

#include <map>

using namespace mlir;

namespace sn::pipelining {
namespace {

using TaskSet = llvm::SmallSetVector<size_t, 4>;

/// Unlike a gradient's, an assignment of state takes effect at the end of the step.
bool assignsState(Operation *op) {
  auto assign = dyn_cast<graph::AssignOp>(op);
  return assign && assignedRoleOf(assign) != graph::Role::Gradient;
}

class TaskFormer {
public:
  TaskFormer(const Dataflow &dataflow, const Stages &stages, const DenseSet<Operation *> &shareable)
      : dataflow(dataflow), stages(stages), shareable(shareable),
        hasStages(llvm::any_of(stages, [](const auto &entry) { return entry.second > 0; })) {}

  std::vector<Task> run() && {
    for (Operation *op : dataflow.placed())
      if (!assignsState(op))
        place(op);
    for (Operation *op : dataflow.placed())
      if (assignsState(op))
        placeAssignment(cast<graph::AssignOp>(op));
    std::vector<Task> ordered;
    std::vector<bool> isOrdered(tasks.size());
    for (size_t task = 0; task < tasks.size(); ++task)
      order(task, isOrdered, ordered);
    return ordered;
  }

private:
  struct Needs {
    TaskKind kind;
    TaskSet earlier;
  };

  Needs needsOf(Operation *op) const {
    const SectionType type = graph::sectionTypeOf(op);
    Needs needs{
        {stages.at(op), type, dataflow.repeats(op), shareable.contains(op),
         hasStages && type == SectionType::Optimizer && llvm::all_of(op->getOperands(), isScalar)}};
    const auto follow = [&](Operation *source, bool waitsForAll) {
      if (const auto task = taskOf.find(source); task != taskOf.end()) {
        needs.earlier.insert(task->second);
        needs.kind.round =
            std::max(needs.kind.round, tasks[task->second].kind.round + (waitsForAll ? 1 : 0));
      }
    };
    const Dataflow::Sources &sources = dataflow.sourcesOf(op);
    for (const Value value : sources.values)
      follow(value.getDefiningOp(), sources.joined.contains(value));
    for (const Value parameter : sources.parameters)
      follow(gradientWriters.lookup(parameter), dataflow.isSum(parameter));
    return needs;
  }

  bool follows(size_t later, size_t earlier) const {
    llvm::SetVector<size_t> reached;
    reached.insert(later);
    for (size_t next = 0; next < reached.size() && !reached.contains(earlier); ++next)
      reached.insert_range(predecessors[reached[next]]);
    return reached.contains(earlier);
  }

  bool mayJoin(size_t task, const TaskSet &earlier) const {
    return llvm::none_of(earlier, [&](size_t each) {
      return each != task && !predecessors[task].contains(each) && follows(each, task);
    });
  }

  void add(Operation *op, size_t task, const TaskSet &earlier) {
    tasks[task].operations.push_back(op);
    taskOf[op] = task;
    predecessors[task].insert_range(earlier);
    predecessors[task].remove(task);
    for (const Value parameter : dataflow.sourcesOf(op).parameters)
      readers[parameter].insert(task);
  }

  void addToLatest(Operation *op, const Needs &needs) {
    auto [latest, isNew] = latestOfKind.try_emplace(needs.kind);
    if (isNew || !mayJoin(latest->second, needs.earlier)) {
      latest->second = tasks.size();
      tasks.push_back({needs.kind});
      predecessors.emplace_back();
    }
    add(op, latest->second, needs.earlier);
  }

  void place(Operation *op) {
    addToLatest(op, needsOf(op));
    if (auto assign = dyn_cast<graph::AssignOp>(op))
      gradientWriters[assign.getParameter()] = op;
  }

  /// Beside its value, unless that task's other results would then wait for its readers.
  void placeAssignment(graph::AssignOp assign) {
    Needs needs = needsOf(assign);
    const auto producer =
        taskOf.find(graph::stripViews(dataflow.writtenBy(assign)).getDefiningOp());
    const TaskSet waited = readers.lookup(assign.getParameter());
    needs.earlier.insert_range(waited);
    if (producer != taskOf.end()) {
      const size_t task = producer->second;
      if (tasks[task].kind.type == SectionType::Optimizer
              ? mayJoin(task, waited)
              : llvm::all_of(waited, [&](size_t reader) { return follows(task, reader); }))
        return add(assign, task, needs.earlier);
    }
    for (const size_t task : needs.earlier)
      needs.kind.type = std::max(needs.kind.type, tasks[task].kind.type);
    needs.kind.round = INT64_MAX;
    graph::setSectionType(assign, needs.kind.type);
    addToLatest(assign, needs);
  }

  void order(size_t last, std::vector<bool> &isOrdered, std::vector<Task> &ordered) {
    for (SmallVector<size_t> path = {last}; !path.empty();) {
      const size_t task = path.back();
      const auto *waited =
          llvm::find_if(predecessors[task], [&](size_t each) { return !isOrdered[each]; });
      if (waited != predecessors[task].end()) {
        path.push_back(*waited);
        continue;
      }
      if (!isOrdered[task])
        ordered.push_back(std::move(tasks[task]));
      isOrdered[task] = true;
      path.pop_back();
    }
  }

  const Dataflow &dataflow;
  const Stages &stages;
  const DenseSet<Operation *> &shareable;
  bool hasStages;
  std::vector<Task> tasks;
  std::vector<TaskSet> predecessors;
  std::map<TaskKind, size_t> latestOfKind;
  DenseMap<Operation *, size_t> taskOf;
  DenseMap<Value, Operation *> gradientWriters;
  DenseMap<Value, TaskSet> readers;
};

} // namespace

std::vector<Task> formTasks(const Dataflow &dataflow, const Stages &stages,
                            const DenseSet<Operation *> &shareable) {
  return TaskFormer(dataflow, stages, shareable).run();
}

} // namespace sn::pipelining
