#include "runtime/Node/Allocation.h"

#include "runtime/Base/Random.h"
#include "test/unit/Base/Scratch.h"

#include <map>
#include <set>

namespace sn {
namespace {

using testing::ElementsAre;

class Allocation : public testing::Test {
protected:
  /// As a new process. Returns the RDUs that it got, or none if it must wait.
  std::set<int64_t> take(TileDemand demand, std::optional<SlurmJob> job = {}) {
    const auto tiles = allocateTiles(node, {demand, claims, {}, job, now});
    if (!tiles)
      return {};
    Claim &claim = claims.emplace_back();
    claim.status = {.job = job ? job->id : 0, .claimedAt = now, .updatedAt = now};
    std::set<int64_t> rdus;
    for (const TileId id : *tiles) {
      claim.tiles.push_back({id});
      rdus.insert(id.rdu);
    }
    return rdus;
  }

  void passTheLendingTime() { now += static_cast<double>(node.lendAfterSeconds) + 1; }

  NodeConfig node;
  std::vector<Claim> claims;
  double now = 100;
};

TEST_F(Allocation, AnotherChipTakesTheSameShareOfAnRdu) {
  EXPECT_EQ(demandOf(loadArch("sn30"), 2, 3, node), (TileDemand{2, 3}));
  EXPECT_EQ(demandOf(loadArch("sn40"), 1, 1, node), (TileDemand{1, 2}));
  EXPECT_EQ(demandOf(loadArch("tiny"), 1, 1, node), (TileDemand{1, 8}));
  EXPECT_EQ(demandOf({.tiles = 100}, 1, 1, node), (TileDemand{1, 1}));
}

TEST_F(Allocation, SmallRunsFillOneRduBeforeTheNext) {
  EXPECT_THAT(take({1, 8}), ElementsAre(0));
  EXPECT_THAT(take({1, 3}), ElementsAre(1));
  claims.erase(claims.begin());
  EXPECT_THAT(take({1, 5}), ElementsAre(1));
  EXPECT_EQ(take({7, 8}).size(), 7U);
  EXPECT_TRUE(take({1, 1}).empty());
}

TEST_F(Allocation, AsManyFitAsRoomForSays) {
  for (const TileDemand demand :
       {TileDemand{1, 8}, {1, 4}, {1, 3}, {2, 4}, {3, 8}, {3, 4}, {16, 1}}) {
    claims.clear();
    while (!take(demand).empty()) {
    }
    EXPECT_EQ(std::ssize(claims), roomFor(demand, node));
  }
}

TEST_F(Allocation, NoTileIsGivenTwice) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const TileDemand demand{1 + random.below(3), 1 + random.below(8)};
    if (const std::set<int64_t> rdus = take(demand); rdus.empty()) {
      claims.erase(claims.begin() + random.below(std::ssize(claims)));
    } else {
      ASSERT_EQ(std::ssize(rdus), demand.rdus);
      ASSERT_EQ(std::ssize(claims.back().tiles), demand.rdus * demand.tilesPerRdu);
    }
    std::set<TileId> seen;
    for (const Claim &claim : claims)
      for (const HeldTile &tile : claim.tiles)
        ASSERT_TRUE(node.has(tile.id) && seen.insert(tile.id).second);
  }
}

TEST_F(Allocation, AGrowingProcessKeepsItsTiles) {
  const std::vector<HeldTile> held{{{5, 6}}};
  EXPECT_THAT(*allocateTiles(node, {.demand = {1, 2}, .held = held}),
              ElementsAre(TileId{5, 0}, TileId{5, 6}));
}

TEST_F(Allocation, IdleTilesAreBorrowedOnlyWhenNoneIsFree) {
  take({7, 8});
  passTheLendingTime();
  EXPECT_THAT(take({1, 8}), ElementsAre(7));
  EXPECT_THAT(take({1, 8}), ElementsAre(0));
  EXPECT_THAT(take({1, 8}), ElementsAre(1));
}

TEST_F(Allocation, ALongStepLendsNothing) {
  take({8, 8});
  claims.back().status.runningSteps = 1;
  passTheLendingTime();
  EXPECT_TRUE(take({1, 1}).empty());
}

TEST_F(Allocation, AJobsProcessesShareItsGrant) {
  const SlurmJob job{12, 2};
  for (const int64_t rdu : {0, 0, 1, 1})
    EXPECT_THAT(take({1, 4}, job), ElementsAre(rdu));
  EXPECT_ERROR(take({1, 1}, job), "job 12 was granted 2 RDUs");
  EXPECT_ERROR(take({1, 1}, job), "--gres=rdu:3");
}

TEST_F(Allocation, AJobSharesNoRduAndLendsNothing) {
  node.rdus = 2;
  EXPECT_THAT(take({1, 1}), ElementsAre(0));
  EXPECT_THAT(take({1, 1}, SlurmJob{1, 1}), ElementsAre(1));
  EXPECT_TRUE(take({1, 1}, SlurmJob{2, 1}).empty());
  passTheLendingTime();
  EXPECT_THAT(take({1, 8}), ElementsAre(0));
  EXPECT_TRUE(take({1, 1}).empty());
}

TEST(Slurm, TheGrantIsThatOfOneNode) {
  const std::map<std::string, int64_t> grants{{"rdu(CNT:2)", 2},
                                              {"rdu:sn30(CNT:3)", 3},
                                              {"gpu:2(IDX:0,2),rdu:4(IDX:0-3)", 4},
                                              {"rdu:sn30:2(IDX:1,5),rdu:sn40(CNT:1)", 3},
                                              {"rdux(CNT:2),gpu:rdu(CNT:1)", 0},
                                              {"", 0}};
  for (const auto &[resources, rdus] : grants)
    EXPECT_EQ(parseGrantedRdus("JobId=7 JobName=GRES=rdu(CNT:9)\n   JOB_GRES=rdu:16\n"
                               "     Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=" +
                               resources + "\n   MinCPUsNode=8\n"),
              rdus)
        << resources;
}

} // namespace
} // namespace sn
