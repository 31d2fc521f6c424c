#include "runtime/Base/Files.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cctype>
#include <cerrno>
#include <cstring>

namespace sn {
namespace {

constexpr size_t writeBufferBytes = size_t{1} << 18;
constexpr mode_t newFileMode = 0666;

[[noreturn]] void failTo(std::string_view verb, const std::string &name, int code = errno) {
  std::string reason = std::generic_category().message(code);
  reason[0] = static_cast<char>(std::tolower(reason[0]));
  if (code == ENOSPC || code == EDQUOT)
    reason = "the disk is full; free some space or choose another folder";
  else if (code == EISDIR)
    reason = "it is a folder, not a file";
  fail("{}: cannot {}: {}", name.empty() ? "''" : name, verb, reason);
}

/// A file that is open for reading.
struct InputFile {
  InputFile(const Path &path, int flags)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)) {
    if (descriptor < 0)
      failTo("read", path.string());
  }
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile() { close(descriptor); }

  int descriptor;
};

Path temporaryBeside(const Path &target) {
  static std::atomic<int> serial;
  return target.parent_path() / fmt::format(".openrdu-{}-{}.tmp", getpid(), serial++);
}

/// Opens a file without a name, which the system removes however the process ends. Only some file
/// systems have them, and naming one later needs `/proc`.
int openUnnamed([[maybe_unused]] const Path &folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0)
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, newFileMode);
#endif
  return -1;
}

bool giveName(int descriptor, const Path &name) {
  const std::string source = fmt::format("/proc/self/fd/{}", descriptor);
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void cleanText(std::string &text, const std::string &name) {
  const bool utf16WithoutMark = text.size() >= 4 && ((text[0] == 0) != (text[1] == 0)) &&
                                (text[0] == 0) == (text[2] == 0) &&
                                (text[1] == 0) == (text[3] == 0);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || utf16WithoutMark)
    fail("{}: the file is in UTF-16; save it as UTF-8", name);
  if (text.find('\0') != std::string::npos)
    fail("{}: expected text, but the file holds binary data", name);
  constexpr std::string_view byteOrderMark = "\xEF\xBB\xBF";
  size_t kept = 0;
  for (size_t at = text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0; at < text.size();
       ++at) {
    if (text[at] != '\r')
      text[kept++] = text[at];
    else if (text[at + 1] != '\n')
      text[kept++] = '\n';
  }
  text.resize(kept);
}

} // namespace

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
  const void *address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (address == MAP_FAILED)
    failTo("read", fileName);
  contents = {static_cast<const std::byte *>(address), size};
}

MappedFile::~MappedFile() {
  if (!contents.empty())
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

  descriptor = openUnnamed(target.parent_path());
  while (descriptor < 0) {
    temporary = temporaryBeside(target);
    descriptor = open(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, newFileMode);
    if (descriptor < 0 && errno != EEXIST)
      failTo("write", fileName);
  }
  if (exists)
    fchmod(descriptor, earlier.st_mode & ACCESSPERMS);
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
  // A link cannot replace a file, so an earlier one is replaced by way of a temporary name.
  if (!target.empty() && temporary.empty() && !giveName(descriptor, target)) {
    Path name = temporaryBeside(target);
    for (; !giveName(descriptor, name); name = temporaryBeside(target))
      if (errno != EEXIST)
        failTo("write", fileName);
    temporary = std::move(name);
  }
  // A network file system may report a full disk only now.
  if (close(std::exchange(descriptor, -1)) != 0)
    failTo("write", fileName);
  if (!temporary.empty() && rename(temporary.c_str(), target.c_str()) != 0)
    failTo("write", fileName);
  temporary.clear();
}

void writeFile(const Path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

std::string readTextFile(const Path &path, int64_t limitBytes) {
  const InputFile file(path, 0);
  std::error_code notRegular;
  const uintmax_t fileBytes = std::filesystem::file_size(path, notRegular);
  const int64_t knownBytes = notRegular ? 0 : static_cast<int64_t>(fileBytes);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (true) {
    if (std::max(knownBytes, std::ssize(text)) > limitBytes)
      fail("{}: the file is larger than the limit of {}", path.string(), formatBytes(limitBytes));
    const ssize_t count = read(file.descriptor, chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      failTo("read", path.string());
    text.append(chunk.data(), static_cast<size_t>(count));
    // Binary data is refused whatever follows it.
    if (count == 0 || std::memchr(chunk.data(), 0, static_cast<size_t>(count)) != nullptr)
      break;
  }
  cleanText(text, path.string());
  return text;
}

} // namespace sn
