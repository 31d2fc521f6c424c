#include "lib/Driver/Layers.h"

#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/Results.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace sn {
namespace {

constexpr int64_t maxCopiedTensors = int64_t{1} << 20;

std::optional<int64_t> layerOf(Operation *op, StringRef list) {
  const auto location = dyn_cast<FusedLocWith<graph::OperatorAttr>>(op->getLoc());
  return location ? graph::layerIn(list, location.getMetadata().getModulePath()) : std::nullopt;
}

/// The traced layers from `first` on are the *prototype* of a trip. A value's *twins* are what it
/// is in each trip, beginning with itself or with what replaces it.
class LayerRepeater {
public:
  LayerRepeater(func::FuncOp function, const LayerPattern &pattern)
      : function(function), pattern(pattern),
        trips((pattern.count - pattern.first) / pattern.period) {}

  void run() {
    for (const std::string &list : pattern.lists)
      repeatList(list);
    copyAssignments();
    copyChecks();
  }

private:
  /// The operations that follow the layer before the prototype, up to its last.
  struct Prototype {
    Operation *firstOfList = nullptr;
    SetVector<Operation *> ops;
  };

  Prototype findPrototype(StringRef list) {
    Prototype prototype;
    SmallVector<Operation *> since;
    for (Operation &op : function.front()) {
      since.push_back(&op);
      const std::optional<int64_t> layer = layerOf(&op, list);
      if (!layer)
        continue;
      prototype.firstOfList = prototype.firstOfList != nullptr ? prototype.firstOfList : &op;
      if (*layer >= pattern.first + pattern.period ||
          (*layer < pattern.first && !prototype.ops.empty()) ||
          (*layer >= pattern.first && prototype.firstOfList == &op))
        fail("the layers of {} do not run in order, up to layer {}", quote(list),
             pattern.first + pattern.period - 1);
      if (*layer >= pattern.first)
        prototype.ops.insert_range(since);
      since.clear();
    }
    return prototype;
  }

  /// The values that enter and leave a prototype.
  struct Boundary {
    /// From the layer before, and to the layer after.
    SetVector<Value> initial;
    SetVector<Value> next;
    /// Read by every trip.
    SetVector<Value> invariants;
    /// Each trip reads its own twin of these.
    SetVector<Value> picked;
    /// Each trip gives its own twin of these.
    SetVector<Value> listed;
  };

  Boundary boundaryOf(const Prototype &prototype) {
    Boundary boundary;
    for (Operation *op : prototype.ops) {
      for (Value operand : op->getOperands()) {
        Operation *source = operand.getDefiningOp();
        if (twins.contains(operand)) {
          boundary.picked.insert(operand);
        } else if (!prototype.ops.contains(source)) {
          const bool isFromLayer = isa_and_present<graph::CompositeOp>(source) &&
                                   !source->isBeforeInBlock(prototype.firstOfList);
          (isFromLayer ? boundary.initial : boundary.invariants).insert(operand);
        }
      }
      for (OpOperand &use : op->getUses())
        if (!prototype.ops.contains(use.getOwner()))
          (readsEachLayer(use) ? boundary.listed : boundary.next).insert(use.get());
    }
    return boundary;
  }

  void repeatList(StringRef list) {
    Prototype prototype = findPrototype(list);
    if (prototype.ops.empty())
      return;
    OpBuilder builder(prototype.ops.back()->getNextNode());
    copyWeights(prototype.ops.getArrayRef(), builder);
    prototype.ops.remove_if(llvm::IsaPred<graph::ParameterOp>);
    auto [initial, next, invariants, picked, listed] = boundaryOf(prototype);
    if (initial.size() > 1 || TypeRange(initial.getArrayRef()) != TypeRange(next.getArrayRef()))
      fail("each layer of {} must hand one tensor on, to the next layer alone", quote(list));

    SmallVector<Value> picks;
    SmallVector<Type> types(TypeRange(next.getArrayRef()));
    countCopies(listed.size());
    for (int64_t trip = 0; trip < trips; ++trip) {
      for (Value each : picked)
        picks.push_back(twins[each][trip]);
      llvm::append_range(types, TypeRange(listed.getArrayRef()));
    }
    auto repeat = graph::RepeatOp::create(builder, prototype.ops.back()->getLoc(), types,
                                          initial.getArrayRef(), ValueRange(),
                                          invariants.getArrayRef(), trips, /*reversed=*/false);
    repeat.getPicksMutable().assign(picks);
    repeat.setListedCount(std::ssize(listed));
    repeat.setLayers(list);
    repeat.setPeriod(pattern.period);

    Block *body = builder.createBlock(&repeat.getBody());
    for (Operation *op : prototype.ops)
      op->moveBefore(body, body->end());
    const auto isInside = [&](OpOperand &use) { return use.getOwner()->getBlock() == body; };
    for (Value outer : llvm::concat<const Value>(initial, invariants, picked))
      outer.replaceUsesWithIf(body->addArgument(outer.getType(), repeat.getLoc()), isInside);
    graph::YieldOp::create(builder, repeat.getLoc(),
                           llvm::to_vector_of<Value>(llvm::concat<const Value>(next, listed)));
    for (auto [number, inner] : llvm::enumerate(repeat.getListed())) {
      SmallVector<Value> &all = twins[repeat.getListsOf(0)[number]];
      for (int64_t trip = 0; trip < trips; ++trip)
        all.push_back(repeat.getListsOf(trip)[number]);
      inner.replaceUsesWithIf(
          all.front(), [&](OpOperand &use) { return !isInside(use) && readsEachLayer(use); });
    }
    for (auto [inner, last] : llvm::zip_equal(repeat.getNext(), repeat.getLast()))
      inner.replaceUsesWithIf(last, [&](OpOperand &use) { return !isInside(use); });
  }

