#include "sn/Fusion/Matcher.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Random.h"
#include "sn/Fusion/RuleWriter.h"
#include "test/unit/Fusion/BruteForce.h"

#include <gmock/gmock.h>

#include <numeric>

namespace sn::fusion {
namespace {

using oracle::Ids;
using oracle::Occurrence;
using testing::HasSubstr;
using testing::IsEmpty;

const std::vector<std::string> types = {"add", "mul", "relu", "to"};

std::vector<Rule> load(const std::string &text) {
  RuleLoader loader({});
  loader.addText(text, "rules.yaml");
  return loader.rules();
}

size_t below(Random &random, size_t bound) {
  return static_cast<size_t>(random.below(static_cast<int64_t>(bound)));
}

OperatorGraph randomGraph(Random &random, size_t size) {
  OperatorGraph graph(size);
  for (OperatorId id = 0; id < size; ++id) {
    Operator &each = graph[id];
    each.type = types[below(random, types.size())];
    each.module = fmt::format("layer.{}", id);
    each.kind = each.type == "to" ? Operator::Kind::Cast : Operator::Kind::Compute;
    const size_t inputs = each.type == "add" || each.type == "mul" ? 2 : 1;
    for (size_t input = 0; input < inputs; ++input)
      if (const size_t distance = 1 + below(random, 4); distance <= id)
        each.inputs.push_back(id - distance);
  }
  return graph;
}

/// A random tree with some further edges, each in the direction of a random order of the nodes.
Rule randomRule(Random &random) {
  Rule rule{.name = "r", .priority = static_cast<double>(random.below(3))};
  rule.pattern.resize(1 + below(random, 5));
  std::vector<size_t> ranks(rule.pattern.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  random.shuffle(ranks);
  for (size_t node = 0; node < rule.pattern.size(); ++node) {
    PatternNode &each = rule.pattern[node];
    for (int count = 0; count < 3; ++count)
      each.opTypes.push_back(types[below(random, types.size())]);
    each.required = random.below(3) != 0;
    each.included = random.below(5) != 0;
    const size_t joined = node == 0 ? 0 : below(random, node);
    for (size_t other = 0; other < node; ++other)
      if (other == joined || random.below(5) == 0) {
        const auto [parent, child] =
            std::ranges::minmax({node, other}, {}, [&](size_t n) { return ranks[n]; });
        rule.pattern[parent].children.push_back(child);
      }
  }
  if (PatternNode &node = rule.pattern[below(random, ranks.size())]; node.children.size() > 1)
    node = {.children = node.children};
  return rule;
}

/// Takes the matcher's matches one by one, and holds each against all occurrences.
class Referee {
public:
  Referee(const OperatorGraph &graph, std::span<const Match> matches)
      : graph(graph), pending(matches) {}

  void checkRule(const Rule &rule, size_t position) {
    const auto choice = std::ranges::find_if(rule.pattern, &PatternNode::isChoice);
    const size_t options = choice == rule.pattern.end() ? 1 : choice->children.size();
    for (size_t option = 0; option < options; ++option) {
      std::vector<Occurrence> open = oracle::Enumerator(graph, rule, option).occurrences;
      while (dropImpossible(open), !open.empty()) {
        ASSERT_FALSE(pending.empty()) << "a match was missed";
        ASSERT_EQ(pending.front().rule, position) << "a match was missed, or came out of turn";
        ASSERT_TRUE(isBest(rule, pending.front(), open));
        groups.emplace_back(pending.front().operators.begin(), pending.front().operators.end());
        pending = pending.subspan(1);
      }
    }
  }

  bool isDone() const { return pending.empty(); }

private:
  void dropImpossible(std::vector<Occurrence> &open) const {
    std::erase_if(open, [&](const Occurrence &each) {
      std::vector<Ids> all = groups;
      all.push_back(each.operators);
      return std::ranges::any_of(groups,
                                 [&](const Ids &group) {
                                   return std::ranges::find_first_of(group, each.operators) !=
                                          group.end();
                                 }) ||
             !oracle::canBeOrdered(graph, all);
    });
  }

  /// An open occurrence that no other extends, and whose anchor is as early as any.
  static bool isBest(const Rule &rule, const Match &match, const std::vector<Occurrence> &open) {
    auto anchorOf = [&](const Occurrence &each) {
      std::vector<std::tuple<bool, size_t, OperatorId>> candidates;
      for (size_t node = 0; node < rule.pattern.size(); ++node)
        if (const auto id = each.assignment[node]; id && rule.pattern[node].included)
          candidates.emplace_back(!rule.pattern[node].required, node, *id);
      return std::ranges::min(candidates);
    };
    auto extends = [](const Occurrence &larger, const Occurrence &smaller) {
      return larger.assignment != smaller.assignment &&
             std::ranges::equal(larger.assignment, smaller.assignment,
                                [](auto id, auto other) { return !other || id == other; });
    };
    return std::ranges::any_of(open, [&](const Occurrence &each) {
      return std::ranges::equal(each.named, match.named) &&
             std::ranges::equal(each.operators, match.operators) &&
             std::ranges::none_of(open, [&](const Occurrence &other) {
               return anchorOf(other) < anchorOf(each) || extends(other, each);
             });
    });
  }

  const OperatorGraph &graph;
  std::span<const Match> pending;
  std::vector<Ids> groups;
};

TEST(Matcher, AgreesWithBruteForce) {
  size_t largeMatches = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const OperatorGraph graph = randomGraph(random, 9);
    const std::vector<Rule> rules{randomRule(random), randomRule(random), randomRule(random)};
    const Matching matching = matchRules(graph, rules, /*explain=*/true);
    Referee referee(graph, matching.matches);
    for (int priority = 2; priority >= 0; --priority)
      for (size_t rule = 0; rule < rules.size(); ++rule)
        if (rules[rule].priority == priority)
          ASSERT_NO_FATAL_FAILURE(referee.checkRule(rules[rule], rule));
    ASSERT_TRUE(referee.isDone()) << "a match is not an occurrence";
    for (const Match &match : matching.matches)
      largeMatches += match.operators.size() > 2 ? 1 : 0;
  }
  EXPECT_GT(largeMatches, 50U) << "the cases are too easy";
}

TEST(Groups, HoldEveryOperatorOnceAndAfterItsInputs) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    OperatorGraph graph = randomGraph(random, 60);
    for (Operator &each : graph)
      if (each.type == "relu")
        each.kind = static_cast<Operator::Kind>(random.below(5));
    const std::vector<Rule> rules{randomRule(random), randomRule(random), randomRule(random)};
    Ids done;
    for (const Group &group : formGroups(graph, matchRules(graph, rules).matches))
      for (const OperatorId id : group.operators) {
        for (const OperatorId input : graph[id].inputs)
          ASSERT_TRUE(done.contains(input));
        ASSERT_TRUE(done.insert(id).second);
      }
    ASSERT_EQ(done.size(), graph.size());
  }
}

