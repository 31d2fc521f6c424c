#pragma once

#include <string_view>

namespace sn {

/// OpenRDU's release, such as `0.1.0`.
std::string_view version();

} // namespace sn
