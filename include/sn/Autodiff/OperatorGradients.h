// The gradients of one operator, for a model whose backward pass comes from its framework.

#pragma once

#include "sn/Catalog/Builder.h"

namespace sn {

/// `results` belong to the last composite of a function, and `gradients` has an `F32` or null
/// tensor for each. Appends the composite that gives the `F32` gradients of `operands`, which are
/// distinct. One that no gradient reaches is null. `results` are invalid afterwards. Throws `Error`
/// if the operator has no gradient.
catalog::Tensors pullBackOperator(const catalog::Tensors &results,
                                  const catalog::Tensors &gradients,
                                  const catalog::Tensors &operands);

} // namespace sn
