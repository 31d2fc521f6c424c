#include "runtime/Session/StepOrder.h"

#include "runtime/Base/Error.h"
#include "runtime/Session/Step.h"

#include <algorithm>

namespace sn {

StepOrder::StepOrder(const Program &program)
    : keepsGradients(std::ranges::any_of(program.residents, isWeightGradient)) {
  for (const Section &section : program.sections)
    if (std::ranges::count(presentTypes, section.type) == 0)
      presentTypes.push_back(section.type);
  for (const Graph &graph : program.graphs)
    interleaves |= !std::ranges::is_sorted(graph.launches, {}, [&](const Launch &launch) {
      return program.sections[static_cast<size_t>(launch.section)].type > SectionType::Forward;
    });
}

bool StepOrder::has(const StepOptions &step, SectionType type) const {
  return includes(step, type) &&
         (type == SectionType::Forward || std::ranges::count(presentTypes, type) > 0);
}

StepOptions StepOrder::complete(StepOptions step) const {
  using enum SectionType;
  const bool forward = has(step, Forward);
  const bool backward = has(step, Backward);
  const bool updates = has(step, Optimizer);
  if (backward && !forward && interleaves)
    fail("the forward and backward passes of microbatches take turns, so run fwd and bckwd in one "
         "call; or compile with --microbatches 1");
  if (backward && !forward && !hasActivations)
    fail("each backward pass needs a forward pass of its own; run fwd before bckwd");
  // Gradients that are constants need no backward sections.
  if (updates && !backward && has({}, Backward) && !keepsGradients &&
      (forward || !hasFreshGradients))
    fail("the optimizer has no gradients; run bckwd right before opt");
  if (updates && unusedPasses + (backward ? 1 : 0) > 1)
    fail("each backward pass replaces the gradients, so the optimizer would see only the last; {}"
         "add up each grad/NAME after every pass, and write the sums before opt",
         keepsGradients ? "" : "compile with keep_gradients in a --training-config, ");
  if (updates && (backward || normIsStale) && !has(step, GradientNorm) && has({}, GradientNorm))
    step.sectionTypes.push_back(GradientNorm);
  return step;
}

void StepOrder::noteRun(const StepOptions &step) {
  using enum SectionType;
  const bool forward = has(step, Forward);
  const bool backward = has(step, Backward);
  const bool takesNorm = has(step, GradientNorm);
  const bool updates = has(step, Optimizer);
  hasActivations = (forward || hasActivations) && !backward && !takesNorm && !updates;
  hasFreshGradients = (backward || (hasFreshGradients && !forward)) && !updates;
  normIsStale = (backward || normIsStale) && !takesNorm;
  unusedPasses = updates ? 0 : unusedPasses + (backward ? 1 : 0);
}

void StepOrder::noteRead(const Resident &resident) {
  if (isWeightGradient(resident))
    unusedPasses = 0;
}

void StepOrder::noteWrite(const Resident &resident) {
  noteRead(resident);
  normIsStale |= isWeightGradient(resident);
}

} // namespace sn
