// Follows the switch settings from every source, and compares what arrives with what is needed.

#include "runtime/Program/LegalityRules.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

namespace sn::legality {
namespace {

/// An input or output port of a unit in use.
struct Port {
  Site site;
  bool onPmu = false;
  /// Its stage or buffer.
  int64_t group = 0;
  int number = 0;
  /// What a PMU holds, or what a stage's unit touches through this port.
  Range addresses;
  /// Only of a stage's unit.
  const Access *access = nullptr;
  /// The ports that it is joined to, and how many of them have addresses in common with it.
  int64_t partners = 0;
  int64_t overlappingPartners = 0;
  /// The last walk that reached it.
  size_t walk = 0;
};

/// Where a unit's ports are in the list of all.
struct UnitPorts {
  size_t firstInput = 0;
  size_t firstOutput = 0;
  size_t end = 0;
  /// The numbers that the switch knows the first of them by.
  FirstPorts numbers;
};

/// A setting, with its outputs looked up.
struct Junction {
  std::vector<size_t> next;
  std::vector<size_t> sinks;
  size_t walk = 0;
};

class RouteChecker {
public:
  RouteChecker(const Fabric &fabric, const Section &section, const Buffers &buffers,
               Violations &violations)
      : fabric(fabric), section(section), settings(section.switches), buffers(buffers),
        violations(violations), junctions(settings.size()) {}

  void run() {
    for (auto step : {&RouteChecker::listPorts, &RouteChecker::indexSettings,
                      &RouteChecker::resolveSettings, &RouteChecker::walkFromSources,
                      &RouteChecker::checkDelivery, &RouteChecker::checkEverySettingIsUsed})
      if (!violations.any())
        (this->*step)();
  }

private:
  /// A stage's or a buffer's side of a connection.
  using End = std::pair<int64_t, int>;

  void listPorts() {
    for (const StageUnit &unit : section.units) {
      const Kernel &kernel = section.kernels[unit.kernel];
      const auto add = [&](const std::vector<Access> &accesses, bool firstIsOffChip) {
        const size_t first = ports.size();
        for (int number = 0; const Access &access : accesses) {
          Port &port = ports.emplace_back(Port{unit.seat.site, false, unit.stage, number++});
          if (port.number == 0 && firstIsOffChip)
            continue;
          port.access = &access;
          port.addresses = touchedAddresses(kernel, access, unit.share);
        }
        return first;
      };
      units.emplace(unit.seat, UnitPorts{add(kernel.inputs, kernel.readsOffChip(0)),
                                         add(kernel.outputs, kernel.writesOffChip()), ports.size(),
                                         unit.ports});
    }
    // A PMU has as many outputs as it can have readers, but only those named are worth listing.
    std::map<Site, int> lastOutput;
    for (const SwitchSetting &setting : settings)
      if (!setting.from.link && setting.from.port < fabric.arch().pmu.readers)
        lastOutput[setting.site] = std::max(lastOutput[setting.site], setting.from.port);
    for (const Pmu &pmu : section.pmus) {
      const size_t first = ports.size();
      ports.push_back({pmu.site, true, pmu.buffer, 0, pmu.addresses});
      for (int number = 0; number <= lastOutput[pmu.site]; ++number)
        ports.push_back({pmu.site, true, pmu.buffer, number, pmu.addresses});
      units.emplace(Seat{pmu.site, 0}, UnitPorts{first, first + 1, ports.size()});
    }
  }

  std::optional<size_t> findPort(Site site, SwitchPort port, bool output) const {
    for (auto [unit, last] = units.equal_range({site, port.seat}); unit != last; ++unit) {
      const auto [firstInput, firstOutput, end, numbers] = unit->second;
      const int number = port.port - (output ? numbers.output : numbers.input);
      const size_t index = (output ? firstOutput : firstInput) + static_cast<size_t>(number);
      if (number >= 0 && index < (output ? end : firstOutput) &&
          (ports[index].onPmu || ports[index].access))
        return index;
    }
    return std::nullopt;
  }

  size_t linkInto(Site site, Direction from) const {
    return 4 * static_cast<size_t>(site.row * fabric.columns() + site.column) +
           static_cast<size_t>(from);
  }

  void indexSettings() {
    arrivals.resize(4 * static_cast<size_t>(fabric.rows() * fabric.columns()));
    std::set<size_t> sending;
    for (size_t index = 0; index < settings.size(); ++index) {
      const auto &[site, flow, from, to] = settings[index];
      if (!fabric.contains(site)) {
        violations.add("there is no switch at {}", formatSite(site));
      } else if (from.link) {
        if (!arrivals[linkInto(site, *from.link)].emplace(flow, index).second)
          violations.add("the switch at {} has two settings for flow {} on one link",
                         formatSite(site), flow);
        if (std::ssize(arrivals[linkInto(site, *from.link)]) ==
            fabric.arch().network.flowsPerLink + 1)
          violations.add("a link into {} carries more than {} flows", formatSite(site),
                         fabric.arch().network.flowsPerLink);
      } else if (const std::optional<size_t> port = findPort(site, from, true)) {
        sources.emplace_back(*port, index);
        if (!sending.insert(*port).second)
          violations.add("output port {} at {} is in two streams", from.port, formatSite(site));
      } else {
        violations.add("flow {} starts at {} on output port {}, which is not in use", flow,
                       formatSite(site), from.port);
      }
    }
  }

