#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Attribution.h"
#include "runtime/Profile/Causes.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Profile/Sheets.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

Sheet sectionSheet(const Measurement &measurement) {
  Sheet sheet{"section",
              "Sections",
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
               "percent of step",
               "execution (sec)",
               "launches (sec)",
               "bound by",
               "flops",
               "off-chip bytes",
               "FLOP per byte",
               "TFLOP/s",
               "label",
               "source"}};
  const std::vector<std::string> labels = labelSections(measurement.report);
  std::vector<SectionUse> uses = analyzeSections(measurement.report);
  std::ranges::sort(uses, {}, &SectionUse::section);
  for (const SectionUse &use : uses) {
    const SectionReport &section = *use.section;
    const int64_t id = measurement.idOf(section);
    const int64_t expected = measurement.expectedCycles(section);
    sheet.rows.push_back({id,
                          0,
                          "0, 0",
                          titleOf(section.type),
                          ratio(measurement.samples(), use.seconds),
                          section.cycles(),
                          use.seconds,
                          ratio(section.ddr.readBytes / 1e9, use.seconds),
                          ratio(section.ddr.writtenBytes / 1e9, use.seconds),
                          ratio(section.ddr.bytes() / 1e9, use.seconds),
                          section.pmus,
                          use.pmuPercent,
                          section.pcus,
                          use.pcuPercent,
                          expected,
                          ratio(section.cycles(), expected),
                          section.name,
                          section.calls,
                          use.percentOfStep,
                          measurement.secondsOf(section.executionCycles),
                          measurement.secondsOf(section.launchCycles()),
                          std::string(nameOf(use.bound)),
                          section.flops,
                          use.offChipBytes,
                          ratio(section.flops, use.offChipBytes),
                          ratio(section.flops / 1e12, use.seconds),
                          labels[id],
                          listInCell(use.sources)});
  }
  return sheet;
}

Sheet launchSheet(const Measurement &measurement) {
  Sheet sheet{"launch",
              "Launches",
              {"section id", "section name", "calls", "start (sec)", "dispatch (sec)",
               "program load (sec)", "argument load (sec)", "execution (sec)", "delay (sec)",
               "chips"}};
  for (const LaunchReport &launch : measurement.report.launches) {
    Sheet::Row row{launch.section, measurement.report.sections[launch.section].name,
                   launch.iterations};
    for (int64_t cycles : {launch.startCycle, launch.dispatchCycles, launch.programLoadCycles,
                           launch.argumentLoadCycles, launch.executionCycles, launch.delayCycles})
      row.emplace_back(measurement.secondsOf(cycles));
    row.emplace_back(describeChips(measurement.report, launch.pipelineStage));
    sheet.rows.push_back(std::move(row));
  }
  return sheet;
}

Sheet sourceSheet(const Report &report) {
  Sheet sheet{"source", "Source Lines", {"source", "seconds", "percent of step", "section id"}};
  for (const SourceTime &time : timeBySource(report))
    sheet.rows.push_back(
        {time.source, time.seconds, percent(time.seconds, report.seconds), time.section});
  return sheet;
}

/// Calls `addRows` for the step, whose `section id` is empty, and then for each section.
void forStepAndSections(const Measurement &measurement, const auto &addRows) {
  const Report &report = measurement.report;
  addRows(Sheet::Cell(""), report.why, report.seconds);
  for (const SectionReport &section : report.sections)
    addRows(measurement.idOf(section), section.why, measurement.secondsOf(section.cycles()));
}

Sheet gapSheet(const Measurement &measurement) {
  Sheet sheet{"gap", "Gap", {"section id", "cause", "seconds", "percent", "meaning"}};
  forStepAndSections(measurement, [&](const Sheet::Cell &id, const Explanation &why, double whole) {
    if (why.boundSeconds)
      sheet.rows.push_back({id, "bound", *why.boundSeconds, percent(*why.boundSeconds, whole),
                            std::string(meaningOfBound)});
    for (const auto &[cause, seconds] : largestCauses(why))
      sheet.rows.push_back({id, std::string(nameOf(cause)), seconds, percent(seconds, whole),
                            std::string(meaningOf(cause))});
  });
  return sheet;
}

Sheet whatIfSheet(const Measurement &measurement) {
  Sheet sheet{"what_if", "What If", {"section id", "resource", "seconds", "percent gain", "with"}};
  forStepAndSections(measurement, [&](const Sheet::Cell &id, const Explanation &why, double whole) {
    for (const auto &[resource, seconds] : bestResources(why))
      sheet.rows.push_back({id, std::string(nameOf(resource)), seconds,
                            percent(whole - seconds, whole),
                            std::string(describeDoubling(resource))});
  });
  return sheet;
}

