#include "runtime/Base/FileAccess.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <atomic>
#include <cassert>
#include <mutex>
#include <set>

namespace sn {
namespace {

constexpr size_t writeBufferBytes = size_t{1} << 18;
/// `openrdu.files` names and locks its own in the same way, so each removes what the other left.
constexpr std::string_view partialPrefix = ".openrdu-";
constexpr std::string_view partialSuffix = ".partial";

Path temporaryBeside(const Path &target) {
  static std::atomic<int> serial;
  return target.parent_path() /
         fmt::format("{}{}-{}{}", partialPrefix, getpid(), serial++, partialSuffix);
}

/// Marks the file as one that is being written, until its process ends. False if another process
/// has just taken it for abandoned. Some cluster file systems have no locks, and must stay usable.
bool hold(int descriptor) {
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

bool hasName(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) != 0 || status.st_nlink > 0;
}

/// Removes the partial files of killed writers. Once is enough, and keeps many writes linear.
void removeAbandoned(const Path &folder) {
  static std::mutex mutex;
  static std::set<Path> cleaned;
  if (const std::scoped_lock lock(mutex); !cleaned.insert(folder).second)
    return;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(partialPrefix) || !name.ends_with(partialSuffix))
      continue;
    const int file = open(entry->path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
      continue;
    if (flock(file, LOCK_SH | LOCK_NB) == 0)
      unlink(entry->path().c_str());
    close(file);
  }
}

/// Opens a file without a name, which the system removes however the process ends. Only some file
/// systems have them, and naming one later needs `/proc`.
int openUnnamed(const Path &folder, mode_t mode) {
  if (access("/proc/self/fd", X_OK) != 0)
    return -1;
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor >= 0)
    hold(descriptor);
  return descriptor;
}

bool giveName(int descriptor, const Path &name) {
  const std::string source = fmt::format("/proc/self/fd/{}", descriptor);
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// The owner, group, access list and mode, as far as this user and this file system allow.
void inheritPermissions(int descriptor, const Path &earlier) {
  constexpr const char *accessList = "system.posix_acl_access";
  constexpr size_t maxListBytes = size_t{1} << 16;
  struct stat status{};
  if (stat(earlier.c_str(), &status) != 0)
    return;
  mode_t mode = status.st_mode & ACCESSPERMS;
  fremovexattr(descriptor, accessList);
  if (fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
      fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0) {
    std::string list(maxListBytes, '\0');
    if (const ssize_t size = getxattr(earlier.c_str(), accessList, list.data(), list.size());
        size > 0)
      fsetxattr(descriptor, accessList, list.data(), static_cast<size_t>(size), 0);
  } else {
    // Another group must not gain what the earlier one was allowed.
    mode &= ~mode_t{S_IRWXG} | (mode & S_IRWXO) << 3;
  }
  fchmod(descriptor, mode);
}

} // namespace

AtomicFile::AtomicFile(const Path &path) : fileName(path.string()) {
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
      failTo("write", fileName);
    return;
  }
  if (!path.has_filename())
    failTo("write", fileName, path.empty() ? ENOENT : EISDIR);

  // Resolving links keeps them: the file that they name is replaced.
  std::error_code error;
  target = std::filesystem::absolute(path, error);
  if (!error)
    target = std::filesystem::weakly_canonical(target, error);
  if (!error)
    std::filesystem::create_directories(target.parent_path(), error);
  if (error)
    failTo("create its folder", fileName, error.value());

  removeAbandoned(target.parent_path());
  const mode_t mode = exists ? 0600 : 0666;
  descriptor = openUnnamed(target.parent_path(), mode);
  while (descriptor < 0) {
    temporary = temporaryBeside(target);
    descriptor = open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor < 0 && errno != EEXIST)
      failTo("write", fileName);
    if (descriptor >= 0 && !(hold(descriptor) && hasName(descriptor)))
      close(std::exchange(descriptor, -1));
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty())
    unlink(temporary.c_str());
}

void AtomicFile::write(Bytes bytes) {
  if (buffer.size() + bytes.size() > writeBufferBytes)
    flush();
  if (bytes.size() > writeBufferBytes)
    append(bytes);
  else
    buffer += asText(bytes);
}

void AtomicFile::overwrite(int64_t offset, Bytes bytes) {
  assert(offset >= 0 && offset + std::ssize(bytes) <= size());
  if (offset >= flushedBytes) {
    buffer.replace(static_cast<size_t>(offset - flushedBytes), bytes.size(), asText(bytes));
    return;
  }
  flush();
  if (pwrite(descriptor, bytes.data(), bytes.size(), offset) != std::ssize(bytes))
    failTo("write", fileName);
}

void AtomicFile::flush() {
  append(asBytes(buffer));
  buffer.clear();
}

void AtomicFile::append(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR)
      continue;
    if (written < 0)
      failTo("write", fileName);
    bytes = bytes.subspan(static_cast<size_t>(written));
    flushedBytes += written;
  }
}

void AtomicFile::commit() {
  flush();
  // A network file system may report a full disk only on closing. The copy keeps the lock.
  if (const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0); copy < 0 || close(copy) != 0)
    failTo("write", fileName);
  inheritPermissions(descriptor, target);
  // A link cannot replace a file, so an earlier one is replaced by way of a temporary name.
  if (!target.empty() && temporary.empty() && !giveName(descriptor, target)) {
    Path name = temporaryBeside(target);
    for (; !giveName(descriptor, name); name = temporaryBeside(target))
      if (errno != EEXIST)
        failTo("write", fileName);
    temporary = std::move(name);
  }
  if (!temporary.empty() && rename(temporary.c_str(), target.c_str()) != 0)
    failTo("write", fileName);
  temporary.clear();
  close(std::exchange(descriptor, -1));
}

void writeFile(const Path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

} // namespace sn
