#include "lib/Emit/Plot/Svg.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Collectives.h"
#include "runtime/Program/SeatCounts.h"
#include "sn/Emit/Plot.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace sn {
namespace {

using plot::colourOf;
using plot::margin;

constexpr size_t maxPeriod = 128;
constexpr int headerHeight = 76;
constexpr int arcsWidth = 130;
constexpr int boxLeft = margin + arcsWidth;
constexpr int boxWidth = 560;
constexpr int boxHeight = 44;
constexpr int rowPitch = 66;

struct Call {
  int64_t section = 0;
  std::span<const Region> arguments;
};

/// `period` calls, made `count` times over.
struct Repeat {
  size_t period = 1;
  size_t count = 1;
};

/// The repeat at the start of `calls` that covers most of them.
Repeat findRepeat(std::span<const Call> calls) {
  Repeat best;
  for (size_t period = 1; period <= std::min(maxPeriod, calls.size() / 2); ++period) {
    size_t end = period;
    while (end < calls.size() && calls[end].section == calls[end - period].section)
      ++end;
    const size_t count = end / period;
    if (count > 1 && count * period > best.count * best.period)
      best = {period, count};
  }
  return best;
}

std::set<int64_t> findWrittenArguments(const Section &section) {
  std::set<int64_t> written;
  for (const StageUnit &unit : section.units)
    if (section.kernels[unit.kernel].writesOffChip())
      written.insert(unit.argument);
  return written;
}

std::string listNames(std::span<const DeviceTensor> tensors) {
  std::vector<std::string> names;
  for (const DeviceTensor &tensor : tensors)
    names.push_back(fmt::format("{} {}", tensor.name, formatShape(tensor.shape)));
  return join(names);
}

std::vector<std::string> listCollectives(const Program &program) {
  std::vector<std::string> lines;
  for (const Section &section : program.sections)
    for (const auto &[kind, bytes] : findCollectives(section))
      lines.push_back(fmt::format("{}: {}, {}", section.name, kind, formatBytes(bytes)));
  return lines;
}

/// Layers that differ only in their numbers share a line.
std::vector<std::string> listShardings(const Program &program) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const Resident &resident : program.residents) {
    const std::string shapes = fmt::format(" {} as {}", formatShape(resident.tensor.shape),
                                           formatShape(resident.onChip().shape));
    std::string family = resident.tensor.name;
    std::erase_if(family, [](char letter) { return letter >= '0' && letter <= '9'; });
    if (resident.sharding.divides() && seen.insert(family + shapes).second)
      lines.push_back(resident.tensor.name + shapes);
  }
  return lines;
}

/// The inputs take the first row, and the outputs the last.
class SectionGraphPlot {
public:
  SectionGraphPlot(const Program &program, const Graph &graph) : program(program), graph(graph) {
    for (const Launch &launch : graph.launches)
      for (const std::vector<Region> &arguments : launch.iterations)
        calls.push_back({launch.section, arguments});
  }

  std::string draw() {
    svg.text(margin, margin + 12, "title", program.name, 60);
    svg.text(margin, margin + 32, "note",
             fmt::format("{} calls of {} sections in {} launches, on {}", calls.size(),
                         program.sections.size(), graph.launches.size(), program.arch.name));
    svg.add(R"(<marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" )"
            R"(markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z" fill="#59636e"/></marker>)");
    drawBox("inputs", "", listNames(graph.inputs), "#f0f2f4", "#9aa4ae");
    drawCalls();
    const int outputRow = rows;
    drawBox("outputs", "", listNames(graph.outputs), "#f0f2f4", "#9aa4ae");
    for (const auto &[from, to] : findDependences(outputRow))
      drawDependence(from, to);
    int bottom = topOf(rows);
    drawList("Collectives, with what each chip receives", listCollectives(program), bottom);
    drawList("Tensors that the chips divide", listShardings(program), bottom);
    return svg.finish(boxLeft + boxWidth + 90, bottom);
  }