  /// Whether the reader is repeated too.
  bool readsEachLayer(OpOperand &use) {
    Operation *reader = use.getOwner();
    if (isa<func::ReturnOp>(reader))
      return function.getResultAttr(use.getOperandNumber(), graph::checkAttrName) != nullptr;
    return isa<graph::AssignOp>(reader) ||
           llvm::any_of(pattern.lists, [&](StringRef list) { return layerOf(reader, list); });
  }

  void countCopies(size_t perTrip) {
    copied += static_cast<int64_t>(perTrip) * trips;
    if (copied > maxCopiedTensors)
      fail("its layers have more than {} tensors in all", maxCopiedTensors);
  }

  /// In the order in which a trace of every layer would declare them.
  void copyWeights(ArrayRef<Operation *> ops, OpBuilder &builder) {
    SmallVector<std::pair<graph::ParameterOp, StringRef>> weights;
    for (Operation *op : ops)
      for (Value operand : op->getOperands())
        if (auto weight = operand.getDefiningOp<graph::ParameterOp>();
            weight && weight.getRole() != graph::Role::Constant)
          for (StringRef list : pattern.lists)
            if (graph::layerIn(list, weight.getFirstName()) >= pattern.first &&
                twins.try_emplace(weight, SmallVector<Value>{weight}).second)
              weights.emplace_back(weight, list);
    countCopies(weights.size());
    for (int64_t trip = 1; trip < trips; ++trip)
      for (auto [weight, list] : weights) {
        auto copy = cast<graph::ParameterOp>(builder.clone(*weight));
        copy.setNamesAttr(builder.getStrArrayAttr(
            {graph::shiftLayer(list, weight.getFirstName(), trip * pattern.period)}));
        twins[weight].push_back(copy);
      }
  }

  Value twinOf(Value value, int64_t trip) {
    const auto found = twins.find(value);
    return found == twins.end() ? value : found->second[trip];
  }

  void copyAssignments() {
    SmallVector<graph::AssignOp> assigns;
    for (graph::AssignOp assign : function.getOps<graph::AssignOp>()) {
      if (twins.contains(assign.getParameter()))
        assigns.push_back(assign);
      else if (twins.contains(assign.getValue()))
        fail("its layers write to a buffer that is not their own");
    }
    if (assigns.empty())
      return;
    OpBuilder builder(assigns.back()->getNextNode());
    for (int64_t trip = 1; trip < trips; ++trip)
      for (graph::AssignOp assign : assigns)
        builder.clone(*assign)->setOperands(
            {twinOf(assign.getParameter(), trip), twinOf(assign.getValue(), trip)});
  }

  void copyChecks() {
    Operation *end = function.front().getTerminator();
    SmallVector<Value> results(end->getOperands());
    SmallVector<DictionaryAttr> attributes;
    function.getAllResultAttrs(attributes);
    for (int64_t trip = 1; trip < trips; ++trip)
      for (OpOperand &use : end->getOpOperands())
        if (twins.contains(use.get()) && readsEachLayer(use)) {
          results.push_back(twinOf(use.get(), trip));
          attributes.push_back(attributes[use.getOperandNumber()]);
        }
    end->setOperands(results);
    function.setType(FunctionType::get(function.getContext(), function.getArgumentTypes(),
                                       end->getOperandTypes()));
    function.setAllResultAttrs(attributes);
  }

  func::FuncOp function;
  const LayerPattern &pattern;
  int64_t trips;
  int64_t copied = 0;
  DenseMap<Value, SmallVector<Value>> twins;
};

} // namespace

void repeatLayers(func::FuncOp function, const LayerPattern &pattern) {
  LayerRepeater(function, pattern).run();
}

} // namespace sn
