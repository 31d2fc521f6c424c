#include "lib/Streaming/Support.h"

#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn::streaming {
namespace {

/// No step of a softmax has more.
constexpr size_t mostInstructions = 4;

} // namespace

LogicalResult rewriteFunctions(ModuleOp module,
                               function_ref<void(Block &, const flow::Target &)> rewrite) {
  const FailureOr<flow::Target> target = flow::readTarget(module);
  if (failed(target))
    return failure();
  SmallVector<Block *> blocks;
  module.walk([&](Block *block) {
    if (isa<func::FuncOp, graph::RepeatOp>(block->getParentOp()))
      blocks.push_back(block);
  });
  for (Block *block : blocks) {
    try {
      rewrite(*block, *target);
    } catch (const Error &error) {
      return emitError(block->getParentOp()->getLoc(), error.what());
    }
    graph::eraseDeadPrimitives(*block);
  }
  return success();
}

catalog::Builder buildInPlaceOf(Operation *op) {
  return catalog::buildAt(OpBuilder(op), op->getLoc(), graph::inheritedAttributes(op));
}

Tensor repeatPointwise(catalog::Builder &builder, Operation *op, const Tensors &operands) {
  const DType type = graph::dtypeOf(op->getResult(0));
  if (auto map = dyn_cast<graph::MapOp>(op))
    return builder.map(operands, graph::programOf(map.getBody()), {type}).front();
  return builder.cast(operands.front(), type);
}

std::string formulaOf(mlir::Region &region) {
  const ScalarProgram program = graph::programOf(region);
  if (program.instructions.size() > mostInstructions || program.results.size() != 1)
    return "";
  std::vector<std::string> registers;
  while (registers.size() < program.arguments.size())
    registers.push_back(fmt::format("${}", registers.size()));
  for (const Instruction &instruction : program.instructions) {
    SmallVector<StringRef> operands;
    for (const int operand : instruction.usedOperands())
      operands.push_back(registers[operand]);
    registers.push_back(
        instruction.opcode == Opcode::Constant
            ? fmt::format("{}", instruction.constant.asFloat())
            : fmt::format("{}({})", nameOf(instruction.opcode), llvm::join(operands, ", ")));
  }
  return registers[program.results.front()];
}

bool combinesBy(graph::ReduceOp reduce, Opcode opcode) {
  return formulaOf(reduce.getCombiner()) == fmt::format("{}($0, $1)", nameOf(opcode));
}

Tensor countFrom(catalog::Builder &builder, int64_t first, const Shape &shape, int64_t dim) {
  Shape longer = shape;
  longer[dim] += first;
  return builder.slice(builder.iota(longer, dim), dim, first, shape[dim]);
}

std::optional<Count> matchCount(Value value) {
  auto slice = value.getDefiningOp<graph::SliceOp>();
  auto iota = (slice ? slice.getInput() : value).getDefiningOp<graph::IotaOp>();
  if (!iota || (slice && (slice.getDim() != iota.getDim() || slice.getStep() != 1)))
    return std::nullopt;
  return Count{slice ? slice.getStart() : 0, iota.getDim()};
}

std::optional<int64_t> positionOf(ArrayRef<int64_t> labels, int64_t label) {
  const auto *found = llvm::find(labels, label);
  return found == labels.end() ? std::nullopt : std::optional(found - labels.begin());
}

} // namespace sn::streaming
