#include "runtime/Program/Legality.h"

#include "test/unit/PlaceRoute/Pipelines.h"

#include <gmock/gmock.h>

namespace sn::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr SwitchPort north{Direction::North};
constexpr SwitchPort east{Direction::East};
constexpr SwitchPort south{Direction::South};
constexpr SwitchPort west{Direction::West};
constexpr SwitchPort unit{};
constexpr SwitchPort generator{.seat = 1};

/// Two PCUs between a load and a store, placed and routed here and not by the solvers.
///
///     load  PCU  x0   .    .
///            x1  PCU  y    .
///     store  .   .    .    .
Program makeProgram() {
  PipelineBuilder builder(8);
  builder.store(builder.map({builder.load(1, 2)}, {2, 1}, 1), 1);
  const Placement placement{{{{{0, 0}, 1}}, {{{0, 0}}, {{1, 1}}}, {{{2, 0}, 1}}},
                            {{{{0, 1}}, {{1, 0}}}, {{{1, 2}}}}};
  const Section section = configure(builder.pipeline, placement,
                                    {{{{0, 0}, 0, generator, {east, south}},
                                      {{0, 1}, 0, west, {unit}},
                                      {{1, 0}, 0, north, {unit}},
                                      {{0, 1}, 1, unit, {west}},
                                      {{0, 0}, 1, east, {unit}},
                                      {{1, 0}, 2, unit, {east}},
                                      {{1, 1}, 2, west, {unit}},
                                      {{0, 0}, 3, unit, {east}},
                                      {{0, 1}, 3, west, {south}},
                                      {{1, 1}, 3, north, {east}},
                                      {{1, 1}, 3, unit, {east}},
                                      {{1, 2}, 3, west, {unit}},
                                      {{1, 2}, 4, unit, {south}},
                                      {{2, 2}, 4, north, {west}},
                                      {{2, 1}, 4, east, {west}},
                                      {{2, 0}, 4, east, {generator}}}});
  const DeviceTensor input{"x", DType::F32, {8, 8}, {Memory::Ddr, 0, 256}};
  const DeviceTensor output{"y", DType::F32, {8, 8}, {Memory::Ddr, 256, 256}};
  return {.arch = makeFabric(3, 4, 6).arch(),
          .sections = {section},
          .graphs = {{"main", {input}, {output}, {{0, {{input.region, output.region}}}}}}};
}

struct Mistake {
  std::string message;
  void (*make)(Program &, Section &);
};

