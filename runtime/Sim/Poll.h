#pragma once

#include <functional>

namespace sn {

/// Called often during long work, which it may stop by throwing. It may be empty.
using Poll = std::function<void()>;

} // namespace sn
