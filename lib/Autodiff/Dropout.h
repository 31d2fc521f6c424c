#pragma once

#include "lib/Autodiff/TrainingStep.h"

namespace sn::autodiff {

/// Makes every dropout read its rate from a hyperparameter, of which there is one per distinct
/// rate. The mask becomes a tensor of booleans, which is all that the backward pass needs saved.
void exposeDropoutRates(TrainingStep &step);

} // namespace sn::autodiff
