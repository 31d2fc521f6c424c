#include "lib/Mapping/Nests/NestAnalysis.h"

#include "dialects/Flow/RepeatOp.h"
#include "dialects/Graph/Origin.h"
#include "dialects/Graph/Sections.h"
#include "lib/Mapping/Decisions/Hints.h"
#include "lib/Mapping/Nests/Reshapes.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;

namespace sn {
namespace {

/// Numbers nests so that equal numbers mean one configuration, written by the same Python lines.
/// Reports can then attribute a shared section's time to those lines.
class Identities {
public:
  int64_t of(flow::StageOp stage, const Kernel &kernel) {
    // Layers share equal views, so the order and number of a line's operators say nothing.
    std::set<std::string> lines{std::string(nameOf(graph::sectionTypeOf(stage)))};
    for (const graph::OperatorOrigin &origin : graph::collectOperators(stage.getLoc()))
      lines.insert(origin.type + '\n' + origin.file + '\n' + std::to_string(origin.line));
    const Key key{stage.getKernel(), stage->getDiscardableAttr(graph::hintsAttrName),
                  stage->getDiscardableAttr(graph::ruleAttrName),
                  StringAttr::get(stage.getContext(), llvm::join(lines, "\n"))};
    SmallVector<Variant, 1> &variants = known[key];
    for (const Variant &variant : variants)
      if (variant.body == kernel.body && variant.combiner == kernel.combiner)
        return variant.identity;
    variants.push_back({kernel.body, kernel.combiner, count});
    return count++;
  }

private:
  using Key = std::tuple<Attribute, Attribute, Attribute, Attribute>;
  struct Variant {
    ScalarProgram body;
    ScalarProgram combiner;
    int64_t identity;
  };

  DenseMap<Key, SmallVector<Variant, 1>> known;
  int64_t count = 0;
};

bool isResident(Value value) {
  return isa_and_nonnull<graph::ParameterOp, graph::ConstantOp>(
      flow::outerValuesOf(value).front().getDefiningOp());
}

Recurrence recurrenceOf(flow::RepeatOp repeat, ArrayRef<flow::StageOp> stages) {
  Recurrence recurrence{repeat.getRounds()};
  const auto positionOf = [&](Operation *op) {
    return static_cast<size_t>(llvm::find(stages, dyn_cast_if_present<flow::StageOp>(op)) -
                               stages.begin());
  };
  for (unsigned number = 0; number < repeat.getInitial().size(); ++number) {
    const Value next = stripReshapes(repeat.getRound().back().getOperand(number));
    const size_t writer = positionOf(next.getDefiningOp());
    for (OpOperand &use : repeat.getRound().getArgument(number).getUses())
      if (auto reader = dyn_cast<flow::StageOp>(use.getOwner());
          reader && writer < stages.size() && use.getOperandNumber() < reader.getInputs().size())
        recurrence.carries.push_back({writer, cast<OpResult>(next).getResultNumber(),
                                      positionOf(reader), use.getOperandNumber()});
  }
  return recurrence;
}

/// No section reaches into or out of a repeat. A round that is to be one section is a group.
void findRounds(FunctionNests &nests) {
  for (NestRange range; range.end < nests.stages.size(); range.begin = range.end) {
    Block *block = nests.stages[range.begin]->getBlock();
    while (range.end < nests.stages.size() && nests.stages[range.end]->getBlock() == block)
      ++range.end;
    if (range.begin > 0)
      nests.graph.nests[range.begin].hints.beginsSection = true;
    auto repeat = dyn_cast<flow::RepeatOp>(block->getParentOp());
    if (!repeat)
      continue;
    nests.rounds.push_back(
        {range, recurrenceOf(repeat, ArrayRef(nests.stages).slice(range.begin, range.size()))});
    for (Nest &nest : std::span(nests.graph.nests).subspan(range.begin, range.size()))
      if (repeat.getOneSection() && !nest.group)
        nest.group = -std::ssize(nests.rounds);
  }
}

FailureOr<FunctionNests> readNests(Operation *function) {
  FunctionNests result;
  DenseMap<Value, size_t> numbers;
  auto numbersOf = [&](ValueRange values) {
    std::vector<size_t> list;
    for (Value value : values) {
      const auto [entry, isNew] = numbers.try_emplace(value, result.values.size());
      if (isNew) {
        result.values.push_back(value);
        result.graph.tensors.push_back(
            {.bytes = graph::sizeInBytes(value),
             .escapes = value.getDefiningOp<flow::StageOp>() &&
                        !llvm::all_of(value.getUsers(), llvm::IsaPred<flow::StageOp>),
             .isResident = isResident(value)});
      }
      list.push_back(entry->second);
    }
    return list;
  };
  Identities identities;
  for (flow::StageOp stage : stagesOf(function)) {
    Nest nest{stage.readKernel()};
    if (stage.isTiled() || nest.kernel.firings() != 1)
      return stage.emitOpError() << "is tiled already";
    nest.inputs = numbersOf(stage.getInputs());
    nest.destinations = numbersOf(stage.getInto());
    nest.outputs = numbersOf(stage.getOutputs());
    if (auto group = stage->getAttrOfType<IntegerAttr>(graph::groupAttrName))
      nest.group = group.getInt();
    const FailureOr<NestHints> hints = readHints(stage);
    if (failed(hints))
      return failure();
    nest.hints = *hints;
    nest.type = graph::sectionTypeOf(stage);
    nest.identity = identities.of(stage, nest.kernel);
    result.graph.append(std::move(nest));
    result.stages.push_back(stage);
  }
  findRounds(result);
  return result;
}

} // namespace

SmallVector<flow::StageOp> stagesOf(Operation *function) {
  SmallVector<flow::StageOp> stages;
  function->walk<WalkOrder::PreOrder>([&](flow::StageOp stage) {
    stages.push_back(stage);
    return WalkResult::skip();
  });
  return stages;
}

NestAnalysis::NestAnalysis(Operation *function) : FailureOr<FunctionNests>(readNests(function)) {}

} // namespace sn
