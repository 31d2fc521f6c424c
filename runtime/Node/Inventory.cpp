#include "runtime/Node/Inventory.h"

#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Node/Faults.h"
#include "runtime/Node/Monitor.h"
#include "runtime/Node/RuntimeLog.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

namespace sn {
namespace {

/// A chip's description has only totals. They are shown as DDR4-3200 channels and one x16 link.
constexpr double channelGigabytesPerSecond = 25.6;
constexpr double maxChannels = 64;
constexpr int pcieLanes = 16;

using DescribePart = std::function<void(Json &part, int64_t number)>;

/// Parts named `KIND_0`, `KIND_1` and so on.
Json listParts(const char *label, std::string_view kind, int64_t count,
               const DescribePart &describe) {
  Json parts = Json::array();
  for (int64_t number = 0; number < count; ++number) {
    parts.push_back({{label, fmt::format("{}_{}", kind, number)}});
    describe(parts.back(), number);
  }
  return parts;
}

int64_t rdusOfXrdu(const NodeConfig &node, int64_t xrdu) {
  return std::min(chipsPerXrdu, node.rdus - xrdu * chipsPerXrdu);
}

/// `describeRdu` gets the RDU's number in the whole node.
Json describeNode(const NodeConfig &node, const Json &facts, const DescribePart &describeRdu) {
  Json tree = {
      {"Timestamp", timestamp()}, {"Platform Name", node.platformName()}, {"Node Name", "NODE"}};
  tree.update(facts);
  const int64_t xrdus = ceilDiv(node.rdus, chipsPerXrdu);
  tree["XRDUS"] = listParts("XRDU Name", "XRDU", xrdus, [&](Json &part, int64_t xrdu) {
    part["RDUS"] = listParts("RDU name", "RDU", rdusOfXrdu(node, xrdu), [&](Json &rdu, int64_t at) {
      describeRdu(rdu, xrdu * chipsPerXrdu + at);
    });
  });
  return tree;
}

std::string formatGigabytes(double size) { return fmt::format("{:.1f} GB", size); }

void describeChip(Json &rdu, const Arch &chip) {
  rdu["Serial Number"] = "N/A";
  rdu["TILES"] = listParts("TILE Name", "TILE", chip.tiles,
                           [](Json &tile, int64_t) { tile["Serial Number"] = "N/A"; });
  rdu["PCIES"] = listParts("PCIE Name", "PCIE", 1, [&](Json &link, int64_t) {
    link["Bandwidth"] = fmt::format("{:g} GB/s", chip.pcie.gigabytesPerSecond);
    link["Speed"] = fmt::format("{:g} GT/s", chip.pcie.gigabytesPerSecond * 8 / pcieLanes);
    link["Width"] = pcieLanes;
  });
  const double channels = std::clamp(
      std::round(chip.ddr.gigabytesPerSecond / channelGigabytesPerSecond), 1.0, maxChannels);
  const int64_t count = chip.ddr.capacityGib > 0 ? std::llround(channels) : 0;
  rdu["DDRCHS"] = listParts("DDR CH Name", "DDRCH", count, [&](Json &channel, int64_t) {
    channel["DIMMS"] = listParts("DIMM Name", "DIMM", 1, [&](Json &dimm, int64_t) {
      dimm["Size"] = formatGigabytes(chip.ddr.capacityGib / channels);
    });
  });
  if (chip.hbm.capacityGib > 0)
    rdu["HBM Size"] = formatGigabytes(chip.hbm.capacityGib);
}

std::string processorName() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);)
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != line.npos)
      return line.substr(colon + 2);
  return "N/A";
}

void appendTree(std::string &text, const Json &tree, size_t depth) {
  const auto addLine = [&](size_t level, std::string_view label, const Json &value) {
    text += fmt::format("{:{}}{}: {}\n", "", 4 * level, label,
                        value.is_string() ? printable(value.get<std::string>()) : dumpJson(value));
  };
  size_t level = depth;
  for (const auto &[label, value] : tree.items()) {
    if (value.is_array()) {
      addLine(depth + 1, "Number of " + label, value.size());
      for (const Json &part : value)
        appendTree(text, part, depth + 1);
    } else {
      addLine(level, label, value);
    }
    // A part's members stand under its name.
    level = depth == 0 ? 0 : depth + 1;
  }
}

} // namespace

Json describeHardware(const NodeFolder &folder) {
  const NodeConfig node = readNodeConfig(folder);
  const Json facts = {{"Simulated by", fmt::format("OpenRDU {}", version())},
                      {"Node Folder", folder.path().string()},
                      {"Runtime Log", RuntimeLog(folder, [](auto &) {}).path().string()},
                      {"Lend After (s)", node.lendAfterSeconds}};
  Json tree = describeNode(node, facts, [&](Json &rdu, int64_t) { describeChip(rdu, node.chip); });
  for (int64_t xrdu = 0; Json &part : tree["XRDUS"]) {
    part[fmt::format("Total XRDU_{} memory size (GB)", xrdu)] =
        node.chip.ddr.capacityGib * rdusOfXrdu(node, xrdu);
    ++xrdu;
  }
  return tree;
}

Json describeState(const NodeFolder &folder) {
  const NodeSample sample = sampleNode(folder);
  const std::vector<TileUse> tiles = measureTiles(sample, sample);
  const std::vector<Fault> faults = readActiveFaults(folder);
  const Json facts = {{"Tiles in use", countHeld(tiles)}, {"Active Faults", faults.size()}};
  const int64_t perRdu = sample.node.chip.tiles;
  return describeNode(sample.node, facts, [&](Json &rdu, int64_t number) {
    rdu["Health"] =
        std::ranges::count(faults, rduName(number), &Fault::rdu) > 0 ? "faulted" : "perfect";
    rdu["TILES"] = listParts("TILE Name", "TILE", perRdu, [&](Json &tile, int64_t at) {
      const std::optional<TileOwner> &owner = tiles[number * perRdu + at].owner;
      tile["Status"] = owner ? "in use" : "free";
      if (owner)
        tile.update({{"PID", *owner->pid}, {"User", owner->user}, {"Command", owner->command}});
    });
  });
}

Json describeHost() {
  utsname system{};
  uname(&system);
  const double memoryBytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return {{"Timestamp", timestamp()},
          {"Host Name", system.nodename},
          {"Kernel", fmt::format("{} {}", system.sysname, system.release)},
          {"Architecture", system.machine},
          {"CPU Model", processorName()},
          {"Number of CPUS", sysconf(_SC_NPROCESSORS_ONLN)},
          {"Memory Size", formatGigabytes(memoryBytes / 0x1p30)},
          {"OpenRDU Version", version()}};
}

std::string formatInventory(const Json &tree) {
  std::string text;
  appendTree(text, tree, 0);
  return text;
}

} // namespace sn
