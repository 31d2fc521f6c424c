// Zip archives, after PKWARE's APPNOTE.TXT 6.3. libzip and minizip copy every entry through their
// own buffers and cannot align one, whereas weights must be used where they lie in a mapped file.

#pragma once

#include "runtime/Base/Files.h"

#include <map>
#include <memory>
#include <vector>

namespace sn {

struct ZipEntry {
  std::string name;
  /// Of its data, in the file.
  int64_t offset = 0;
  int64_t storedBytes = 0;
  /// After inflating.
  int64_t bytes = 0;
  uint32_t crc = 0;
  bool deflated = false;
};

/// Continues the CRC-32 `crc`, which starts at 0.
uint32_t updateCrc(uint32_t crc, Bytes bytes);
/// Of `part` of a file, without keeping its pages in memory.
uint32_t crcOfMapped(const MappedFile &file, Bytes part);

/// Bytes that stay valid for as long as `owner` is held.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const void> owner;
};

class ZipReader {
public:
  /// Reads the directory. Every entry is then known to lie within the file.
  explicit ZipReader(std::shared_ptr<const MappedFile> file);
  explicit ZipReader(const Path &path) : ZipReader(std::make_shared<MappedFile>(path)) {}

  /// Whether the bytes start as a zip archive does.
  static bool looksLikeZip(Bytes bytes);

  const std::shared_ptr<const MappedFile> &file() const { return mapped; }
  /// In the directory's order.
  const std::vector<ZipEntry> &entries() const { return directory; }
  /// Null if there is none.
  const ZipEntry *find(std::string_view name) const;
  /// Throws if there is none.
  const ZipEntry &at(std::string_view name) const;

  /// A view of the file if the entry is stored. Otherwise an inflated copy, which is verified.
  SharedBytes read(const ZipEntry &entry) const;
  /// Throws unless the entry matches its CRC.
  void verify(const ZipEntry &entry) const;
  /// Throws unless the archive has `ZipWriter`'s seal and every byte of it is as it was written.
  void verifySeal() const;

private:
  std::shared_ptr<const MappedFile> mapped;
  std::vector<ZipEntry> directory;
  std::map<std::string, size_t, std::less<>> indexByName;
};

/// Streams uncompressed entries into an `AtomicFile`. The same calls give the same bytes. Zip's own
/// CRCs leave the headers out, so the archive's comment is a seal: a CRC of all other bytes.
class ZipWriter {
public:
  /// Of every entry's data in the file.
  static constexpr int64_t alignment = 64;

  explicit ZipWriter(const Path &path) : file(path) {}

  /// Starts an entry, which `write` must then fill with exactly `bytes` bytes.
  void begin(std::string name, int64_t bytes);
  void write(Bytes bytes);
  void add(std::string name, Bytes bytes);
  void commit();

private:
  void finishEntry();

  AtomicFile file;
  std::vector<ZipEntry> entries;
  uint32_t seal = 0;
};

} // namespace sn
