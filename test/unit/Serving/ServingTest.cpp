#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Shape.h"
#include "runtime/Serving/Results.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <numeric>

namespace sn::serving {
namespace {

constexpr double tokenBytes = 1000;
constexpr double gigabyte = 1e9;

/// A prompt takes 10 ms and 0.1 ms a token. A step takes 5 ms, 1 ms a sequence and 1 us a token.
Programs plainPrograms() {
  return {[](int64_t tokens) { return Spent{0.01 + 1e-4 * real(tokens), 1}; },
          [](int64_t, const std::vector<int64_t> &lengths) {
            const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
            return Spent{0.005 + 1e-3 * real(lengths.size()) + 1e-6 * real(tokens), 1};
          }};
}

Server serverOf(std::vector<Request> requests, std::optional<double> cacheTokens = {},
                Model model = {.weightBytes = gigabyte}, bool isExact = false) {
  model.cacheBytes = {{0, 0}, {1, tokenBytes}};
  model.positions = 4096;
  return {loadArch("sn40"),
          {model},
          {plainPrograms()},
          std::move(requests),
          {.cacheBytes = cacheTokens ? std::optional(*cacheTokens * tokenBytes) : std::nullopt,
           .isExact = isExact}};
}

Json summaryOf(Server &server, const Policy &policy) {
  return summarize(server, server.requests(), server.replay(policy), {});
}

TEST(Serving, ALoneRequestTakesItsSteps) {
  Server server = serverOf({{0, 100, 3}});
  const Outcome outcome = server.replay({.chunkTokens = 512}).outcomes[0];
  EXPECT_NEAR(outcome.firstToken, 0.02, 1e-9);
  EXPECT_NEAR(outcome.end, 0.02 + 0.012 + 201e-6, 1e-9);
}

TEST(Serving, ChunksLetOthersDecodeDuringALongPrompt) {
  Server server = serverOf({{0, 10, 200}, {0.1, 4000, 1}});
  const auto longestGap = [&](int64_t chunkTokens) {
    return std::ranges::max(server.replay({.maxBatchSize = 2, .chunkTokens = chunkTokens}).gaps)
        .first;
  };
  EXPECT_NEAR(longestGap(4096), 0.41 + 0.006, 1e-3);
  EXPECT_NEAR(longestGap(500), 0.06 + 0.006, 1e-3);
}

TEST(Serving, APrefixIsReadOnceUntilItsRoomIsNeeded) {
  const std::vector<Request> requests = {
      {0, 250, 1, 0, {1, 2, 3}}, {1, 250, 1, 0, {1, 2, 4}}, {2, 900, 1}, {3, 250, 1, 0, {1, 2, 3}}};
  Server server = serverOf(requests, 1010);
  const Replay replay = server.replay({.chunkTokens = 1024, .prefixTokens = 100});
  EXPECT_EQ(replay.outcomes[1].reusedTokens, 200);
  EXPECT_NEAR(replay.outcomes[1].end, 1.015, 1e-9);
  EXPECT_EQ(replay.outcomes[3].reusedTokens, 100);
}

TEST(Serving, AFullCacheEvictsTheNewestWhichThenReadsAllAgain) {
  Server server = serverOf({{0, 100, 100}, {0, 100, 100}, {0, 300, 1}}, 300);
  const Replay replay = server.replay({.maxBatchSize = 4, .chunkTokens = 512});
  EXPECT_EQ(replay.outcomes[0].evictions, 0);
  EXPECT_EQ(replay.outcomes[1].evictions, 1);
  EXPECT_GT(replay.outcomes[1].end, replay.outcomes[0].end + 0.025);
  EXPECT_TRUE(replay.outcomes[2].refusal.starts_with("its cache"));
}

TEST(Serving, AStaticBatchIsPaddedAndStartsTogether) {
  Server server = serverOf({{0, 10, 2}, {0, 600, 3}, {0, 10, 1}, {0.01, 10, 1}, {5, 3000, 1}});
  const Replay replay = server.replay({.maxBatchSize = 8, .compiledLengths = {512, 1024}});
  const double prompts = 4 * (0.01 + 0.1024);
  EXPECT_NEAR(replay.outcomes[0].firstToken, prompts, 1e-9);
  EXPECT_NEAR(replay.outcomes[1].end, prompts + 2 * (0.009 + 4096e-6), 1e-9);
  EXPECT_EQ(replay.outcomes[3].start, replay.outcomes[1].end);
  EXPECT_EQ(replay.outcomes[4].refusal, "it is longer than all compiled lengths");
}

TEST(Serving, TheModelThatWasUsedLeastRecentlyLeavesHbm) {
  std::vector<Request> requests;
  for (const size_t model : {0, 1, 2, 1, 0})
    requests.push_back({real(requests.size()), 10, 1, model});
  Server server = serverOf(requests, {}, {.weightBytes = 30 * gigabyte, .copies = 3});
  const Json summary = summaryOf(server, {.chunkTokens = 512});
  EXPECT_EQ(summary["switches"], 2);
  EXPECT_NEAR(summary["mean_switch_ms"], 300, 0.1);
}

std::vector<Request> requestsForTwoModelsInTurn() {
  std::vector<Request> requests(16);
  for (size_t index = 0; index < requests.size(); ++index)
    requests[index] = {0, 10, 2, index % 2};
  return requests;
}

TEST(Serving, ALimitOnCachesLeavesTheWeightsTheirRoom) {
  Server server =
      serverOf(requestsForTwoModelsInTurn(), 40, {.weightBytes = gigabyte, .copies = 2});
  const Json summary = summaryOf(server, {.maxBatchSize = 8, .chunkTokens = 512});
  EXPECT_EQ(summary["switches"], 0);
  EXPECT_LE(summary["peak_bytes_per_chip"], 2 * gigabyte + 40 * tokenBytes);
}

TEST(Serving, ATurnOutlastsABatchThatEndsTogether) {
  Server server =
      serverOf(requestsForTwoModelsInTurn(), {}, {.weightBytes = 40 * gigabyte, .copies = 2});
  EXPECT_EQ(summaryOf(server, {.maxBatchSize = 2, .chunkTokens = 512})["switches"], 1);
}

TEST(Serving, SpeculationGivesItsExpectedTokensAStep) {
  Server server = serverOf({{0, 1, 4000}});
  const Replay replay = server.replay({.draftTokens = 3, .acceptance = 0.5});
  EXPECT_NEAR(4000 / real(replay.replicas[0].decodeSteps), 1.875, 0.06);
}

std::vector<Request> randomRequests(Random &random, int64_t models) {
  std::vector<Request> requests(200);
  for (double time = 0; Request &request : requests) {
    const int64_t topic = 10 * random.below(4);
    request = {time,
               random.between(1, 900),
               random.between(1, 200),
               static_cast<size_t>(random.below(models)),
               {topic, topic + 1, topic + 2}};
    time += random.uniform() * 0.4;
  }
  return requests;
}

TEST(Serving, InterpolatingPlainProgramsIsExact) {
  Random random(0);
  const std::vector<Request> requests = randomRequests(random, 1);
  Server exact = serverOf(requests, {}, {.weightBytes = gigabyte}, /*isExact=*/true);
  Server quick = serverOf(requests);
  const Policy policy{.maxBatchSize = 24, .chunkTokens = 256};
  EXPECT_NEAR(summaryOf(quick, policy)["mean_e2el_ms"], summaryOf(exact, policy)["mean_e2el_ms"],
              1);
  EXPECT_NEAR(quick.stepTimes()[0].checkPrefill().value_or(1), 0, 1e-9);
  EXPECT_NEAR(quick.stepTimes()[0].checkDecode().value_or(1), 0, 1e-3);
}

class RandomTraffic : public testing::TestWithParam<int> {};

TEST_P(RandomTraffic, EachRequestEndsOnceWithinTheCacheAndByLittlesLaw) {
  Random random(GetParam());
  const int64_t copies = random.between(1, 3);
  Server server = serverOf(randomRequests(random, copies), real(random.between(700, 4000)),
                           {.weightBytes = gigabyte, .copies = copies});
  const Policy policy{.replicas = random.between(1, 3),
                      .maxBatchSize = random.between(1, 20),
                      .chunkTokens = random.between(16, 1024),
                      .pageTokens = random.between(1, 32),
                      .prefixTokens = 100 * random.below(3),
                      .compiledLengths = random.below(4) == 0 ? Shape{256, 1024} : Shape(),
                      .draftTokens = 2 * random.below(2),
                      .acceptance = 0.6};
  const Replay replay = server.replay(policy);
  int64_t laterTokens = 0;
  for (size_t index = 0; const Outcome &outcome : replay.outcomes) {
    const Request &request = server.requests()[index++];
    if (!outcome.refusal.empty())
      continue;
    EXPECT_LE(request.arrival, outcome.start);
    EXPECT_LT(outcome.start, outcome.firstToken);
    EXPECT_EQ(outcome.firstToken < outcome.end, request.outputTokens > 1);
    laterTokens += request.outputTokens - 1;
  }
  int64_t gaps = 0;
  for (const auto &[seconds, count] : replay.gaps)
    gaps += count;
  EXPECT_TRUE(policy.draftTokens > 0 ? gaps < laterTokens : gaps == laterTokens);

  const Json summary = summarize(server, server.requests(), replay, {});
  EXPECT_GT(summary["completed"], 10);
  EXPECT_LE(summary["peak_bytes_per_chip"], summary["capacity_bytes_per_chip"]);
  const double inSystem =
      summary["request_throughput"].get<double>() * summary["mean_e2el_ms"].get<double>() / 1e3;
  EXPECT_NEAR(summary["mean_concurrency"], inSystem, 1e-9 * inSystem);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomTraffic, testing::Range(0, 100));

} // namespace
} // namespace sn::serving
