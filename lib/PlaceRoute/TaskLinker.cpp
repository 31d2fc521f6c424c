#include "lib/PlaceRoute/TaskLinker.h"

#include "dialects/Flow/RepeatOp.h"
#include "sn/PlaceRoute/RunOrder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace sn {
namespace {

Attribute namesOf(Value parameter) {
  return parameter.getDefiningOp<graph::ParameterOp>().getNames();
}

/// The runs of an entry point's tasks, with what each must wait for.
class RunList {
public:
  void add(graph::TaskOp task, int64_t cycles, ArrayRef<bool> writes, ArrayRef<bool> isDivided) {
    firstRuns[task] = runs.size();
    for (int64_t time = 0; time < task.getTimes(); ++time) {
      TaskRun run{task.getPipelineStage(), *parseSectionType(task.getType()), cycles};
      if (task.getTimes() > 1)
        run.microbatch = time;
      if (time > 0)
        run.after.push_back(runs.size() - 1);
      for (const Value input : task.getInputs())
        followValue(run, input);
      for (auto [parameter, isWritten, isPart] :
           llvm::zip_equal(task.getParameters(), writes, isDivided))
        for (const Use &use : uses[parameter])
          if (isWritten || use.isWritten)
            follow(run, use.task, isPart && use.isPart);
      runs.push_back(std::move(run));
      tasks.push_back(task);
    }
    for (auto [parameter, isWritten, isPart] :
         llvm::zip_equal(task.getParameters(), writes, isDivided))
      uses[parameter].push_back({task, isWritten, isPart});
  }

  std::vector<TaskRun> runs;
  /// Per run.
  SmallVector<graph::TaskOp> tasks;

private:
  struct Use {
    graph::TaskOp task;
    bool isWritten;
    bool isPart;
  };

  /// A task's runs follow each other, so its last stands for all.
  void follow(TaskRun &run, graph::TaskOp earlier, bool inSameMicrobatch) const {
    const int64_t last = earlier.getTimes() - 1;
    const size_t awaited =
        firstRuns.at(earlier) +
        static_cast<size_t>(inSameMicrobatch ? std::min(run.microbatch.value_or(last), last)
                                             : last);
    if (!llvm::is_contained(run.after, awaited))
      run.after.push_back(awaited);
  }

  void followValue(TaskRun &run, Value value) const {
    bool isJoined = false;
    for (; isa_and_present<graph::MicrobatchOp, graph::JoinOp>(value.getDefiningOp());
         value = value.getDefiningOp()->getOperand(0))
      isJoined |= isa<graph::JoinOp>(value.getDefiningOp());
    if (auto source = value.getDefiningOp<graph::TaskOp>())
      follow(run, source, !isJoined);
  }

  DenseMap<Operation *, size_t> firstRuns;
  DenseMap<Value, SmallVector<Use, 2>> uses;
};

SmallVector<tile::InputOp> parametersOf(tile::GraphOp body, graph::TaskOp task) {
  return llvm::to_vector(llvm::drop_begin(body.getOps<tile::InputOp>(), task.getInputs().size()));
}

} // namespace

class TaskLinker::GraphLinker {
public:
  GraphLinker(TaskLinker &linker, DenseMap<Value, Value> &storage, OpBuilder &builder)
      : linker(linker), storage(storage), builder(builder),
        lastRuns(linker.target.pipelineStages, builder.getInsertionBlock()->empty()
                                                   ? nullptr
                                                   : &builder.getInsertionBlock()->back()) {}

  void link(func::FuncOp entry) {
    RunList list;
    for (graph::TaskOp each : entry.getOps<graph::TaskOp>()) {
      SmallVector<bool> isDivided;
      for (auto [whole, own] : llvm::zip_equal(
               each.getParameters(), parametersOf(linker.tasks.at(each.getCallee()), each)))
        isDivided.push_back(!each.getShares() &&
                            graph::sizeInBytes(whole) != graph::sizeInBytes(own.getTensorType()));
      list.add(each, linker.cycles.at(each.getCallee()), linker.writesOf(each), isDivided);
    }
    for (const Value input : entry.getArguments())
      common.insert(storage.at(input));
    for (const size_t run : orderRuns(list.runs, linker.target.pipelineStages)) {
      task = list.tasks[run];
      stage = task.getPipelineStage();
      microbatch = list.runs[run].microbatch.value_or(0);
      linkRun();
    }
  }

private:
  Value addTemporary(OpBuilder &at, Type type) {
    auto temporary = tile::TemporaryOp::create(at, task.getLoc(), at.getType<tile::StorageType>(),
                                               TypeAttr::get(type), tile::AddressAttr());
    temporary.setPipelineStage(stage);
    return temporary;
  }

