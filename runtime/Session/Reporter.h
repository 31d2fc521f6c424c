#pragma once

#include "runtime/Session/Step.h"
#include "runtime/System/SystemStep.h"

namespace sn {

SystemStep systemStepOf(LoadedProgram &loaded, const Graph &graph, const StepOptions &step);

/// Has the step simulated, and adds up its sections' figures.
Report reportStep(LoadedProgram &loaded, const Graph &graph, const StepOptions &step,
                  int64_t maxFirings, StepProgress &progress);

} // namespace sn
