#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Profile/Names.h"
#include "runtime/Profile/Sheets.h"
#include "runtime/Profile/StageGraph.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

using Rows = std::vector<Sheet::Row>;

/// The vendor's `stage id` of a buffer between stages.
constexpr int64_t bufferStageId = -1;
/// Where the columns of `stage` and `stalls` have these.
constexpr size_t stageIdColumn = 2;
constexpr size_t firstStallColumn = 2;

std::string bufferName(size_t index) { return fmt::format("buffer{}", index); }

/// Each function gives the rows of one sheet.
class SectionRows {
public:
  SectionRows(const Measurement &measurement, const SectionReport &section)
      : measurement(measurement), report(measurement.report), section(section),
        id(measurement.idOf(section)), graph(section) {}

  Rows stages() const {
    Rows rows;
    for (int64_t index = 0; index < std::ssize(section.stages); ++index) {
      const StageReport &stage = section.stages[index];
      const std::optional<int64_t> expected = expectedCycles(index);
      rows.push_back({id, graph.depthOf(index), index, listInCell(graph.neighboursOf(index)),
                      std::string(nameOf(stage.kind)), stage.name, stage.busyCycles,
                      shareOf(stage.busyCycles), expected ? Sheet::Cell(*expected) : "",
                      stage.units, stage.firings, std::string(nameOf(stage.limit)),
                      listInCell(nodeNames(section, stage)),
                      listInCell(sourcesOf(section, stage))});
    }
    for (size_t index = 0; index < section.buffers.size(); ++index) {
      const BufferReport &buffer = section.buffers[index];
      std::vector<int64_t> related{buffer.writer};
      related.insert(related.end(), buffer.readers.begin(), buffer.readers.end());
      rows.push_back({id, graph.depthOf(buffer.writer), bufferStageId, listInCell(related), "",
                      bufferName(index), 0, 0, 0, buffer.pmus, 0, "", "", ""});
    }
    return rows;
  }

  /// A connection is required to keep up with the compiler's plan for its stage, and is measured
  /// over the time that the stage was really busy.
  Rows bandwidth() const {
    Rows rows;
    for (size_t index = 0; index < section.buffers.size(); ++index) {
      const BufferReport &buffer = section.buffers[index];
      for (const ConnectionReport &connection : buffer.connections) {
        const StageReport &stage = section.stages[connection.stage];
        const double vectors = ratio(connection.bytes, report.arch.network.vectorBytes);
        const double measured = ratio(vectors, stage.busyCycles);
        const std::optional<int64_t> expected = expectedCycles(connection.stage);
        const double required = ratio(vectors, expected.value_or(0));
        rows.push_back({bufferName(index),
                        fmt::format("{} by {}", connection.writes ? "write" : "read", stage.name),
                        expected ? Sheet::Cell(required) : "", measured,
                        expected ? Sheet::Cell(ratio(required, measured)) : "", connection.hops,
                        stage.firings / std::max<int64_t>(section.calls, 1), stage.firings, "", id,
                        connection.bytes, buffer.pmus, buffer.depth, buffer.slotBytes});
      }
    }
    return rows;
  }

  Rows paths() const {
    Rows rows;
    for (const StagePath &path : graph.slowestPaths()) {
      std::vector<std::string> buffers;
      std::vector<std::string> names;
      std::vector<std::string> nodes;
      buffers.reserve(path.buffers.size());
      for (int64_t buffer : path.buffers)
        buffers.push_back(bufferName(buffer));
      for (int64_t stage : path.stages) {
        names.push_back(section.stages[stage].name);
        nodes.push_back(join(nodeNames(section, section.stages[stage]), " + "));
      }
      rows.push_back({id, listInCell(buffers), std::round(path.cycles), listInCell(names),
                      listInCell(nodes), graph.depthOf(path.stages.front()),
                      graph.depthOf(path.stages.back())});
    }
    return rows;
  }

  /// The simulator's counts start at zero.
  Rows stalls() const {
    Rows rows;
    for (int64_t index = 0; index < std::ssize(section.stages); ++index) {
      const StageReport &stage = section.stages[index];
      for (auto [kind, cycles] :
           {std::pair{"STALL_RD0", stage.inputStallCycles}, {"STALL_WR0", stage.outputStallCycles}})
        rows.push_back({id, index, kind, stage.name, cycles, 0, cycles, shareOf(cycles)});
    }
    return rows;
  }

  Rows memories() const {
    const Fabric fabric(report.arch, report.tilesPerChip);
    Rows rows;
    for (auto [kind, traffic] : {std::pair{Memory::Ddr, section.ddr}, {Memory::Hbm, section.hbm}})
      if (const double peak = fabric.peakBytesPerCycle(kind) * report.chips; peak > 0)
        rows.push_back({id, kind == Memory::Ddr ? "DDR" : "HBM", traffic.readBytes,
                        traffic.writtenBytes,
                        ratio(traffic.bytes() / 1e9, measurement.secondsOf(section.cycles())),
                        percent(traffic.bytes(), peak * section.cycles())});
    return rows;
  }

