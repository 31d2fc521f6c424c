#include "runtime/Base/Progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace sn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds firstDelay{500};
constexpr std::chrono::milliseconds redrawInterval{100};
constexpr const char *eraseLine = "\r\x1b[K";

std::atomic<bool> showing;

bool hasTerminal() {
  static const bool answer = [] {
    const char *kind = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
  }();
  return answer;
}

/// A line that wraps could not be erased.
std::string cutToWidth(std::string line) {
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
      line.size() >= window.ws_col)
    line.resize(window.ws_col - 1U);
  return line;
}

} // namespace

Progress::Progress(std::string label, int64_t total)
    : label(std::move(label)), total(total), nextDraw(Clock::now() + firstDelay) {}

Progress::~Progress() { erase(); }

void Progress::advance(int64_t steps) {
  if (!hasTerminal())
    return;
  const std::scoped_lock lock(mutex);
  done += steps;
  const Clock::time_point now = Clock::now();
  if (now < nextDraw)
    return;
  nextDraw = now + redrawInterval;
  const std::string line = total > 0 ? fmt::format("{}: {} of {}", label, done, total)
                                     : fmt::format("{}: {}", label, done);
  std::fputs((eraseLine + cutToWidth(line)).c_str(), stderr);
  showing = true;
}

void Progress::erase() {
  if (showing.exchange(false))
    std::fputs(eraseLine, stderr);
}

} // namespace sn
