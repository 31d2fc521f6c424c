#include "runtime/Node/RuntimeLog.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace sn {
namespace {

constexpr std::string_view fileName = "sn.log";
constexpr std::string_view olderFileName = "sn.log.1";
constexpr const char *vendorFolder = "/var/log/sambaflow/runtime";

const std::vector<std::string> levelNames{"DEBUG", "INFO", "NOTICE", "WARNING",
                                          "ERR",   "CRIT", "ALERT",  "EMERG"};

bool isFull(const Descriptor &log) { return lseek(*log, 0, SEEK_END) > RuntimeLog::maxBytes; }

} // namespace

RuntimeLog::RuntimeLog(const NodeFolder &node, const Warn &warn)
    : folder(node.isDefault() && access(vendorFolder, W_OK) == 0 ? NodeFolder(vendorFolder)
                                                                 : node) {
  const std::string chosen(environmentValue("SF_RNT_LOG_LEVEL"));
  const auto level = std::ranges::find_if(levelNames, [&](const std::string &name) {
    return strcasecmp(name.c_str(), chosen.c_str()) == 0;
  });
  if (level != levelNames.end())
    threshold = static_cast<LogLevel>(level - levelNames.begin());
  else if (!chosen.empty())
    warn(fmt::format("SF_RNT_LOG_LEVEL is ignored, as {} is none of {}", quote(chosen),
                     join(levelNames)));
}

Path RuntimeLog::path() const { return folder.path() / fileName; }

void RuntimeLog::write(LogLevel level, std::string_view message) const {
  if (level < threshold)
    return;
  const Descriptor log = openShared(fileName, O_RDWR | O_APPEND);
  if (!log)
    return;
  if (isFull(log))
    rotate(log);
  const std::string line =
      fmt::format("{} [{}] [{} {}] {}\n", timestamp(), levelNames[static_cast<size_t>(level)],
                  getpid(), userName(geteuid()), printable(message));
  // One write, so that the lines of two processes do not mix.
  [[maybe_unused]] const ssize_t written = ::write(*log, line.data(), line.size());
}

/// Whoever may write to the folder may write to the file.
Descriptor RuntimeLog::openShared(std::string_view name, int flags) const {
  if (Descriptor file = folder.open(name, flags))
    return file;
  try {
    folder.prepare();
    const Descriptor file = folder.create(name);
    if (struct stat status{}; stat(folder.path().c_str(), &status) == 0)
      fchmod(*file, status.st_mode & DEFFILEMODE);
    // NOLINTNEXTLINE(bugprone-empty-catch): another process may have been first.
  } catch (const Error &) {
  }
  return folder.open(name, flags);
}

/// By copying, because only its owner may rename a file in a shared folder.
void RuntimeLog::rotate(const Descriptor &log) const {
  if (flock(*log, LOCK_EX | LOCK_NB) != 0 || !isFull(log))
    return;
  if (const Descriptor older = openShared(olderFileName, O_WRONLY);
      older && ftruncate(*older, 0) == 0)
    older.write(asBytes(log.read(2 * maxBytes)));
  [[maybe_unused]] const int failed = ftruncate(*log, 0);
}

} // namespace sn
