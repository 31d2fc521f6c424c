#include "sn/Emit/Emit.h"

#include "runtime/Base/Error.h"
#include "sn/Emit/ResidentValues.h"
#include "sn/PlaceRoute/TileReader.h"

using namespace mlir;

namespace sn {
namespace {

/// Each source file is mapped once, however many residents it holds.
using SourceFiles = std::map<std::string, MappedFile>;

void writeResident(tile::ResidentOp op, const DeviceTensor &tensor, SourceFiles &files,
                   const ByteSink &sink) {
  if (const graph::SourceAttr source = op.getSourceAttr()) {
    const std::string name = source.getFile().str();
    const StoredLayout layout{graph::dtypeOf(source.getStoredType()), source.getOffsetBytes(),
                              source.getStrides().asArrayRef().vec()};
    streamValues(tensor, layout, files.try_emplace(name, Path(name)).first->second, sink);
    return;
  }
  const auto elements = cast<DenseElementsAttr>(op.getValueAttr());
  const Shape strides =
      elements.isSplat() ? Shape(tensor.shape.size()) : rowMajorStrides(tensor.shape);
  streamValues(tensor, {tensor.type, 0, strides}, graph::bytesOf(elements), sink);
}

} // namespace

FailureOr<Program> buildProgram(ModuleOp module, std::string name) {
  if (!tile::findProgram(module))
    return emitError(module.getLoc())
           << "the module has no 'tile.program'; run --convert-flow-to-tile first";
  FailureOr<Program> program = tile::readProgram(module);
  if (succeeded(program))
    program->name = std::move(name);
  return program;
}

std::vector<int64_t> expectedSectionCycles(ModuleOp module) {
  std::vector<int64_t> cycles;
  for (tile::SectionOp section : module.getOps<tile::SectionOp>())
    cycles.push_back(section.getExpectedCycles());
  return cycles;
}

ResidentWriter residentWriter(ModuleOp module, const Program &program) {
  return [residents = llvm::to_vector(tile::findProgram(module).getOps<tile::ResidentOp>()),
          files = std::make_shared<SourceFiles>(), &program](size_t index, const ByteSink &sink) {
    writeResident(residents[index], program.residents[index].tensor, *files, sink);
  };
}

LogicalResult emitPef(ModuleOp module, const Program &program, const Path &path,
                      std::string_view metadata, const std::function<void()> &checkSources) {
  try {
    const ResidentWriter write = residentWriter(module, program);
    const auto writeChecked = [&](size_t index, const ByteSink &sink) {
      write(index, sink);
      checkSources();
    };
    writePef(path, program, writeChecked, metadata);
    return success();
  } catch (const Error &error) {
    return emitError(module.getLoc()) << error.what();
  }
}

} // namespace sn