  Value partOf(Value whole, Type type) {
    Value &part = parts[{whole, microbatch}];
    if (!part)
      part = tile::PartOp::create(builder, task.getLoc(), whole.getType(), whole, microbatch, 0,
                                  TypeAttr::get(type));
    return part;
  }

  void copy(Value from, Value to) {
    const bool isCommon =
        linker.target.chips > 1 &&
        (common.contains(from) || common.contains(tile::placeOf(from).tensor->getResult(0)));
    tile::CopyOp::create(builder, task.getLoc(), from, to, task.getType(), isCommon);
  }

  /// An input or a resident lies where it is first read. One that is never written has mirrors.
  Value settle(Value place) {
    auto tensor = place.getDefiningOp<tile::Tensor>();
    if (!isa_and_present<tile::InputOp, tile::ResidentOp>(place.getDefiningOp()))
      return place;
    auto resident = dyn_cast<tile::ResidentOp>(*tensor);
    const auto writer = resident ? linker.writers.find(resident.getNames()) : linker.writers.end();
    if (linker.settled.insert(tensor).second)
      tensor.setPipelineStage(writer == linker.writers.end() ? stage : writer->second);
    if (!resident || writer != linker.writers.end() || tensor.getPipelineStage() == stage)
      return place;
    Value &mirror = linker.mirrors[{place, stage}];
    if (!mirror) {
      OpBuilder at(resident->getBlock(), std::next(resident->getIterator()));
      auto added = tile::MirrorOp::create(at, resident.getLoc(), place.getType(),
                                          resident.getTensorTypeAttr(), tile::AddressAttr(), place);
      added.setPipelineStage(stage);
      mirror = added;
    }
    return mirror;
  }

  /// The bytes at `place`, on this run's pipeline stage.
  Value fetch(Value place, Type type) {
    if (tile::placeOf(place).tensor.getPipelineStage() == stage)
      return place;
    Value &local = copies[tile::placeOf(place).tensor][{place, stage}];
    if (!local) {
      // The copy is to arrive during the stage's previous run, so it has its memory from then on.
      auto early = OpBuilder::atBlockBegin(builder.getInsertionBlock());
      if (Operation *before = lastRuns[stage])
        early.setInsertionPointAfter(before);
      local = addTemporary(early, type);
      copy(place, local);
    }
    return local;
  }

  /// Of a value of the entry point, in this run.
  Value placeOf(Value value) {
    if (auto part = value.getDefiningOp<graph::MicrobatchOp>())
      return partOf(placeOf(part.getInput()), value.getType());
    if (const Value own = runResults.lookup({value, microbatch}))
      return own;
    return settle(storage.at(value));
  }

  Value parameterPlace(Value parameter, Type own) {
    const Value whole = placeOf(parameter);
    if (graph::sizeInBytes(own) == graph::sizeInBytes(parameter))
      return whole;
    if (!task.getShares())
      return partOf(whole, own);
    return tile::ShareOp::create(builder, task.getLoc(), whole.getType(), whole,
                                 TypeAttr::get(own));
  }

  /// Where the joins of a result want this microbatch's part.
  SmallVector<Value> joinedPlacesOf(Value result) {
    SmallVector<Value> places;
    for (Operation *user : result.getUsers())
      if (auto join = dyn_cast<graph::JoinOp>(user)) {
        if (microbatch == 0)
          storage[join] = addTemporary(builder, join.getType());
        places.push_back(partOf(storage.at(join), result.getType()));
      }
    return places;
  }

  void linkRun() {
    tile::GraphOp body = linker.tasks.at(task.getCallee());
    IRMapping places;
    for (auto [value, own] : llvm::zip_first(task.getInputs(), body.getOps<tile::InputOp>()))
      places.map(own.getStorage(), fetch(placeOf(value), value.getType()));
    SmallVector<std::pair<Value, Value>> written;
    for (auto [parameter, own, isWritten] :
         llvm::zip_equal(task.getParameters(), parametersOf(body, task), linker.writesOf(task))) {
      const Value home = parameterPlace(parameter, own.getTensorType());
      places.map(own.getStorage(), fetch(home, own.getTensorType()));
      if (isWritten)
        written.emplace_back(places.lookup(own.getStorage()), home);
    }
    const auto outputs = llvm::to_vector(body.getOps<tile::OutputOp>());
    const auto joined = llvm::map_to_vector(task.getResults(),
                                            [&](Value result) { return joinedPlacesOf(result); });
    for (auto [output, wanted] : llvm::zip_equal(outputs, joined))
      if (const Value own = output->getOperand(0);
          !wanted.empty() && own.getDefiningOp<tile::TemporaryOp>() && !places.contains(own))
        places.map(own, wanted.front());

    Block *block = builder.getInsertionBlock();
    lastRuns[stage] = block->empty() ? nullptr : &block->back();
    cloneLaunches(body, places);
    for (const auto &[local, home] : written) {
      tile::Tensor tensor = tile::placeOf(home).tensor;
      cast<tile::ResidentOp>(*tensor).setUpdated(true);
      copies.erase(tensor);
      if (local != home)
        copy(local, home);
    }
    for (auto [result, output, wanted] : llvm::zip_equal(task.getResults(), outputs, joined))
      keepResult(result, places.lookup(output->getOperand(0)), wanted);
  }