private:
  static int topOf(int row) { return headerHeight + row * rowPitch; }

  void drawBox(std::string_view name, std::string_view figures, std::string_view contents,
               std::string_view fill, std::string_view stroke) {
    const int top = topOf(rows++);
    svg.add(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="6" fill="{}" stroke="{}"/>)", boxLeft,
            top, boxWidth, boxHeight, fill, stroke);
    svg.text(boxLeft + 12, top + 18, "name", name, 32);
    svg.text(boxLeft + 290, top + 18, "note", figures);
    svg.text(boxLeft + 12, top + 35, "", contents, 80);
  }

  void drawList(std::string_view heading, std::span<const std::string> lines, int &top) {
    constexpr int linePitch = 17;
    if (lines.empty())
      return;
    svg.text(margin, top += linePitch, "name", heading);
    for (const std::string &line : lines)
      svg.text(margin, top += linePitch, "", line, 110);
    top += linePitch;
  }

  void drawSection(int64_t index) {
    const Section &section = program.sections[index];
    drawBox(section.name,
            fmt::format("{}, {} stages, {} PCUs, {} PMUs", nameOf(section.type),
                        section.stages.size(), countSeats(section).pcus, section.pmus.size()),
            plot::summarize(section.operators), colourOf(index, 0.92), colourOf(index, 0.42));
  }

  void drawCalls() {
    while (rowOfCall.size() < calls.size()) {
      const std::span<const Call> rest = std::span(calls).subspan(rowOfCall.size());
      const Repeat repeat = findRepeat(rest);
      for (size_t call = 0; call < repeat.count * repeat.period; ++call)
        rowOfCall.push_back(rows + static_cast<int>(call % repeat.period));
      const int top = topOf(rows);
      for (const Call &call : rest.first(repeat.period))
        drawSection(call.section);
      if (repeat.count == 1)
        continue;
      const int height = topOf(rows - 1) + boxHeight - top;
      svg.add(R"(<path d="M{} {}h8v{}h-8" fill="none" stroke="#59636e" stroke-width="1.5"/>)",
              boxLeft + boxWidth + 8, top, height);
      svg.text(boxLeft + boxWidth + 24, top + height / 2.0 + 6, "title",
               fmt::format("×{}", repeat.count));
    }
  }

  /// Pairs of rows: the last to write a region, and one that then reads it.
  std::set<std::pair<int, int>> findDependences(int outputRow) const {
    std::vector<std::set<int64_t>> written;
    std::ranges::transform(program.sections, std::back_inserter(written), findWrittenArguments);
    std::set<std::pair<int, int>> dependences;
    std::map<Region, int> writers;
    const auto read = [&](const Region &region, int row) {
      if (const auto writer = writers.find(region); writer != writers.end() && region.bytes > 0)
        dependences.emplace(writer->second, row);
    };
    for (const DeviceTensor &input : graph.inputs)
      writers[input.region] = 0;
    for (size_t index = 0; index < calls.size(); ++index) {
      const auto &[section, arguments] = calls[index];
      for (int64_t argument = 0; argument < std::ssize(arguments); ++argument)
        if (!written[section].contains(argument))
          read(arguments[argument], rowOfCall[index]);
      for (int64_t argument : written[section])
        writers[arguments[argument]] = rowOfCall[index];
    }
    for (const DeviceTensor &output : graph.outputs)
      read(output.region, outputRow);
    return dependences;
  }

  /// One that goes upwards is carried to the next repeat, and is dashed.
  void drawDependence(int from, int to) {
    const double bulge = std::min<double>(arcsWidth, 26 * std::sqrt(std::abs(to - from) + 1));
    const std::string path =
        to == from + 1
            ? fmt::format("M{} {}V{}", boxLeft + boxWidth / 2, topOf(from) + boxHeight, topOf(to))
            : fmt::format("M{0} {1}C{2:g} {1} {2:g} {3} {0} {3}", boxLeft, topOf(from) + 32,
                          boxLeft - bulge, topOf(to) + 12);
    svg.add(R"svg(<path d="{}" fill="none" stroke="#59636e" marker-end="url(#head)"{}/>)svg", path,
            to <= from ? R"( stroke-dasharray="4 3")" : "");
  }

  const Program &program;
  const Graph &graph;
  std::vector<Call> calls;
  std::vector<int> rowOfCall;
  int rows = 0;
  plot::Svg svg;
};

} // namespace

std::string plotSectionGraph(const Program &program, const Graph &graph) {
  return SectionGraphPlot(program, graph).draw();
}

} // namespace sn
