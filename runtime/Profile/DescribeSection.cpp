#include "runtime/Base/Text.h"
#include "runtime/Profile/Describe.h"
#include "runtime/Profile/Names.h"
#include "runtime/Profile/Table.h"

namespace sn {
namespace {

/// `pcu(2,4)`, or `ag(2,0)#1` as several address generators share a site.
std::string formatUnit(const Fabric &fabric, Seat seat) {
  std::optional<UnitKind> kind = fabric.kindAt(seat);
  if (kind == UnitKind::Pcu || kind == UnitKind::Pmu)
    return (kind == UnitKind::Pcu ? "pcu" : "pmu") + formatSite(seat.site);
  return fmt::format("{}{}#{}", kind ? "ag" : "nothing", formatSite(seat.site), seat.index);
}

std::string formatRange(Range range) { return fmt::format("{}:{}", range.begin, range.end); }

std::string formatLoops(const Kernel &kernel) {
  std::vector<std::string> loops;
  loops.reserve(kernel.loops.size());
  for (const Loop &loop : kernel.loops)
    loops.push_back(fmt::format("{}{}/{}{}", loop.extent.empty() ? "" : loop.extent + "<=",
                                loop.size, loop.block, loop.reduced ? "r" : ""));
  return join(loops, " ");
}

std::string describeStageUnits(const Fabric &fabric, const Section &section) {
  Table table({"UNIT", "STAGE", "KIND", "LOOPS", "COUNTERS"});
  for (const StageUnit &unit : section.units) {
    const Kernel &kernel = section.kernels[unit.kernel];
    std::vector<std::string> counters;
    counters.reserve(unit.share.size());
    for (Range range : unit.share)
      counters.push_back(formatRange(range));
    table.addRow({formatUnit(fabric, unit.seat), section.stages[unit.stage].name,
                  std::string(nameOf(kernel.kind)), formatLoops(kernel), join(counters, " ")});
  }
  return "PCUs and address generators; a loop is size/block, with r if it is reduced\n" +
         table.render();
}

std::string describePmus(const Fabric &fabric, const Section &section) {
  Table table({"UNIT", ">BUFFER", "TYPE", ">DEPTH", "ELEMENTS"});
  for (const Pmu &pmu : section.pmus)
    table.addRow({formatUnit(fabric, {pmu.site}), std::to_string(pmu.buffer),
                  std::string(nameOf(pmu.type)), std::to_string(pmu.depth),
                  formatRange(pmu.addresses)});
  return "PMUs\n" + table.render();
}

std::string describeRoutes(const Fabric &fabric, const Section &section) {
  std::multimap<int64_t, const SwitchSetting *> byFlow;
  for (const SwitchSetting &setting : section.switches)
    byFlow.emplace(setting.flow, &setting);

  Table table({">FLOW", "SWITCH", "FROM", "TO"});
  for (auto [flow, setting] : byFlow) {
    auto formatPort = [&, site = setting->site](const SwitchPort &port) {
      return port.link ? std::string(compassName(*port.link))
                       : fmt::format("{}.{}", formatUnit(fabric, {site, port.seat}), port.port);
    };
    std::vector<std::string> exits;
    exits.reserve(setting->to.size());
    for (const SwitchPort &port : setting->to)
      exits.push_back(formatPort(port));
    table.addRow({std::to_string(flow), formatSite(setting->site), formatPort(setting->from),
                  join(exits, " ")});
  }
  return "Routes; a port is a link or unit.number\n" + table.render();
}

} // namespace

std::string describeSection(const Program &program, std::string_view name) {
  const Section &section = findSection(program.sections, name);
  Fabric fabric = program.fabric();
  std::string text = fmt::format("Section {}; a site is (row,column)\n", printable(section.name));
  for (auto describe : {describeStageUnits, describePmus, describeRoutes})
    text += '\n' + describe(fabric, section);
  return text;
}

} // namespace sn
