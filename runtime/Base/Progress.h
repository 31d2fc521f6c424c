#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace sn {

/// One line on standard error, such as `placing sections: 3 of 12`. It shows only on a terminal and
/// only once the work has taken a while, and is erased at the end.
class Progress {
public:
  /// A `total` of 0 is unknown.
  explicit Progress(std::string label, int64_t total = 0);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  /// Any thread may call it.
  void advance(int64_t steps = 1);

  /// Erases the line that is showing, if any, so that a message can be printed.
  static void erase();

private:
  std::string label;
  int64_t total;
  int64_t done = 0;
  std::chrono::steady_clock::time_point nextDraw;
  std::mutex mutex;
};

} // namespace sn