double pcieSeconds(const Report &report, int64_t bytes) {
  return ratio(bytes / 1e9, report.arch.pcie.gigabytesPerSecond);
}

Sheet pcieSheet(const Measurement &measurement) {
  const Report &report = measurement.report;
  Sheet sheet{"pcie", "PCIe", {"direction", "bytes", "seconds", "GB/s over the step"}};
  for (auto [direction, bytes] :
       {std::pair{"input", report.inputBytes}, {"output", report.outputBytes}})
    sheet.rows.push_back({direction, bytes, pcieSeconds(report, bytes),
                          ratio(bytes / 1e9, measurement.totalSeconds())});
  return sheet;
}

/// A row for each channel of each pipeline stage.
Sheet chipSheet(const Measurement &measurement) {
  const Report &report = measurement.report;
  Sheet sheet{"chip",
              "Chips",
              {"pipeline stage", "chips", "busy (sec)", "waiting for other chips (sec)",
               "waiting for weights (sec)", "channel", "percent busy"}};
  for (int64_t index = 0; const PipelineStageReport &stage : report.pipelineStages) {
    for (const ChannelReport &channel : stage.channels)
      sheet.rows.push_back(
          {index, describeChips(report, index), measurement.secondsOf(stage.busyCycles),
           measurement.secondsOf(stage.otherChipsCycles),
           measurement.secondsOf(stage.prefetchCycles), channel.name, 100 * channel.utilization});
    ++index;
  }
  return sheet;
}

Sheet transferSheet(const Measurement &measurement) {
  Sheet sheet{"transfer", "Transfers", {"chips", "name", "bytes", "start (sec)", "seconds"}};
  for (const TransferReport &transfer : measurement.report.transfers)
    sheet.rows.push_back({describeChips(measurement.report, transfer.pipelineStage), transfer.name,
                          transfer.bytes, measurement.secondsOf(transfer.startCycle),
                          measurement.secondsOf(transfer.endCycle - transfer.startCycle)});
  return sheet;
}

Sheet tensorSheet(const Measurement &measurement) {
  Sheet sheet{"tensor", "Tensors", {"name", "direction", "dtype", "shape", "bytes", "seconds"}};
  for (const BoundaryTensor &tensor : measurement.tensors) {
    const int64_t bytes = packedBytes(tensor.type, elementCount(tensor.shape));
    sheet.rows.push_back({tensor.name, tensor.isInput ? "input" : "output",
                          std::string(nameOf(tensor.type)), formatShape(tensor.shape), bytes,
                          pcieSeconds(measurement.report, bytes)});
  }
  return sheet;
}

Sheet pythonSheet(const Measurement &measurement) {
  Sheet sheet{"python",
              "Python",
              {"frame id", "caller id", "function", "source", "percent", "own percent", "seconds"}};
  if (!measurement.python)
    return sheet;
  for (const PythonFrame &frame : measurement.python->frames)
    sheet.rows.push_back({std::ssize(sheet.rows), frame.caller ? Sheet::Cell(*frame.caller) : "",
                          frame.function, frame.source, 100 * frame.share, 100 * frame.ownShare,
                          frame.share * measurement.pythonSeconds()});
  return sheet;
}

} // namespace

Sheet hostSheet(const Measurement &measurement) {
  Sheet sheet{
      "host", "Host and Device", {"Breakdown", "Time in nsec", "Time in sec", "Percentage"}};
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
  const HostProfile python = measurement.python.value_or(HostProfile());
  const double weight = weightOfSections(measurement.report);
  add("TOTAL", measurement.totalSeconds());
  add("SAMBA", python.sambaSeconds);
  add("PYTHON TO C", python.bindingSeconds);
  add("RUN SETUP", weight * measurement.secondsOf(setupCycles));
  add("RUN HW", weight * measurement.secondsOf(executionCycles));
  add("XFER", measurement.report.transferSeconds);
  add("ARGINS", weight * measurement.secondsOf(argumentCycles));
  add("CONV FUNC", python.conversionSeconds);
  if (const std::optional<ReductionReport> &reduction = measurement.report.reduction)
    add("REDUCE", measurement.secondsOf(reduction->exposedCycles));
  if (const double cycles = waitingCycles(measurement.report); cycles > 0)
    add("WAIT", measurement.secondsOf(cycles));
  return sheet;
}

std::vector<Sheet> stepSheets(const Measurement &measurement) {
  return {sectionSheet(measurement), launchSheet(measurement), sourceSheet(measurement.report),
          pcieSheet(measurement),    tensorSheet(measurement), pythonSheet(measurement),
          gapSheet(measurement),     whatIfSheet(measurement), chipSheet(measurement),
          transferSheet(measurement)};
}

} // namespace sn
