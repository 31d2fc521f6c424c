// What follows from the turns of a pipeline's stages.

#pragma once

#include "dialects/Flow/Pipeline.h"
#include "runtime/Program/Program.h"

#include <algorithm>

namespace sn {

/// The PCUs that are a stage's own, and those of the largest turn.
inline int64_t pcusOf(const Pipeline &pipeline) {
  std::map<int64_t, int64_t> ofTurns;
  for (const SectionStage &stage : pipeline.stages)
    ofTurns[stage.turn] += runsOnPcu(stage.kernel.kind) ? stage.units() : 0;
  int64_t shared = 0;
  for (const auto [turn, pcus] : ofTurns)
    shared = std::max(shared, turn == 0 ? 0 : pcus);
  return ofTurns[0] + shared;
}

/// Per stage, the turn in which it does most of its work, counted from 0. Unlike
/// `SectionStage::turn`, a stage with units of its own has one too.
inline std::vector<size_t> busyTurnsOf(const Pipeline &pipeline) {
  std::vector<size_t> busyTurns;
  size_t ended = 0;
  for (int64_t turn = 0; const SectionStage &stage : pipeline.stages) {
    ended += turn != 0 && stage.turn > turn ? 1 : 0;
    turn = std::max(turn, stage.turn);
    busyTurns.push_back(ended);
  }
  return busyTurns;
}

inline size_t turnCountOf(const Pipeline &pipeline) {
  return pipeline.stages.empty() ? 1 : busyTurnsOf(pipeline).back() + 1;
}

/// Per stage. Each turn has the ports after those that any stage of an earlier one may use.
inline std::vector<FirstPorts> firstPortsOf(const Pipeline &pipeline) {
  std::map<int64_t, FirstPorts> widest;
  for (const SectionStage &stage : pipeline.stages)
    if (stage.turn != 0) {
      auto &[inputs, outputs] = widest[stage.turn];
      inputs = std::max(inputs, static_cast<int>(stage.kernel.inputs.size()));
      outputs = std::max(outputs, static_cast<int>(stage.kernel.outputs.size()));
    }
  std::vector<FirstPorts> ports;
  for (const SectionStage &stage : pipeline.stages) {
    FirstPorts &first = ports.emplace_back();
    for (auto earlier = widest.begin(); earlier != widest.lower_bound(stage.turn); ++earlier)
      first = {first.input + earlier->second.input, first.output + earlier->second.output};
  }
  return ports;
}

} // namespace sn