const std::vector<Mistake> mistakes = {
    {"no PCU on seat", [](Program &, Section &s) { s.units[1].seat.site = {0, 3}; }},
    {"no address generator", [](Program &, Section &s) { s.units[0].seat.index = 2; }},
    {"no PMU on seat", [](Program &, Section &s) { s.pmus[0].site = {-1, 0}; }},
    {"two units take", [](Program &, Section &s) { s.units[1].seat = s.units[2].seat; }},
    {"does not exist", [](Program &, Section &s) { s.units[1].kernel = 3; }},
    {"ill-formed", [](Program &, Section &s) { s.kernels[1].loops[0].block = 0; }},
    {"has ports for", [](Program &p, Section &) { p.arch.pcu.inputPorts = 0; }},
    {"7 operations, but a PCU holds 6",
     [](Program &, Section &s) { s.kernels[1].body.instructions.assign(7, {Opcode::Neg}); }},
    {"has no unit", [](Program &, Section &s) { s.stages.emplace_back(); }},
    {"differ in their kernel", [](Program &, Section &s) { s.units[1].argument = 1; }},
    {"do not tile its block", [](Program &, Section &s) { s.units[1].share[0].end = 3; }},
    {"do not tile its block", [](Program &, Section &s) { s.units[1].share[0].end = 5; }},
    {"uses argument 2", [](Program &, Section &s) { s.units[0].argument = 2; }},
    {"do not tile its slot", [](Program &, Section &s) { s.pmus[1].addresses.begin = 33; }},
    {"type or size of buffer", [](Program &, Section &s) { s.pmus[1].addresses.end = 63; }},
    {"type or size of buffer", [](Program &, Section &s) { s.pmus[2].type = DType::I32; }},
    {"one positive depth", [](Program &, Section &s) { s.pmus[0].depth = 2; }},
    {"too few for 2049 slots", [](Program &, Section &s) { s.pmus[2].depth = 2049; }},
    {"no switch at", [](Program &, Section &s) { s.switches[1].site.row = 3; }},
    {"leaves the mesh", [](Program &, Section &s) { s.switches[0].to.push_back(north); }},
    {"more than 1 flows", [](Program &p, Section &) { p.arch.network.flowsPerLink = 1; }},
    {"two settings", [](Program &, Section &s) { s.switches.push_back(s.switches[1]); }},
    {"in two streams", [](Program &, Section &s) { s.switches.push_back(s.switches[0]); }},
    {"output port 4, which is not", [](Program &, Section &s) { s.switches[3].from.port = 4; }},
    {"input port 1, which is not", [](Program &, Section &s) { s.switches[4].to[0].port = 1; }},
    {"dead end", [](Program &, Section &s) { s.switches[13].flow = 9; }},
    {"dead end", [](Program &, Section &s) { s.switches[1].to.clear(); }},
    {"no source feeds",
     [](Program &, Section &s) { s.switches.push_back({{0, 1}, 9, east, {unit}}); }},
    {"loops",
     [](Program &, Section &s) {
       s.switches[1].to.push_back(west);
       s.switches.push_back({{0, 0}, 0, east, {east}});
     }},
    {"reaches (0,1) twice", [](Program &, Section &s) { s.switches[1].to.push_back(unit); }},
    {"does not join a stage and a buffer",
     [](Program &, Section &s) { s.switches[0].to.push_back(unit); }},
    {"other connections", [](Program &, Section &s) { s.switches[8].to.push_back(unit); }},
    {"joined to 0 of the 1 PMUs",
     [](Program &, Section &s) { std::swap(s.units[1].share, s.units[2].share); }},
    {"is not connected", [](Program &, Section &s) { s.switches.resize(12); }},
    {"nothing writes",
     [](Program &, Section &s) { s.pmus.push_back({{0, 3}, 2, DType::F32, {0, 1}}); }},
    {"unknown extent", [](Program &, Section &s) { s.kernels[0].loops[0].extent = "length"; }},
    {"uses 2 tiles", [](Program &p, Section &) { p.tiles = 2; }},
    {"in a memory of 0",
     [](Program &p, Section &) { p.graphs[0].inputs[0].region.memory = Memory::Hbm; }},
    {"does not fit its region", [](Program &p, Section &) { p.graphs[0].outputs[0].shape[0] = 9; }},
    {"launches section 1", [](Program &p, Section &) { p.graphs[0].launches[0].section = 1; }},
    {"2 iterations", [](Program &p, Section &) { p.graphs[0].launches[0].iterations.resize(2); }},
    {"instead of 3", [](Program &, Section &s) { s.argumentCount = 3; }},
    {"255 bytes as argument 1",
     [](Program &p, Section &) { p.graphs[0].launches[0].iterations[0][1].bytes = 255; }},
};

TEST(Legality, AcceptsALegalProgram) { EXPECT_THAT(findViolations(makeProgram()), IsEmpty()); }

TEST(Legality, NamesEachMistake) {
  for (const auto &[message, make] : mistakes) {
    Program program = makeProgram();
    make(program, program.sections[0]);
    EXPECT_THAT(findViolations(program), Contains(HasSubstr(message)));
  }
}

TEST(Legality, MissesNoSettingThatIsTakenAway) {
  const Fabric fabric = makeFabric(4, 8, 6);
  Random random(1);
  const Section legal = placeAndRoute(fillFabric(fabric, 5, 1000, random), fabric);
  for (int64_t index = 0; index < std::ssize(legal.switches); ++index) {
    Section section = legal;
    section.switches.erase(section.switches.begin() + index);
    EXPECT_FALSE(findViolations(fabric, section).empty()) << index;
  }
}

} // namespace
} // namespace sn::test
