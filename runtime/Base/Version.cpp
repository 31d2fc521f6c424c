#include "runtime/Base/Version.h"

#include "runtime/Base/Text.h"

#include <fmt/core.h>

namespace sn {

std::string_view version() { return OPENRDU_VERSION; }

std::optional<std::string> findVersionDefect(std::string_view found, int64_t newest) {
  const int64_t number = parseInteger(found).value_or(0);
  if (number < 1)
    return fmt::format("{} is no format version; they count from 1", quote(found));
  if (number > newest)
    return fmt::format("the format version is {}, and this OpenRDU reads up to {}; upgrade OpenRDU",
                       number, newest);
  return std::nullopt;
}

} // namespace sn
