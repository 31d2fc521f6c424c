// Floats as integers of the same order. A PCU cannot look at a float's bits, so these compute them.

#pragma once

#include "lib/Catalog/Expr.h"

namespace sn::catalog {

/// The order of +infinity. That of NaN is one more.
inline constexpr int64_t orderOfInfinity = int64_t{255} << 23;

/// The bits of `|x|`, negated if `x < 0`. So both zeros give 0.
Expr orderOf(Expr x);
/// The float of that order; 0 is the positive zero.
Expr withOrder(Expr order);

} // namespace sn::catalog
