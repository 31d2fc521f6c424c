// Lets a kernel call that takes seconds be stopped on the way.

#pragma once

#include <functional>
#include <utility>

namespace sn {

/// While it lives, long kernels call `poll` now and then, but only on the thread that made it. The
/// function may be empty, and stops the kernel by throwing.
class Interruption {
public:
  explicit Interruption(const std::function<void()> &poll) : outer(std::exchange(current, &poll)) {}
  Interruption(const Interruption &) = delete;
  Interruption &operator=(const Interruption &) = delete;
  ~Interruption() { current = outer; }

  static void offer() {
    if (current != nullptr && *current)
      (*current)();
  }

private:
  static inline thread_local const std::function<void()> *current = nullptr;
  const std::function<void()> *outer;
};

} // namespace sn
