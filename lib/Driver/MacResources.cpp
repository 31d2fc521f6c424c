#include "lib/Driver/MacResources.h"

#include "dialects/Flow/PipelineOps.h"
#include "dialects/Flow/Turns.h"
#include "dialects/Graph/Origin.h"
#include "dialects/Tile/TileOps.h"
#include "runtime/Base/Json.h"

#include "llvm/Support/Path.h"

#include <nlohmann/json.hpp>

using namespace mlir;

namespace sn {
namespace {

constexpr int resourcesFormatVersion = 1;

std::string printAlone(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  return text;
}

/// Routes are most of a section's text, and the floor plan shows them better.
std::string printWithoutRoutes(tile::SectionOp section) {
  OwningOpRef<tile::SectionOp> copy = section.cloneWithoutRegions();
  OpBuilder builder(section.getContext());
  builder.createBlock(&copy->getBody());
  for (Operation &op : section.getBody().front())
    if (!isa<tile::RouteOp>(op))
      builder.clone(op);
  return printAlone(*copy);
}

} // namespace

void MacResources::recordFlow(ModuleOp module) {
  mapped.clear();
  for (flow::SectionOp section : module.getOps<flow::SectionOp>()) {
    const FailureOr<Pipeline> pipeline = flow::readPipeline(section);
    if (failed(pipeline))
      continue;
    Mapped &entry = mapped[section.getSymName().str()];
    entry = {.cycles = pipeline->expectedCycles, .ir = printAlone(section)};
    entry.pcus = pcusOf(*pipeline);
    for (const SectionStage &stage : pipeline->stages)
      entry.stageCycles.push_back(stage.expectedCycles);
    for (const PipelineBuffer &buffer : pipeline->buffers)
      entry.pmus += buffer.pmus;

    SmallVector<Location> locations{section.getLoc()};
    for (Operation &op : section.getBody().front())
      locations.push_back(op.getLoc());
    for (const graph::OperatorOrigin &origin : graph::collectOperators(locations))
      if (!origin.file.empty())
        sourceFiles.emplace(
            (llvm::sys::path::filename(origin.file) + ":" + Twine(origin.line)).str(), origin.file);
  }
}

std::string MacResources::format(ModuleOp module) const {
  Json sections = Json::array();
  for (tile::SectionOp section : module.getOps<tile::SectionOp>()) {
    const auto found = mapped.find(section.getSymName().str());
    if (found == mapped.end())
      continue;
    const Mapped &entry = found->second;
    sections.push_back({{"name", found->first},
                        {"type", section.getType().str()},
                        {"pcus", entry.pcus},
                        {"pmus", entry.pmus},
                        {"cycles", entry.cycles},
                        {"stage_cycles", entry.stageCycles},
                        {"flow_ir", entry.ir},
                        {"tile_ir", printWithoutRoutes(section)}});
  }
  return dumpJson({{"format_version", resourcesFormatVersion},
                   {"sections", std::move(sections)},
                   {"source_files", sourceFiles}}) +
         "\n";
}

} // namespace sn
