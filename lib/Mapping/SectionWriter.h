#pragma once

#include "lib/Mapping/Evaluator/Tiling.h"
#include "lib/Mapping/Nests/NestAnalysis.h"

namespace sn {

/// Replaces ranges of a function's stages, in their order, with calls of tiled sections.
class SectionWriter {
public:
  SectionWriter(const FunctionNests &nests, mlir::SymbolTable &symbols)
      : nests(nests), values(nests.values), symbols(symbols) {}

  /// Of all the range's stages.
  mlir::Location locationOf(NestRange range) const;
  /// `tiled` is the mapping of this very range.
  flow::SectionOp writeSection(NestRange range, const TiledSection &tiled, llvm::StringRef name);
  /// `section` is that of a range of the same structure.
  void replaceWithCall(NestRange range, flow::SectionOp section);

private:
  struct Interface {
    llvm::SetVector<size_t> arguments;
    llvm::SmallVector<size_t> results;
  };

  Interface interfaceOf(NestRange range) const;
  llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<size_t> tensors) const;

  const FunctionNests &nests;
  /// Per tensor, as calls replace the stages.
  std::vector<mlir::Value> values;
  mlir::SymbolTable &symbols;
};

} // namespace sn
