// The expected times are worked out by hand from the rules in `docs/parallelism.md`.

#include "runtime/Sim/Reduction.h"

#include "runtime/Arch/ArchLoader.h"

#include <gmock/gmock.h>

namespace sn {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

/// One GB of gradients. DDR moves it in 5 ms, a chip link in 20, a node link in 40, PCIe in 25 and
/// the host's memory in 10.
class Reduction : public testing::Test {
protected:
  Reduction() {
    const std::vector<std::string> rates{"ddr.gigabytes_per_second=200",
                                         "chip_link.gigabytes_per_second=50",
                                         "chip_link.latency_ns=0",
                                         "node_link.gigabytes_per_second=25",
                                         "node_link.latency_ns=0",
                                         "pcie.gigabytes_per_second=40",
                                         "node.host_gigabytes_per_second=100"};
    program = {.arch = loadArch("sn30", rates), .tiles = 8};
  }

  void expectMilliseconds(int64_t replicas, bool onRdu, const std::vector<double> &expected) const {
    std::vector<double> actual;
    for (const ReductionPhase &phase :
         timeReduction(program, std::array{&gradient}, replicas, onRdu))
      actual.push_back(phase.seconds * 1e3);
    EXPECT_THAT(actual, Pointwise(DoubleNear(1e-9), expected));
  }

  Program program;
  Resident gradient{.tensor = {.type = DType::F32, .shape = {250'000'000}}};
};

TEST_F(Reduction, OnTheRdusIsARingInEachNodeAndOneBetweenThem) {
  expectMilliseconds(2, true, {0.02, 10, 0, 10});
  expectMilliseconds(8, true, {0.02, 17.5, 0, 17.5});
  expectMilliseconds(9, true, {0.02, 17.5, 40, 17.5});
  expectMilliseconds(256, true, {0.02, 17.5, 77.5, 17.5});
}

TEST_F(Reduction, EachHopHasItsLatency) {
  program.arch.chipLink.latencyNs = 1e3;
  program.arch.nodeLink.latencyNs = 1e4;
  expectMilliseconds(256, true, {0.02, 17.507, 78.12, 17.507});
}

TEST_F(Reduction, FastLinksWaitForTheMemory) {
  program.arch.chipLink.ports = 10;
  expectMilliseconds(8, true, {0.02, 5, 0, 5});
}

TEST_F(Reduction, OnTheHostIsBoundByPcieAndThenByTheHostsMemory) {
  expectMilliseconds(2, false, {25, 20, 0, 25});
  expectMilliseconds(16, false, {80, 80, 40, 80});
}

TEST_F(Reduction, ReplicasOnOneChipShareItsPcieLink) {
  program.tiles = 4;
  expectMilliseconds(2, false, {50, 20, 0, 50});
  EXPECT_EQ(ReplicaLayout(program, 16).nodes, 1);
  EXPECT_EQ(ReplicaLayout(program, 17).nodes, 2);
}

TEST_F(Reduction, EachChipOfAReplicaAveragesItsOwnShard) {
  program.chips = 2;
  gradient.sharding.chunk = 125'000'000;
  expectMilliseconds(8, true, {0.02, 7.5, 40, 7.5});
}

} // namespace
} // namespace sn
