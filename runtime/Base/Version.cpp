#include "runtime/Base/Version.h"

namespace sn {

std::string_view version() { return OPENRDU_VERSION; }

} // namespace sn
