#include "test/unit/Sim/ProgramBuilder.h"

#include "runtime/Arch/ArchLoader.h"

#include <algorithm>
#include <utility>

namespace sn::test {
namespace {

std::vector<Range> shareOf(const StageSpec &spec, int64_t unit) {
  std::vector<Range> share;
  for (size_t loop = 0; loop < spec.kernel.loops.size(); ++loop) {
    const int64_t block = spec.kernel.loops[loop].block;
    const int64_t parts = spec.split.empty() ? 1 : spec.split[loop];
    const int64_t part = unit % parts;
    share.push_back({part * block / parts, (part + 1) * block / parts});
    unit /= parts;
  }
  return share;
}

Direction towards(Site from, Site to) {
  if (from.column != to.column)
    return from.column < to.column ? Direction::East : Direction::West;
  return from.row < to.row ? Direction::South : Direction::North;
}

} // namespace

Arch testChip() {
  return {.name = "test",
          .clockGhz = 1,
          .tiles = 1,
          .dies = 1,
          .tile = {.rows = 8, .columns = 8, .addressGenerators = 16},
          .pcu = {.lanes = 4,
                  .stages = 4,
                  .passes = 16,
                  .inputPorts = 4,
                  .outputPorts = 4,
                  .fp32Rate = 0.5},
          .pmu = {.capacityKib = 64, .readPorts = 2, .readers = 4},
          .network = {.hopCycles = 2, .vectorBytes = 16, .vectorsPerLink = 1, .flowsPerLink = 64},
          .ddr = {.capacityGib = 64, .gigabytesPerSecond = 64, .latencyNs = 10, .burstBytes = 16},
          .hbm = {.latencyNs = 10, .burstBytes = 16},
          .launch = {.dispatchUs = 1, .programLoadUs = 2, .argumentLoadUs = 3, .loops = true},
          .pcie = {.gigabytesPerSecond = 1},
          .chipLink = {.gigabytesPerSecond = 1, .ports = 1, .latencyNs = 1},
          .cost = defaultsOfArch().cost};
}

Access accessOf(Shape shape, const std::vector<size_t> &loopOfDim, size_t loopCount,
                int64_t level) {
  Access access{.shape = std::move(shape), .level = level};
  for (const size_t loop : loopOfDim)
    access.indices.emplace_back(Affine{0, Shape(loopCount)}).coefficients[loop] = 1;
  return access;
}

Kernel transferOf(KernelKind kind, const Shape &tensor, const Shape &block,
                  const std::vector<Loop> &outer, const std::vector<int> &dimOfLoop) {
  Kernel kernel{.kind = kind};
  for (const Loop &loop : outer)
    kernel.loops.push_back({loop.trips(), 1});
  std::vector<size_t> inner;
  for (const int64_t size : block) {
    inner.push_back(kernel.loops.size());
    kernel.loops.push_back({size, size});
  }
  const Access slot = accessOf(block, inner, kernel.loops.size(), std::ssize(outer));
  Access array = accessOf(tensor, inner, kernel.loops.size(), 0);
  for (size_t loop = 0; loop < outer.size(); ++loop)
    if (dimOfLoop[loop] >= 0)
      array.indices[dimOfLoop[loop]].coefficients[loop] = block[dimOfLoop[loop]];
  for (size_t dim = 0; dim < tensor.size(); ++dim)
    if (tensor[dim] % block[dim] != 0)
      array.guards.push_back({array.indices[dim], tensor[dim]});
  kernel.inputs = {kernel.writesOffChip() ? slot : array};
  kernel.outputs = {kernel.writesOffChip() ? array : slot};
  return kernel;
}

ScalarProgram selfOperation(Opcode opcode) { return {{DType::F32}, {{opcode}}, {1}}; }

ProgramBuilder::ProgramBuilder(const Arch &arch)
    : program{.name = "test",
              .arch = arch,
              .sections = {{.name = "only", .operators = {{"op", "", "model.py:7"}}}},
              .graphs = {{.name = "main", .launches = {{0, {{}}}}}}} {}

DeviceTensor ProgramBuilder::allocate(std::string name, Shape shape, DType type) {
  const Region region{Memory::Ddr, nextAddress, elementCount(shape) * byteWidth(type)};
  nextAddress += roundUp(region.bytes, 64);
  program.graphs[0].launches[0].iterations[0].push_back(region);
  return {std::move(name), type, std::move(shape), region};
}

int64_t ProgramBuilder::input(std::string name, Shape shape, DType type) {
  program.graphs[0].inputs.push_back(allocate(std::move(name), std::move(shape), type));
  return program.sections[0].argumentCount++;
}

int64_t ProgramBuilder::output(std::string name, Shape shape) {
  program.graphs[0].outputs.push_back(allocate(std::move(name), std::move(shape), DType::F32));
  return program.sections[0].argumentCount++;
}

int64_t ProgramBuilder::resident(std::string name, Shape shape, bool updated) {
  program.residents.push_back(
      {.tensor = allocate(std::move(name), std::move(shape), DType::F32), .updated = updated});
  return program.sections[0].argumentCount++;
}

Seat ProgramBuilder::take(UnitKind kind, std::optional<Seat> wanted) {
  std::vector<Seat> seats = program.fabric().seats(kind);
  if (scatter)
    scatter->shuffle(seats);
  return taken.emplace_back(wanted ? *wanted : *std::ranges::find_if(seats, [&](Seat seat) {
    return std::ranges::find(taken, seat) == taken.end();
  }));
}

int64_t ProgramBuilder::buffer(int64_t elements, int64_t depth, int64_t pmus,
                               std::optional<Site> site, DType type) {
  const int64_t index = std::ssize(readers);
  readers[index] = 0;
  const int64_t part = ceilDiv(elements, pmus);
  for (int64_t begin = 0; begin < elements; begin += part) {
    const Seat seat = take(UnitKind::Pmu, site ? std::optional(Seat{*site}) : std::nullopt);
    program.sections[0].pmus.push_back(
        {seat.site, index, type, {begin, std::min(begin + part, elements)}, depth});
  }
  return index;
}

void ProgramBuilder::route(Seat source, int sourcePort, const std::vector<Seat> &sinks,
                           int sinkPort) {
  std::map<Site, SwitchSetting> tree;
  for (const Seat sink : sinks) {
    SwitchPort from{std::nullopt, source.index, sourcePort};
    for (Site site = source.site;;) {
      const SwitchPort exit = site == sink.site ? SwitchPort{std::nullopt, sink.index, sinkPort}
                                                : SwitchPort{towards(site, sink.site)};
      auto &exits = tree.try_emplace(site, SwitchSetting{site, flows, from}).first->second.to;
      if (std::ranges::find(exits, exit) == exits.end())
        exits.push_back(exit);
      if (!exit.link)
        break;
      site = program.fabric().neighbour(site, *exit.link).value_or(site);
      from = {opposite(*exit.link)};
    }
  }
  for (const auto &[site, setting] : tree)
    program.sections[0].switches.push_back(setting);
  ++flows;
}

void ProgramBuilder::connect(const Kernel &kernel, size_t port, int64_t buffer,
                             std::span<const StageUnit> units) {
  const size_t inputs = kernel.inputs.size();
  const Access &access = port < inputs ? kernel.inputs[port] : kernel.outputs[port - inputs];
  std::map<Seat, std::vector<Seat>> sinksOf;
  for (const StageUnit &unit : units)
    for (const Pmu &pmu : program.sections[0].pmus)
      if (pmu.buffer == buffer &&
          pmu.addresses.overlaps(touchedAddresses(kernel, access, unit.share)))
        sinksOf[port < inputs ? Seat{pmu.site} : unit.seat].push_back(
            port < inputs ? unit.seat : Seat{pmu.site});
  const FirstPorts first = units.front().ports;
  const int sourcePort =
      port < inputs ? readers[buffer]++ : first.output + static_cast<int>(port - inputs);
  for (const auto &[source, sinks] : sinksOf)
    route(source, sourcePort, sinks, port < inputs ? first.input + static_cast<int>(port) : 0);
}

std::vector<Seat> ProgramBuilder::takeSeats(const StageSpec &spec) {
  std::vector<Seat> seats;
  for (const StageUnit &unit : program.sections[0].units)
    if (unit.stage == spec.sharesWith && std::ssize(seats) < elementCount(spec.split))
      seats.push_back(unit.seat);
  while (std::ssize(seats) < elementCount(spec.split))
    seats.push_back(take(runsOnPcu(spec.kernel.kind) ? UnitKind::Pcu : UnitKind::AddressGenerator,
                         seats.empty() ? spec.seat : std::nullopt));
  return seats;
}

FirstPorts ProgramBuilder::freePorts(std::span<const Seat> seats) const {
  const Section &section = program.sections[0];
  FirstPorts free;
  for (const StageUnit &unit : section.units)
    if (const Kernel &kernel = section.kernels[unit.kernel];
        std::ranges::count(seats, unit.seat) > 0)
      free = {std::max(free.input, unit.ports.input + static_cast<int>(kernel.inputs.size())),
              std::max(free.output, unit.ports.output + static_cast<int>(kernel.outputs.size()))};
  return free;
}

void ProgramBuilder::stage(const StageSpec &spec) {
  Section &section = program.sections[0];
  const Kernel &kernel = spec.kernel;
  const bool hasArgument = usesMemory(kernel.kind);
  const size_t offChip = kernel.writesOffChip() ? spec.ports.size() - 1 : 0;
  const std::vector<Seat> seats = takeSeats(spec);
  std::vector<StageUnit> units;
  units.reserve(seats.size());
  for (const Seat seat : seats)
    units.push_back({seat, std::ssize(section.stages), std::ssize(section.kernels),
                     shareOf(spec, std::ssize(units)), hasArgument ? spec.ports[offChip] : 0,
                     freePorts(seats)});
  for (size_t port = 0; port < spec.ports.size(); ++port)
    if (!hasArgument || port != offChip)
      connect(kernel, port, spec.ports[port], units);
  section.units.insert(section.units.end(), units.begin(), units.end());
  section.stages.push_back({spec.name, {0}});
  section.kernels.push_back(kernel);
}

void loopLaunch(Program &program, int64_t iterations, std::optional<int64_t> copies) {
  program.sections[0].overlapsIterations = true;
  std::vector<std::vector<Region>> &all = program.graphs[0].launches[0].iterations;
  all.resize(iterations, std::vector(all[0]));
  const int64_t stride = roundUp(all[0].back().address + all[0].back().bytes, 64);
  for (int64_t iteration = 0; iteration < iterations; ++iteration)
    for (Region &region : all[iteration])
      region.address += iteration % copies.value_or(iterations) * stride;
}

void carry(Program &program, int64_t output, int64_t input, int64_t distance) {
  std::vector<std::vector<Region>> &all = program.graphs[0].launches[0].iterations;
  for (int64_t iteration = distance; iteration < std::ssize(all); ++iteration)
    all[iteration][input] = all[iteration - distance][output];
}

Program productProgram(const ProductSpec &spec, const Arch &arch) {
  const auto pick = [](const Shape &of, size_t row, size_t column) {
    return Shape{of[row], of[column]};
  };
  const std::vector<Loop> loops{{spec.sizes[0], spec.blocks[0]},
                                {spec.sizes[1], spec.blocks[1]},
                                {spec.sizes[2], spec.blocks[2], true}};
  const std::vector<Loop> outer(loops.begin(), loops.begin() + 2);
  const Shape left = pick(spec.blocks, 0, 2);
  const Shape right = pick(spec.blocks, 2, 1);
  const Shape result = pick(spec.blocks, 0, 1);
  const Access tile = accessOf(result, {0, 1}, 2, 2);

  ProgramBuilder b(arch);
  const auto buffer = [&](const Shape &slot) {
    return b.buffer(elementCount(slot), spec.depth, spec.pmus);
  };
  const Shape slots{buffer(left), buffer(right), buffer(result), buffer(result)};
  b.stage({"load x",
           transferOf(KernelKind::Load, pick(spec.sizes, 0, 2), left, loops, {0, -1, 1}),
           {b.input("x", pick(spec.sizes, 0, 2)), slots[0]}});
  b.stage({"load w",
           transferOf(KernelKind::Load, pick(spec.sizes, 2, 1), right, loops, {-1, 1, 0}),
           {b.input("w", pick(spec.sizes, 2, 1)), slots[1]}});
  b.stage({"product",
           {KernelKind::Contract,
            loops,
            {accessOf(left, {0, 2}, 3, 3), accessOf(right, {2, 1}, 3, 3)},
            {accessOf(result, {0, 1}, 3, 2)}},
           {slots[0], slots[1], slots[2]},
           spec.split});
  b.stage({"double",
           {KernelKind::Map, outer, {tile}, {tile}, {}, selfOperation(Opcode::Add)},
           {slots[2], slots[3]},
           pick(spec.split, 0, 1)});
  b.stage({"store",
           transferOf(KernelKind::Store, pick(spec.sizes, 0, 1), result, outer, {0, 1}),
           {slots[3], b.output("y", pick(spec.sizes, 0, 1))}});
  return b.program;
}

Program doublingProgram(int64_t blocks, int64_t block, int64_t depth, std::optional<Seat> pcu) {
  const Shape shape{blocks * block};
  const std::vector<Loop> loops{{shape[0], block}};
  const Access slot = accessOf({block}, {0}, 1, 1);
  ProgramBuilder b;
  const int64_t in = b.buffer(block, depth, 1, Site{0, 1});
  const int64_t out = b.buffer(block, depth, 1, Site{1, 0});
  b.stage({"load",
           transferOf(KernelKind::Load, shape, {block}, loops, {0}),
           {b.input("x", shape), in},
           {},
           Seat{{0, 0}, 1}});
  b.stage({"double",
           {KernelKind::Map, loops, {slot}, {slot}, {}, selfOperation(Opcode::Add)},
           {in, out},
           {},
           pcu.value_or(Seat{{1, 1}})});
  b.stage({"store",
           transferOf(KernelKind::Store, shape, {block}, loops, {0}),
           {out, b.output("y", shape)},
           {},
           Seat{{1, 0}, 1}});
  return b.program;
}

Program twoLoads(std::array<int, 2> rows, std::array<Site, 2> buffers, const Arch &arch) {
  ProgramBuilder b(arch);
  for (size_t load = 0; load < 2; ++load)
    b.stage({"load",
             transferOf(KernelKind::Load, {4096}, {1024}, {{4096, 1024}}, {0}),
             {b.input(load == 0 ? "a" : "b", {4096}), b.buffer(1024, 2, 1, buffers[load])},
             {},
             Seat{{rows[load], 0}, 1}});
  return b.program;
}

} // namespace sn::test
