#include "runtime/Tune/Process.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Escaping.h"
#include "runtime/Base/Text.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

namespace sn {
namespace {

constexpr size_t keptOutputBytes = size_t{1} << 20;
constexpr int exitCheckMilliseconds = 200;

Words environmentWith(const Environment &overrides) {
  Words entries;
  for (char **entry = environ; *entry; ++entry)
    if (!overrides.contains(std::string(*entry, std::strcspn(*entry, "="))))
      entries.emplace_back(*entry);
  for (const auto &[name, value] : overrides)
    entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char *> pointersTo(const Words &words) {
  std::vector<char *> pointers;
  for (const std::string &word : words)
    pointers.push_back(const_cast<char *>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// The child ends with this process, however that ends, and so holds no tiles that nobody wants.
/// `posix_spawn` cannot ask for that.
pid_t spawn(const Words &command, const Words &environment, int output) {
  const std::vector<char *> arguments = pointersTo(command);
  const std::vector<char *> variables = pointersTo(environment);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0)
    return child;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  if (const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC); nothing > STDIN_FILENO)
    dup2(nothing, STDIN_FILENO);
  if (getppid() == parent)
    execvpe(arguments.front(), arguments.data(), variables.data());
  dprintf(STDERR_FILENO, "cannot start %s: %s\n", arguments.front(), std::strerror(errno));
  _exit(EXIT_FAILURE);
}

/// Leaves the child to be waited for.
bool hasExited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/// Reads until the child has exited: a process that it left behind may keep the pipe open for ever.
std::string readTail(int descriptor, pid_t child) {
  std::string text;
  std::array<char, 1 << 14> block;
  for (size_t bytesSinceExit = 0; bytesSinceExit < keptOutputBytes;) {
    const bool exited = hasExited(child);
    pollfd pipe{.fd = descriptor, .events = POLLIN};
    if (poll(&pipe, 1, exited ? 0 : exitCheckMilliseconds) <= 0) {
      if (exited)
        break;
      continue;
    }
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EINTR))
      break;
    bytesSinceExit += exited ? block.size() : 0;
    text.append(block.data(), std::max<ssize_t>(count, 0));
    if (text.size() > 2 * keptOutputBytes)
      text.erase(0, text.size() - keptOutputBytes);
  }
  return text;
}

/// The last line that speaks of an error, or else the last line.
std::string complaintIn(std::string_view output) {
  output = output.substr(0, output.find_last_not_of('\n') + 1);
  const size_t before = output.rfind('\n', output.rfind("rror: "));
  output.remove_prefix(before == std::string_view::npos ? 0 : before + 1);
  return printable(output.substr(0, output.find('\n')));
}

} // namespace

Outcome runProcess(const Words &command, const Environment &overrides) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    fail("cannot make a pipe: {}", std::strerror(errno));
  const pid_t child = spawn(command, environmentWith(overrides), ends[1]);
  const int refusal = errno;
  close(ends[1]);
  Outcome outcome{child > 0 ? readTail(ends[0], child) : ""};
  close(ends[0]);
  if (child < 0)
    return {"", fmt::format("cannot start {}: {}", command.front(), std::strerror(refusal))};

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFSIGNALED(status)) {
    outcome.error = fmt::format("ended by a signal: {}", strsignal(WTERMSIG(status)));
  } else if (WEXITSTATUS(status) != 0) {
    outcome.error = complaintIn(outcome.output);
    if (outcome.error.empty())
      outcome.error = fmt::format("exit status {}", WEXITSTATUS(status));
  }
  return outcome;
}

std::string formatCommand(const Words &command, const Environment &overrides) {
  Words words;
  if (!overrides.empty())
    words.emplace_back("env");
  for (const auto &[name, value] : overrides)
    words.push_back(fmt::format("{}={}", name, value));
  return quoteForShell(words + command);
}

} // namespace sn