  void resolveOutput(const SwitchSetting &setting, SwitchPort to, Junction &junction) {
    if (!to.link) {
      if (const std::optional<size_t> port = findPort(setting.site, to, false))
        return junction.sinks.push_back(*port);
      return violations.add("flow {} ends at {} on input port {}, which is not in use",
                            setting.flow, formatSite(setting.site), to.port);
    }
    const std::optional<Site> next = fabric.neighbour(setting.site, *to.link);
    if (!next)
      return violations.add("flow {} leaves the mesh at {}", setting.flow,
                            formatSite(setting.site));
    const auto &flows = arrivals[linkInto(*next, opposite(*to.link))];
    if (const auto found = flows.find(setting.flow); found != flows.end())
      return junction.next.push_back(found->second);
    violations.add("flow {} has a dead end at {}", setting.flow, formatSite(*next));
  }

  void resolveSettings() {
    for (size_t index = 0; index < settings.size(); ++index) {
      const SwitchSetting &setting = settings[index];
      if (setting.to.empty())
        violations.add("flow {} has a dead end at {}", setting.flow, formatSite(setting.site));
      for (SwitchPort to : setting.to)
        resolveOutput(setting, to, junctions[index]);
    }
  }

  /// Records that a stage's port and a buffer's are joined, which neither may be to any other.
  void join(const Port &source, const Port &sink) {
    if (source.onPmu == sink.onPmu)
      return violations.add("a stream from {} to {} does not join a stage and a buffer",
                            formatSite(source.site), formatSite(sink.site));
    const End from{source.group, source.number};
    const End to{sink.group, sink.number};
    auto &[sinkOf, sourceOf] = source.onPmu ? reads : writes;
    if (sinkOf.emplace(from, to).first->second != to ||
        sourceOf.emplace(to, from).first->second != from)
      violations.add("the stream from {} to {} joins ports that belong to other connections",
                     formatSite(source.site), formatSite(sink.site));
  }

  void deliver(Port &source, Port &sink, size_t walk, const Port *&previous) {
    if (std::exchange(sink.walk, walk) == walk)
      violations.add("data from {} reaches {} twice", formatSite(source.site),
                     formatSite(sink.site));
    if (!previous || std::tie(previous->onPmu, previous->group, previous->number) !=
                         std::tie(sink.onPmu, sink.group, sink.number))
      join(source, sink);
    previous = &sink;
    const int overlap = source.addresses.overlaps(sink.addresses) ? 1 : 0;
    for (Port *port : {&source, &sink}) {
      ++port->partners;
      port->overlappingPartners += overlap;
    }
  }

  void walkFromSources() {
    std::vector<size_t> pending;
    for (size_t walk = 1; walk <= sources.size() && !violations.any(); ++walk) {
      const auto [source, first] = sources[walk - 1];
      const Port *previous = nullptr;
      for (pending.assign({first}); !pending.empty();) {
        const size_t index = pending.back();
        pending.pop_back();
        Junction &junction = junctions[index];
        if (std::exchange(junction.walk, walk) == walk)
          return violations.add("flow {} loops, or reaches {} twice", settings[index].flow,
                                formatSite(settings[index].site));
        for (size_t next : junction.next)
          pending.push_back(next);
        for (size_t sink : junction.sinks)
          deliver(ports[source], ports[sink], walk, previous);
      }
    }
  }

  void checkStagePort(const Port &port, bool output) {
    const std::string_view side = output ? "output" : "input";
    if (port.partners == 0)
      return violations.add("{} port {} of the unit at {} is not connected", side, port.number,
                            formatSite(port.site));
    const int64_t buffer =
        (output ? writes.sinkOf : reads.sourceOf).at({port.group, port.number}).first;
    const std::vector<const Pmu *> &pmus = buffers.at(buffer);
    if (port.access->type != pmus.back()->type ||
        elementCount(port.access->shape) > pmus.back()->addresses.end)
      return violations.add("{} {} of stage {} does not match the type or size of buffer {}", side,
                            port.number, port.group, buffer);
    if (port.addresses.size() == 0)
      return;
    const auto needed =
        std::ranges::partition_point(
            pmus, [&](const Pmu *pmu) { return pmu->addresses.begin < port.addresses.end; }) -
        std::ranges::partition_point(
            pmus, [&](const Pmu *pmu) { return pmu->addresses.end <= port.addresses.begin; });
    if (port.overlappingPartners != needed)
      violations.add("{} port {} of the unit at {} is joined to {} of the {} PMUs that it touches",
                     side, port.number, formatSite(port.site), port.overlappingPartners, needed);
  }

  void checkDelivery() {
    for (const auto &[seat, unit] : units) {
      if (ports[unit.firstInput].onPmu && ports[unit.firstInput].partners == 0)
        violations.add("nothing writes the PMU at {}", formatSite(seat.site));
      for (size_t index = unit.firstInput; index < unit.end; ++index)
        if (ports[index].access)
          checkStagePort(ports[index], index >= unit.firstOutput);
    }
  }

  void checkEverySettingIsUsed() {
    for (size_t index = 0; index < settings.size(); ++index)
      if (junctions[index].walk == 0)
        violations.add("no source feeds flow {} at {}", settings[index].flow,
                       formatSite(settings[index].site));
  }

  const Fabric &fabric;
  const Section &section;
  const std::vector<SwitchSetting> &settings;
  const Buffers &buffers;
  Violations &violations;

  std::vector<Port> ports;
  std::multimap<Seat, UnitPorts> units;
  /// Per link into a switch, the setting of each flow.
  std::vector<std::map<int64_t, size_t>> arrivals;
  /// Output ports, each with its setting.
  std::vector<std::pair<size_t, size_t>> sources;
  /// Per setting.
  std::vector<Junction> junctions;
  struct {
    std::map<End, End> sinkOf;
    std::map<End, End> sourceOf;
  } reads, writes;
};

} // namespace

void checkRoutes(const Fabric &fabric, const Section &section, const Buffers &buffers,
                 Violations &violations) {
  RouteChecker(fabric, section, buffers, violations).run();
}

} // namespace sn::legality
