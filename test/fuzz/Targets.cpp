#include "test/fuzz/Targets.h"

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/TensorFiles.h"
#include "runtime/Base/Yaml.h"
#include "runtime/Profile/Causes.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/Statistics.h"
#include "runtime/Profile/Trace.h"
#include "runtime/Session/Session.h"
#include "sn/Fusion/Matcher.h"

#include <algorithm>

namespace sn::fuzz {
namespace {

void requireReadableAgain(const std::function<void()> &writeAndRead) {
  try {
    writeAndRead();
  } catch (const Error &error) {
    throw BrokenPromise(fmt::format("what is written from it is refused: {}", error.what()));
  }
}

void readTensors(const Path &file) {
  for (const auto &[name, tensor] : readTensorFile(file).tensors)
    for (int64_t index = 0; index < tensor.elementCount(); ++index)
      tensor.at(index);
}

/// Attention and a gated MLP with their residuals, and every kind of operator.
fusion::OperatorGraph decoderLayer() {
  using Kind = fusion::Operator::Kind;
  return {{"layer_norm", {}},
          {"linear", {0}, Kind::Compute, "layers.0.query"},
          {"linear", {0}, Kind::Compute, "layers.0.key"},
          {"transpose", {2}, Kind::View},
          {"expand", {3}, Kind::Expansion},
          {"matmul", {1, 4}},
          {"softmax", {5}},
          {"dropout", {6}, Kind::Identity},
          {"to", {7}, Kind::Cast},
          {"matmul", {8, 0}},
          {"add", {9, 0}},
          {"linear", {10}, Kind::Compute, "layers.0.mlp"},
          {"relu", {11}},
          {"linear", {10}, Kind::Compute, "layers.0.mlp"},
          {"mul", {12, 13}},
          {"add", {14, 10}}};
}

void readRules(const Path &file) {
  static const fusion::OperatorGraph graph = decoderLayer();
  std::vector<std::string> names;
  for (const fusion::Operator &op : graph)
    names.push_back(op.type);
  fusion::RuleLoader loader(std::move(names));
  loader.addFile(file);
  fusion::formGroups(graph, fusion::matchRules(graph, loader.rules(), /*explain=*/true).matches);
}

void readChip(const Path &file) {
  // `extends` may name any file, and the fuzzer is to stay in its own folder.
  const YamlNode root = YamlNode::read(file);
  if (const YamlNode *base = root.find("extends");
      base != nullptr && base->string().find('/') != std::string::npos)
    return;
  const Arch arch = loadArch(file);
  // The IR records its chip in this way.
  requireReadableAgain([&] { parseArch(printArch(arch), "the printed chip"); });
  const Fabric fabric(arch, arch.tiles);
  for (const UnitKind kind : {UnitKind::Pcu, UnitKind::Pmu, UnitKind::AddressGenerator})
    if (fabric.count(kind) < 1)
      throw BrokenPromise("the chip lacks a kind of unit");
}

void showReport(const Report &report) {
  const std::vector<TileUse> tiles = analyzeTiles(report);
  formatSummary(report);
  formatTileTable(tiles);
  formatSectionTable(report);
  formatGap(report.why, report.seconds);
  formatWhatIf(report.why, report.seconds);
  formatStatisticsJson(report, tiles);
  formatTilesCsv(tiles);
  formatTrace(report);
  for (const SectionReport &section : report.sections)
    formatSectionDetails(report, section.name);
}

void readReport(const Path &file) {
  const Report report = parseReport(JsonDocument::read(file).root());
  showReport(report);
  requireReadableAgain(
      [&] { parseReport(JsonDocument(formatReportJson(report), "the new report").root()); });
}

/// A legal program may rightly need any time and memory for its values.
bool isSmall(const Program &program) {
  constexpr int64_t most = 1 << 18;
  auto isSmallTensor = [](const DeviceTensor &tensor) {
    return elementCount(tensor.shape) <= most;
  };
  auto isSmallKernel = [](const Kernel &kernel) {
    int64_t iterations = 1;
    for (const Loop &loop : kernel.loops)
      iterations *= loop.size;
    return iterations <= most;
  };
  for (const Section &section : program.sections)
    if (!std::ranges::all_of(section.kernels, isSmallKernel))
      return false;
  for (const Graph &graph : program.graphs)
    if (!std::ranges::all_of(graph.inputs, isSmallTensor))
      return false;
  return std::ranges::all_of(program.residents, isSmallTensor, &Resident::tensor);
}

void readPef(const Path &file) {
  // The callback comes at once, and then every 50 ms.
  auto giveUpSoon = [calls = 0](double /*done*/) mutable { return ++calls < 20; };
  Session timed(file, {.timingOnly = true, .progress = giveUpSoon});
  for (const Graph &graph : timed.program().graphs)
    timed.report({.graph = graph.name}, /*maxFirings=*/16);
  if (!isSmall(timed.program()))
    return;
  Session session(file, {.threads = 1, .progress = giveUpSoon});
  for (const Graph &graph : session.program().graphs) {
    session.setRandomInputs(0, graph.name);
    session.run({.graph = graph.name});
  }
}

} // namespace

const std::map<std::string, Target, std::less<>> &allTargets() {
  static const std::map<std::string, Target, std::less<>> targets = {
      {"chip", readChip}, {"mlir", readMlir},     {"onnx", readOnnx},   {"pef", readPef},
      {"pt2", readPt2},   {"report", readReport}, {"rules", readRules}, {"tensors", readTensors}};
  return targets;
}

} // namespace sn::fuzz