TEST(Matcher, GivesUpOnAHopelessSearchAndSaysSo) {
  OperatorGraph graph{{"add"}};
  graph.resize(20, {"relu", {0}});
  Rule rule{.name = "fan", .pattern = {{.opTypes = {"add"}}}};
  for (size_t node = 1; node <= graph.size(); ++node) {
    rule.pattern.push_back({.opTypes = {"relu"}});
    rule.pattern[0].children.push_back(node);
  }
  const Matching matching = matchRules(graph, {&rule, 1});
  EXPECT_THAT(matching.matches, IsEmpty());
  ASSERT_EQ(matching.warnings.size(), 1U);
  EXPECT_THAT(matching.warnings[0].message, HasSubstr("limit of 50000 steps"));
}

TEST(RuleLoader, TakesPatternsUpToTheLimit) {
  auto chain = [](size_t length) {
    std::string text = "r:\n  priority: 1\n  pattern:\n    n0: {op_type: relu}\n";
    for (size_t node = 1; node < length; ++node)
      text += fmt::format("    n{}: {{op_type: relu, child: n{}}}\n", node, node - 1);
    return text;
  };
  OperatorGraph graph{{"relu"}};
  while (graph.size() < maxPatternNodes)
    graph.push_back({"relu", {graph.size() - 1}});
  EXPECT_EQ(matchRules(graph, load(chain(maxPatternNodes))).matches.size(), 1U);
  EXPECT_THAT([&] { load(chain(maxPatternNodes + 1)); },
              testing::ThrowsMessage<Error>(HasSubstr("1025 nodes, but the limit is 1024")));
}

TEST(RuleWriter, WritesRulesThatFormTheLaunchesAgain) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    OperatorGraph graph = randomGraph(random, 40);
    for (OperatorId id = 1; id < graph.size(); ++id)
      if (graph[id].inputs.empty())
        graph[id].inputs = {0};
    std::vector<std::vector<OperatorId>> launches;
    for (OperatorId id = 0; id < graph.size(); ++id) {
      if (id == 0 || random.below(5) == 0)
        launches.emplace_back();
      launches.back().push_back(id);
    }
    const WrittenRules written = writeRules(graph, launches);
    EXPECT_EQ(written.missedGroups, 0U);
    std::vector<std::vector<OperatorId>> formed;
    for (const Group &group : formGroups(graph, matchRules(graph, load(written.text)).matches))
      formed.push_back(group.operators);
    ASSERT_EQ(formed, launches) << written.text;
  }
}

TEST(RuleWriter, JoinsLaunchesThatShareAnOperatorAndWritesEqualOnesOnce) {
  const OperatorGraph graph{{"add"},      {"softmax", {0}}, {"mul", {1}},
                            {"add", {2}}, {"softmax", {3}}, {"mul", {4}}};
  const std::vector<Rule> rules = load(writeRules(graph, {{0, 1}, {1, 2}, {3, 4}, {4, 5}}).text);
  ASSERT_EQ(rules.size(), 1U);
  EXPECT_EQ(rules[0].pattern.size(), 3U);
  EXPECT_EQ(rules[0].heuristic.value_or(Heuristic{}).name, "SEARCH");
}

} // namespace
} // namespace sn::fusion
