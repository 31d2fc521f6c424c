#pragma once

#include "runtime/Base/Error.h"

namespace sn {

/// No stage can fire, and some have not finished. The message says who waits for whom.
class Deadlock : public Error {
public:
  using Error::Error;
};

/// The progress callback asked to stop.
class Cancelled : public Error {
public:
  Cancelled() : Error("the run was cancelled") {}
};

} // namespace sn
