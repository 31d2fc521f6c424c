#pragma once

#include "dialects/Flow/FlowOps.h"
#include "lib/Mapping/Nests/BodyFusion.h"
#include "lib/Mapping/Nests/ViewFolding.h"

#include "llvm/ADT/SetVector.h"

namespace sn {

/// Assembles the stage for one graph operation, from its loops, reads and scalar operations.
class NestBuilder {
public:
  /// A value of the body under construction.
  struct Register {
    enum class Source : uint8_t { Input, Counter, Instruction } source;
    int index;
  };

  NestBuilder(KernelKind kind, mlir::Operation *root, const BodyFusion &fusion);

  LoopSpace &space() { return loops; }
  Kernel &kernel() { return built; }
  Point addLoops(llvm::ArrayRef<int64_t> sizes);

  /// Follows views for as long as they are address patterns, and adds an input.
  Register read(Element element);
  /// Like `read`, but computes the operand in the body if it is to be fused.
  Register use(mlir::OpOperand &operand, Element element);
  /// The results of a map, cast, concatenation, iota or splat, before they are rounded for storing.
  llvm::SmallVector<Register> compute(mlir::Operation *op, const Element &at);
  /// The result of a map that widens a contraction's `codes`. It reads the zeros and scales.
  Register widen(graph::MapOp map, Register codes, const Point &point);
  /// The index that `indices` holds at `point` if it is a view of an iota.
  std::optional<Affine> asAffine(mlir::Value indices, const Point &point);
  /// Like `read`, but stops at padding, which an indirect address cannot express.
  void readUnpadded(Element element);

  void write(DType type, llvm::ArrayRef<int64_t> sizes, const Point &point);
  /// As it stands. `results` are those of the body, if it has one.
  Kernel assemble(llvm::ArrayRef<Register> results) const;
  /// Inserts the stage before the root.
  flow::StageOp finish(mlir::TypeRange types, llvm::ArrayRef<Register> results,
                       mlir::ValueRange into = {});

private:
  struct PendingInstruction {
    Instruction instruction;
    llvm::SmallVector<Register, 3> operands;
  };

  void follow(Element &element, bool mayFuse, bool mayPad);
  Register addInput(Element element);
  Register counter(const Affine &index);
  Register emit(const Instruction &instruction, llvm::ArrayRef<Register> operands = {});
  llvm::SmallVector<Register> computeMap(graph::MapOp map, const Element &at);
  llvm::SmallVector<Register> runBody(graph::MapOp map, llvm::SmallVector<Register> registers);
  Register roundTo(DType stored, Register value);
  Register computeConcat(graph::ConcatOp concat, const Element &at);
  void note(mlir::Operation *op);
  ScalarProgram assembleBody(llvm::ArrayRef<Register> results) const;

  mlir::Operation *root;
  const BodyFusion &fusion;
  LoopSpace loops;
  Kernel built;
  llvm::SmallVector<mlir::Value> inputs;
  std::vector<PendingInstruction> instructions;
  llvm::SmallSetVector<mlir::Location, 8> locations;
};

/// A stage that copies `value`, at the builder's insertion point, and in the group of `neighbour`.
flow::StageOp buildCopy(mlir::OpBuilder &builder, mlir::Operation *neighbour, mlir::Value value,
                        mlir::ValueRange into = {});

} // namespace sn
