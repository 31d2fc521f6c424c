#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sn {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

inline Bytes asBytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view asText(Bytes bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

/// Differs once a file has been written, or another has taken its name.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t bytes = 0;
  /// When it was last written, since 1970.
  int64_t seconds = 0;
  int64_t nanoseconds = 0;

  /// All zero if there is no such file.
  static FileStamp of(const Path &path);
  bool operator==(const FileStamp &) const = default;
};

/// A whole regular file, mapped read-only. If another process overwrites it, `bytes()` stays
/// readable but may hold anything, so nothing made of them counts before `requireUnchanged`.
class MappedFile {
public:
  explicit MappedFile(const Path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  /// The path, for messages.
  const std::string &name() const { return fileName; }
  Bytes bytes() const { return contents; }
  /// Gives the pages under `part` of `bytes()` back to the system. They remain readable.
  void evict(Bytes part) const;

  /// Throws if the file has been written since it was mapped, and from then on. It may be moved or
  /// removed, and another file may be renamed to its name.
  void requireUnchanged() const;
  /// Calls `work`, which reads `bytes()`, between two such checks. If the file has changed, that
  /// error replaces any that `work` throws.
  template <typename Work>
  void whileUnchanged(const Work &work) const {
    requireUnchanged();
    try {
      work();
    } catch (const std::runtime_error &) {
      requireUnchanged();
      throw;
    }
    requireUnchanged();
  }

private:
  struct Watch;

  std::string fileName;
  Bytes contents;
  Path place;
  FileStamp stamp;
  std::string ending;
  Watch *watch = nullptr;
};

/// A file that appears whole, on `commit`, or not at all. An earlier file of that name is untouched
/// until then, and passes its permissions on. Missing folders are created. A device or a pipe is
/// written directly.
class AtomicFile {
public:
  explicit AtomicFile(const Path &path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Buffered, so small writes are cheap.
  void write(Bytes bytes);
  void write(std::string_view text) { write(asBytes(text)); }
  /// Replaces bytes that were written earlier.
  void overwrite(int64_t offset, Bytes bytes);
  int64_t size() const { return flushedBytes + std::ssize(buffer); }
  void commit();

private:
  void flush();
  void append(Bytes bytes);

  std::string fileName;
  /// Empty for a device or a pipe.
  Path target;
  /// Empty while the file has no name.
  Path temporary;
  int descriptor = -1;
  std::string buffer;
  int64_t flushedBytes = 0;
};

/// A new private folder under `$TMPDIR`, which is removed at the end with all that it holds.
class TemporaryFolder {
public:
  /// The folder's name starts with `prefix`.
  explicit TemporaryFolder(std::string_view prefix);
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  const Path &path() const { return folder; }
  Path operator/(std::string_view name) const { return folder / name; }

private:
  Path folder;
};

/// Writes an `AtomicFile` in one go.
void writeFile(const Path &path, std::string_view text);

/// Reads a UTF-8 file or pipe, without its byte order mark and with CRLF turned into LF. Refuses
/// anything else, and more than `limitBytes`.
std::string readTextFile(const Path &path, int64_t limitBytes = int64_t{1} << 30);

} // namespace sn
