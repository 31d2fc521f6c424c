#include "runtime/Tune/Reports.h"

#include "runtime/Arch/Fabric.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Tune/Sheet.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace sn {
namespace {

using Texts = std::vector<std::string>;

std::string listed(const Texts &items) { return join(items, "; "); }

std::string listed(const std::vector<int64_t> &ids) {
  Texts items;
  for (int64_t id : ids)
    items.push_back(std::to_string(id));
  return listed(items);
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double gigabytesPerSecond(int64_t bytes, double seconds) { return ratio(bytes / 1e9, seconds); }

std::string titleOf(SectionType type) {
  constexpr std::array titles{"Forward", "Backward", "Gradient norm", "Optimizer"};
  return titles[static_cast<size_t>(type)];
}

/// A stage's place in its section's pipeline.
struct StagePlace {
  int64_t depth = 0;
  std::vector<int64_t> neighbours;
  bool feedsAnother = false;
  /// Of one block, along the slowest chain of stages that ends here.
  double pathCycles = 0;
  /// On that chain: the buffer that it reads.
  std::optional<int64_t> pathBuffer;
};

/// Stages are in program order, so a buffer that leads back is a running total and no path.
std::vector<StagePlace> placeStages(const SectionReport &section) {
  std::vector<std::vector<int64_t>> buffersRead(section.stages.size());
  for (int64_t index = 0; index < std::ssize(section.buffers); ++index)
    for (int64_t reader : section.buffers[index].readers)
      if (reader > section.buffers[index].writer)
        buffersRead[reader].push_back(index);

  std::vector<StagePlace> places(section.stages.size());
  for (int64_t id = 0; id < std::ssize(places); ++id) {
    StagePlace &place = places[id];
    for (int64_t buffer : buffersRead[id]) {
      StagePlace &writer = places[section.buffers[buffer].writer];
      writer.feedsAnother = true;
      writer.neighbours.push_back(id);
      place.neighbours.push_back(section.buffers[buffer].writer);
      place.depth = std::max(place.depth, writer.depth + 1);
      if (writer.pathCycles >= place.pathCycles) {
        place.pathCycles = writer.pathCycles;
        place.pathBuffer = buffer;
      }
    }
    place.pathCycles += ratio(section.stages[id].busyCycles, section.stages[id].firings);
  }
  return places;
}

Sheet sectionSheet(const Measurement &measurement) {
  Sheet sheet{"Sections",
              {"section_id",
               "chip_id",
               "partition_id",
               "section type",
               "measured throughput, samples/s",
               "measured latency (cycles)",
               "measured latency (sec)",
               "measured DDR read BW, GB/s",
               "measured DDR write BW, GB/s",
               "measured DDR total BW, GB/s",
               "measured PMU count",
               "measured PMU utilization",
               "measured PCU count",
               "measured PCU utilization",
               "expected latency (cycles)",
               "O/E ratio",
               "section name",
               "calls",
               "bound by",
               "source"}};
  std::map<std::string, int64_t> expectedPerCall;
  for (const JsonView &section : measurement.summary.root()["sections"].elements())
    expectedPerCall[section["name"].string()] = section["expected_cycles"].integer();
  const int64_t samples = measurement.samples();
  std::vector<SectionUse> uses = analyzeSections(measurement.report);
  std::ranges::sort(uses, {}, &SectionUse::section);
  for (const SectionUse &use : uses) {
    const SectionReport &section = *use.section;
    const int64_t expected = expectedPerCall[section.name] * section.calls + section.launchCycles();
    sheet.rows.push_back({measurement.idOf(section),
                          0,
                          "0, 0",
                          titleOf(section.type),
                          ratio(samples, use.seconds),
                          section.cycles(),
                          use.seconds,
                          gigabytesPerSecond(section.ddr.readBytes, use.seconds),
                          gigabytesPerSecond(section.ddr.writtenBytes, use.seconds),
                          gigabytesPerSecond(section.ddr.bytes(), use.seconds),
                          section.pmus,
                          use.pmuPercent,
                          section.pcus,
                          use.pcuPercent,
                          expected,
                          ratio(section.cycles(), expected),
                          section.name,
                          section.calls,
                          std::string(nameOf(use.bound)),
                          listed(use.sources)});
  }
  return sheet;
}

/// The reports that have several rows for each section.
struct DetailSheets {
  Sheet stages{"Stage Latency",
               {"section id", "stage depth", "stage id", "related stage ids",
                "non-buffer template names", "stage name", "latency (cycles)", "percent of section",
                "units", "firings", "limit", "nodes (NodeName)", "source"}};
  Sheet stalls{"Stage Latency + Stalls",
               {"section id", "stage id", "kind", "unit_name", "value", "percent of section",
                "latency (cycles)"}};
  Sheet bandwidth{"PMU Bandwidth",
                  {"section id", "source_unit_name", "event_name", "bytes", "bandwidth_vec/cycles",
                   "number_iterations", "pmus", "depth"}};
  Sheet paths{"Paths",
              {"section id", "buffer chain", "latency", "nodes (kNames)", "nodes (NodeName)",
               "src stage depth", "dst stage depth"}};
  Sheet memory{"DDR",
               {"section id", "memory", "read bytes", "written bytes", "GB/s", "percent of peak"}};
  Sheet stack{"Stack",
              {"section id", "section name", "section type", "rule", "op_type", "module", "source",
               "stage ids"}};

  explicit DetailSheets(const Measurement &measurement) {
    const Report &report = measurement.report;
    const Fabric fabric(report.arch, report.tilesPerChip);
    for (const SectionReport &section : report.sections) {
      const int64_t id = measurement.idOf(section);
      const std::vector<StagePlace> places = placeStages(section);
      addStages(id, section, places);
      addPaths(id, section, places);
      addBuffers(id, section, report.arch.network.vectorBytes);
      addOperators(id, section);
      for (auto [kind, traffic] : {std::pair{Memory::Ddr, section.ddr}, {Memory::Hbm, section.hbm}})
        if (const double peak = fabric.bytesPerCycle(kind) * report.chips; peak > 0)
          memory.rows.push_back(
              {id, kind == Memory::Ddr ? "DDR" : "HBM", traffic.readBytes, traffic.writtenBytes,
               gigabytesPerSecond(traffic.bytes(), measurement.secondsOf(section.cycles())),
               percent(traffic.bytes(), peak * section.cycles())});
    }
  }

private:
  void addStages(int64_t id, const SectionReport &section, std::span<const StagePlace> places) {
    for (int64_t index = 0; index < std::ssize(places); ++index) {
      const StageReport &stage = section.stages[index];
      stages.rows.push_back({id, places[index].depth, index, listed(places[index].neighbours),
                             std::string(nameOf(stage.kind)), stage.name, stage.busyCycles,
                             percent(stage.busyCycles, section.executionCycles), stage.units,
                             stage.firings, std::string(nameOf(stage.limit)),
                             listed(nodeNames(section, stage)), listed(sourcesOf(section, stage))});
      for (auto [kind, cycles] :
           {std::pair{"STALL_RD0", stage.inputStallCycles}, {"STALL_WR0", stage.outputStallCycles}})
        stalls.rows.push_back({id, index, kind, stage.name, cycles,
                               percent(cycles, section.executionCycles), stage.busyCycles});
    }
  }

  void addPaths(int64_t id, const SectionReport &section, std::span<const StagePlace> places) {
    for (int64_t last = 0; last < std::ssize(places); ++last) {
      if (places[last].feedsAnother)
        continue;
      std::vector<int64_t> buffers;
      std::vector<int64_t> chain{last};
      while (const std::optional<int64_t> buffer = places[chain.back()].pathBuffer) {
        buffers.push_back(*buffer);
        chain.push_back(section.buffers[*buffer].writer);
      }
      std::ranges::reverse(buffers);
      std::ranges::reverse(chain);
      Texts names;
      Texts nodes;
      for (int64_t stage : chain) {
        names.push_back(section.stages[stage].name);
        nodes.push_back(join(nodeNames(section, section.stages[stage]), " + "));
      }
      paths.rows.push_back({id, listed(buffers), std::round(places[last].pathCycles), listed(names),
                            listed(nodes), places[chain.front()].depth, places[last].depth});
    }
  }

  void addBuffers(int64_t id, const SectionReport &section, int64_t vectorBytes) {
    for (size_t index = 0; index < section.buffers.size(); ++index) {
      const BufferReport &buffer = section.buffers[index];
      const StageReport &writer = section.stages[buffer.writer];
      for (auto [event, bytes] :
           {std::pair{"read", buffer.traffic.readBytes}, {"write", buffer.traffic.writtenBytes}})
        bandwidth.rows.push_back({id, fmt::format("buffer {} of {}", index, writer.name), event,
                                  bytes, ratio(ratio(bytes, vectorBytes), section.executionCycles),
                                  writer.firings, buffer.pmus, buffer.depth});
    }
  }

  void addOperators(int64_t id, const SectionReport &section) {
    std::vector<std::vector<int64_t>> stagesOf(section.operators.size());
    for (int64_t index = 0; index < std::ssize(section.stages); ++index)
      for (int64_t each : section.stages[index].operators)
        stagesOf[each].push_back(index);
    for (size_t index = 0; index < stagesOf.size(); ++index) {
      const Operator &each = section.operators[index];
      stack.rows.push_back({id, section.name, titleOf(section.type), section.rule, each.type,
                            each.module, each.source, listed(stagesOf[index])});
    }
  }
};

double pcieSeconds(const Report &report, int64_t bytes) {
  return ratio(bytes / 1e9, report.arch.pcie.gigabytesPerSecond);
}

Sheet pcieSheet(const Report &report) {
  return {"PCIe",
          {"direction", "bytes", "seconds"},
          {{"input", report.inputBytes, pcieSeconds(report, report.inputBytes)},
           {"output", report.outputBytes, pcieSeconds(report, report.outputBytes)}}};
}

Sheet tensorSheet(const Measurement &measurement) {
  Sheet sheet{"Tensors", {"name", "direction", "dtype", "shape", "bytes", "seconds"}};
  for (const std::string direction : {"input", "output"})
    for (const JsonView &tensor : measurement.graph()[direction + "s"].elements()) {
      const std::optional<DType> type = parseDType(tensor["dtype"].string());
      if (!type)
        tensor["dtype"].fail("expected the name of a type");
      const std::vector<int64_t> shape = tensor["shape"].integers();
      int64_t bytes = byteWidth(*type);
      for (int64_t size : shape)
        bytes *= size;
      sheet.rows.push_back({tensor["name"].string(), direction, tensor["dtype"].string(),
                            formatShape(shape), bytes, pcieSeconds(measurement.report, bytes)});
    }
  return sheet;
}

Sheet hostSheet(const Measurement &measurement) {
  Sheet sheet{"Host and Device", {"Breakdown", "Time in nsec", "Time in sec", "Percentage"}};
  auto add = [&](const char *name, double seconds) {
    sheet.rows.push_back({name, static_cast<int64_t>(std::llround(seconds * 1e9)), seconds,
                          percent(seconds, measurement.totalSeconds())});
  };
  int64_t setupCycles = 0;
  int64_t argumentCycles = 0;
  int64_t executionCycles = 0;
  for (const SectionReport &section : measurement.report.sections) {
    setupCycles += section.dispatchCycles + section.programLoadCycles;
    argumentCycles += section.argumentLoadCycles;
    executionCycles += section.executionCycles;
  }
  add("TOTAL", measurement.totalSeconds());
  if (measurement.pythonSeconds)
    add("SAMBA", *measurement.pythonSeconds);
  add("XFER", measurement.report.transferSeconds);
  add("RUN SETUP", measurement.secondsOf(setupCycles));
  add("ARGINS", measurement.secondsOf(argumentCycles));
  add("RUN HW", measurement.secondsOf(executionCycles));
  return sheet;
}

} // namespace

void writeReports(const Measurement &measurement, const Path &folder) {
  std::vector<Sheet> sheets;
  auto add = [&](const char *file, Sheet sheet) {
    writeCsv(folder / file, sheet);
    sheets.push_back(std::move(sheet));
  };
  DetailSheets details(measurement);
  add("snprof/summary.csv", hostSheet(measurement));
  add("section_report.csv", sectionSheet(measurement));
  add("stage_report.csv", std::move(details.stages));
  add("bandwidth_report.csv", std::move(details.bandwidth));
  add("paths_report.csv", std::move(details.paths));
  add("stalls_report.csv", std::move(details.stalls));
  add("ddr_report.csv", std::move(details.memory));
  add("pcie_report.csv", pcieSheet(measurement.report));
  add("tensor_report.csv", tensorSheet(measurement));
  add("stack_report.csv", std::move(details.stack));
  writeWorkbook(folder / "collated_report.xlsx", sheets);
}

} // namespace sn