  Rows links() const {
    Rows rows;
    for (const LinkReport &link : section.links)
      rows.push_back({id, link.from.row, link.from.column, std::string(compassName(link.direction)),
                      link.streams, link.bytes, 100 * link.utilization});
    return rows;
  }

  Rows operators() const {
    std::vector<std::vector<int64_t>> stagesOf(section.operators.size());
    for (int64_t index = 0; index < std::ssize(section.stages); ++index)
      for (int64_t each : section.stages[index].operators)
        stagesOf[each].push_back(index);
    Rows rows;
    for (size_t index = 0; index < stagesOf.size(); ++index) {
      const Operator &each = section.operators[index];
      rows.push_back({id, section.name, titleOf(section.type), section.rule, each.type, each.module,
                      each.source, listInCell(stagesOf[index])});
    }
    return rows;
  }

private:
  double shareOf(int64_t cycles) const { return percent(cycles, section.executionCycles); }

  std::optional<int64_t> expectedCycles(int64_t stage) const {
    const std::vector<int64_t> &cycles = measurement.estimates[id].stageCycles;
    return cycles.empty() ? std::nullopt : std::optional(cycles[stage] * section.calls);
  }

  const Measurement &measurement;
  const Report &report;
  const SectionReport &section;
  int64_t id;
  StageGraph graph;
};

struct SheetKind {
  Sheet heading;
  Rows (SectionRows::*rows)() const;
};

const std::vector<SheetKind> &sheetKinds() {
  static const std::vector<SheetKind> kinds{
      {{"stage",
        "Stage Latency",
        {"section id", "stage depth", "stage id", "related stage ids", "non-buffer template names",
         "stage name", "latency (cycles)", "percent of section", "expected latency (cycles)",
         "units", "firings", "limit", "nodes (NodeName)", "source"}},
       &SectionRows::stages},
      {{"bandwidth",
        "PMU Bandwidth",
        {"source_unit_name", "event_name", "required_avg_bandwidth", "bandwidth_vec/cycles",
         "slowdown_factor", "manhattan_distance", "number_iterations", "number_iterations_global",
         "bank_conflict_count", "section id", "bytes", "pmus", "depth", "slot bytes"}},
       &SectionRows::bandwidth},
      {{"paths",
        "Paths",
        {"section id", "buffer chain", "latency", "nodes (kNames)", "nodes (NodeName)",
         "src stage depth", "dst stage depth"}},
       &SectionRows::paths},
      {{"stalls",
        "Stalls",
        {"section id", "stage id", "kind", "unit_name", "value", "csr value before", "csr_value",
         "stall percent"}},
       &SectionRows::stalls},
      {{"ddr",
        "DDR",
        {"section id", "memory", "read bytes", "written bytes", "GB/s", "percent of peak"}},
       &SectionRows::memories},
      {{"links",
        "Links",
        {"section id", "row", "column", "direction", "streams", "bytes", "percent busy"}},
       &SectionRows::links},
      {{"stack",
        "Stack",
        {"section id", "section name", "section type", "rule", "op_type", "module", "source",
         "stage ids"}},
       &SectionRows::operators}};
  return kinds;
}

} // namespace

std::vector<Sheet> emptySectionSheets() {
  std::vector<Sheet> sheets;
  for (const SheetKind &kind : sheetKinds())
    sheets.push_back(kind.heading);
  return sheets;
}

std::vector<Sheet> sectionSheets(const Measurement &measurement, const SectionReport &section) {
  const SectionRows rows(measurement, section);
  std::vector<Sheet> sheets;
  for (const SheetKind &kind : sheetKinds())
    sheets.emplace_back(kind.heading).rows = (rows.*kind.rows)();
  return sheets;
}

Sheet nestStalls(const Sheet &stages, const Sheet &stalls) {
  Sheet nested{"stage_stalls", "Stage Latency + Stalls", stages.columns};
  nested.columns.insert(nested.columns.end(), stalls.columns.begin() + firstStallColumn,
                        stalls.columns.end());
  // Both are in the order of sections and stages.
  auto stall = stalls.rows.begin();
  for (const Sheet::Row &stage : stages.rows) {
    nested.rows.push_back(stage);
    for (; stall != stalls.rows.end() && (*stall)[0] == stage[0] &&
           (*stall)[1] == stage[stageIdColumn];
         ++stall) {
      Sheet::Row &row = nested.rows.emplace_back(stage.size());
      std::copy_n(stage.begin(), stageIdColumn + 1, row.begin());
      row.insert(row.end(), stall->begin() + firstStallColumn, stall->end());
    }
  }
  return nested;
}

} // namespace sn
