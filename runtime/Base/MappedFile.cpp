#include "runtime/Base/FileAccess.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <csignal>

namespace sn {

/// Reading past the end of a file that has shrunk raises SIGBUS. The handler finds the mapping in a
/// list of these, which only grows, so that it needs no lock.
struct MappedFile::Watch {
  std::atomic<bool> taken = true;
  std::atomic<const std::byte *> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> changed = false;
  Watch *next = nullptr;

  static Watch *take(Bytes mapping) {
    [[maybe_unused]] static const int installed = [] {
      struct sigaction action{};
      action.sa_sigaction = onBusError;
      action.sa_flags = SA_SIGINFO | SA_ONSTACK;
      return sigaction(SIGBUS, &action, &earlierAction);
    }();
    Watch *watch = first;
    while (watch != nullptr && watch->taken.exchange(true))
      watch = watch->next;
    if (watch == nullptr) {
      watch = new Watch{.next = first};
      while (!first.compare_exchange_weak(watch->next, watch)) {
      }
    }
    watch->changed = false;
    watch->size = mapping.size();
    watch->start = mapping.data();
    return watch;
  }

  void release() {
    start = nullptr;
    taken = false;
  }

  /// Puts zeros in the file's place, so that the reader goes on to its next check.
  static void onBusError(int signal, siginfo_t *info, void *context) {
    const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
    for (Watch *watch = first; watch != nullptr && info->si_code == BUS_ADRERR;
         watch = watch->next) {
      const std::byte *start = watch->start;
      if (start == nullptr || address - reinterpret_cast<uintptr_t>(start) >= watch->size)
        continue;
      watch->changed = true;
      if (mmap(const_cast<std::byte *>(start), watch->size, PROT_READ,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        return;
    }
    if ((earlierAction.sa_flags & SA_SIGINFO) != 0)
      return earlierAction.sa_sigaction(signal, info, context);
    sigaction(SIGBUS, &earlierAction, nullptr);
    raise(SIGBUS);
  }

  static inline std::atomic<Watch *> first = nullptr;
  static inline struct sigaction earlierAction{};
};

namespace {

/// Holds the checksum with which an archive ends.
constexpr size_t endingBytes = 256;

FileStamp stampOf(const struct stat &status) {
  return {status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

} // namespace

FileStamp FileStamp::of(const Path &path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? stampOf(status) : FileStamp();
}

MappedFile::MappedFile(const Path &path) : fileName(path.string()) {
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  const InputFile file(path, O_NONBLOCK);
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0)
    failTo("read", fileName);
  if (S_ISDIR(status.st_mode))
    failTo("read", fileName, EISDIR);
  if (!S_ISREG(status.st_mode))
    fail("{}: cannot read a pipe or a device here; save the data to a file first", fileName);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0)
    return;
  std::error_code ignored;
  place = canonical(path, ignored);
  stamp = stampOf(status);
  const void *address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED)
    failTo("read", fileName);
  contents = {static_cast<const std::byte *>(address), size};
  watch = Watch::take(contents);
  ending = asText(contents.last(std::min(size, endingBytes)));
}

MappedFile::~MappedFile() {
  if (contents.empty())
    return;
  watch->release();
  munmap(const_cast<std::byte *>(contents.data()), contents.size());
}

void MappedFile::evict(Bytes part) const {
  if (part.empty())
    return;
  assert(part.data() >= contents.data() &&
         part.data() + part.size() <= contents.data() + contents.size());
  const size_t intoPage = static_cast<size_t>(part.data() - contents.data()) %
                          static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte *>(part.data()) - intoPage, part.size() + intoPage, MADV_DONTNEED);
}

void MappedFile::requireUnchanged() const {
  if (contents.empty())
    return;
  // Asking by name keeps no descriptor open, of which a model's thousand files would take all. The
  // ending tells of a file that has since been moved, and of a copy that keeps size and time.
  const FileStamp now = FileStamp::of(place);
  const bool isSameFile = now.device == stamp.device && now.inode == stamp.inode;
  if ((isSameFile && now != stamp) || !asText(contents).ends_with(ending))
    watch->changed = true;
  if (watch->changed)
    fail("{}: the file was overwritten while it was in use; load it again, and replace a file in "
         "use with 'mv' rather than 'cp'",
         fileName);
}

} // namespace sn
