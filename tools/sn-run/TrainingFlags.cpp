#include "tools/sn-run/TrainingFlags.h"

#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Text.h"
#include "runtime/Session/Session.h"

namespace sn {
namespace {

void injectError(Session &session, const std::string &text, int64_t steps) {
  for (const ErrorSite site : {ErrorSite::Dram, ErrorSite::Scratchpad}) {
    const std::string start = fmt::format("{}:", nameOf(site));
    const std::optional<int64_t> step =
        text.starts_with(start) ? parseInteger(text.substr(start.size())) : std::nullopt;
    if (step && *step >= 1 && *step <= steps)
      return session.injectError(site, *step);
  }
  throw UsageError(fmt::format(
      "--inject-ue takes dram:STEP or scratchpad:STEP, with a step from 1 to {} (-n), not {}",
      steps, quote(text)));
}

} // namespace

void TrainingFlags::declare(CommandLine &line) {
  line.group("Training");
  line.option("--hyperparam", "KEY=VALUE", hyperparameters,
              "Set lr, momentum, weight_decay, eps, p and so on; repeatable");
  line.option("--load-state", "FILE", loadState, "Start from this state, or from a state_dict");
  line.option("--save-state", "FILE", saveState, "Weights, buffers, optimizer and random state");
  line.option("--inject-ue", "WHERE:STEP", injectedErrors,
              "Corrupt dram or scratchpad during that step; repeatable");
  line.flag("--enable-dram-ue-replay", replaysDram, "Replay a step after a DRAM error");
  line.flag("--enable-scratchpad-ue-replay", replaysScratchpad,
            "Replay a step after a scratchpad error");
}

void TrainingFlags::applyTo(Session &session, int64_t steps) const {
  for (const std::string &text : hyperparameters) {
    const auto [key, number] = parseAssignment(text, "--hyperparam");
    const std::optional<double> value = parseReal(number);
    if (!value)
      throw UsageError(
          fmt::format("--hyperparam takes KEY=VALUE with a number, not {}", quote(text)));
    session.setHyperparameter(key, *value);
  }
  for (const std::string &text : injectedErrors)
    injectError(session, text, steps);
  if (replaysDram)
    session.enableReplay(ErrorSite::Dram);
  if (replaysScratchpad)
    session.enableReplay(ErrorSite::Scratchpad);
  if (!loadState.empty())
    session.loadState(loadState);
}

} // namespace sn
