// What a .pt2 file can tell about the gradients that its model would compute in PyTorch.

#pragma once

#include "runtime/Base/Json.h"

namespace sn::pt2 {

/// `torch.export` inlines the `forward` of a `torch.autograd.Function` and drops its `backward`.
/// Throws `Error` if an operator's recorded stack shows such a call on something that is trained,
/// and warns if it hints at one. A call may leave no sign, and hooks never do.
void checkForLostBackward(JsonView graphModule, std::string_view file,
                          std::vector<std::string> &warnings);

} // namespace sn::pt2