  void cloneLaunches(tile::GraphOp body, IRMapping &places) {
    body.walk([&](Operation *op) {
      for (const Value operand : op->getOperands())
        if (operand.getDefiningOp<tile::ResidentOp>())
          places.map(operand, settle(operand));
    });
    for (Operation &op : body.getOps())
      if (!isa<tile::InputOp, tile::OutputOp>(op) &&
          !(isa<tile::TemporaryOp>(op) && places.contains(op.getResult(0))))
        builder.clone(op, places)->walk([&](tile::TemporaryOp temporary) {
          temporary.setPipelineStage(stage);
        });
  }

  void keepResult(OpResult result, Value place, ArrayRef<Value> joined) {
    (task.getTimes() > 1 ? runResults[{result, microbatch}] : storage[result]) = place;
    for (const Value wanted : joined)
      if (wanted != place)
        copy(place, wanted);
    if (llvm::is_contained(task.getCommon(), result.getResultNumber()))
      common.insert(place);
  }

  TaskLinker &linker;
  DenseMap<Value, Value> &storage;
  OpBuilder &builder;
  /// Per pipeline stage, the operation before the launches of its last run.
  SmallVector<Operation *> lastRuns;
  DenseMap<std::pair<Value, int64_t>, Value> runResults;
  DenseMap<std::pair<Value, int64_t>, Value> parts;
  /// Per tensor, the copies of its places on other stages, until it is written again.
  DenseMap<Operation *, DenseMap<std::pair<Value, int64_t>, Value>> copies;
  DenseSet<Value> common;

  graph::TaskOp task;
  int64_t stage = 0;
  int64_t microbatch = 0;
};

TaskLinker::TaskLinker(ModuleOp module, const flow::Target &target) : target(target) {
  SymbolTable symbols(module);
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    int64_t &expected = cycles[function.getSymName()] = 1;
    function.walk([&](flow::CallOp call) {
      auto section = symbols.lookup<flow::SectionOp>(call.getCallee());
      expected +=
          flow::runsOf(call) * static_cast<int64_t>(section.getExpectedCycles().value_or(0));
    });
    SmallVector<bool> &isWritten = writes[function.getSymName()];
    DenseSet<Value> assigned;
    for (graph::AssignOp assign : function.getOps<graph::AssignOp>())
      assigned.insert(assign.getParameter());
    for (graph::ParameterOp parameter : function.getOps<graph::ParameterOp>())
      isWritten.push_back(assigned.contains(parameter));
  }
  graph::entryPointsOf(module).walk([&](graph::TaskOp task) {
    for (auto [parameter, isWritten] : llvm::zip_equal(task.getParameters(), writesOf(task)))
      if (isWritten)
        writers.try_emplace(namesOf(parameter), task.getPipelineStage());
  });
}

LogicalResult TaskLinker::link(func::FuncOp entry, DenseMap<Value, Value> &storage,
                               OpBuilder &builder) {
  for (graph::TaskOp task : entry.getOps<graph::TaskOp>())
    if (task.getPipelineStage() >= target.pipelineStages)
      return task.emitOpError() << "runs on pipeline stage " << task.getPipelineStage()
                                << ", but the target has " << target.pipelineStages;
  GraphLinker(*this, storage, builder).link(entry);
  return success();
}

/// A resident of which replicas read only their shares need not be whole on any.
void TaskLinker::finish() {
  for (const auto &task : tasks)
    task.second->erase();
  for (Operation *tensor : settled)
    if (auto resident = dyn_cast<tile::ResidentOp>(tensor);
        resident && resident.getUpdated() && !resident->use_empty() &&
        llvm::all_of(resident->getUsers(), llvm::IsaPred<tile::ShareOp>))
      resident.setReplicaShares(cast<tile::ShareOp>(*resident->user_begin()).getCount());
}

} // namespace sn
