#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Zip.h"
#include "runtime/Base/ZipFormat.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>

namespace sn {
namespace {

[[noreturn]] void failDamaged(const MappedFile &file, std::string_view what) {
  fail("{}: the file is damaged or cut short: {}; copy or create it again", file.name(), what);
}

[[noreturn]] void failChecksum(const MappedFile &file, const ZipEntry &entry) {
  failDamaged(file, fmt::format("{} does not match its checksum", quote(entry.name)));
}

/// Reads the fields of a record, and never leaves its bytes.
class Cursor {
public:
  Cursor(const MappedFile &file, Bytes bytes) : file(&file), rest(bytes) {}
  Cursor(const MappedFile &file, uint64_t offset) : Cursor(file, file.bytes()) { take(offset); }

  Bytes take(uint64_t count) {
    if (count > rest.size())
      failDamaged(*file, "its zip directory points past the end");
    const Bytes taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  }

  template <typename Integer>
  Integer read() {
    Integer value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  void expect(uint32_t signature) {
    if (read<uint32_t>() != signature)
      failDamaged(*file, "a zip header is not where it should be");
  }

  size_t remaining() const { return rest.size(); }

private:
  const MappedFile *file;
  Bytes rest;
};

/// The end record is followed only by a comment, whose length is its last field.
uint64_t findEndRecord(const MappedFile &file) {
  const int64_t last = std::ssize(file.bytes()) - zip::endBytes;
  for (int64_t offset = last; offset >= std::max<int64_t>(last - UINT16_MAX, 0); --offset) {
    Cursor record(file, static_cast<uint64_t>(offset));
    if (record.read<uint32_t>() != zip::endSignature)
      continue;
    record.take(16);
    if (record.read<uint16_t>() == last - offset)
      return static_cast<uint64_t>(offset);
  }
  if (file.bytes().empty())
    fail("{}: the file is empty", file.name());
  if (!ZipReader::looksLikeZip(file.bytes()))
    fail("{}: the file is not a zip archive", file.name());
  failDamaged(file, "its zip directory is missing");
}

struct DirectoryPlace {
  uint64_t entries = 0;
  uint64_t offset = 0;
};

DirectoryPlace findDirectory(const MappedFile &file) {
  const uint64_t end = findEndRecord(file);
  DirectoryPlace place;
  if (end >= zip::locatorBytes) {
    Cursor locator(file, end - zip::locatorBytes);
    if (locator.read<uint32_t>() == zip::locatorSignature) {
      locator.take(4); // The disk.
      Cursor record(file, locator.read<uint64_t>());
      record.expect(zip::end64Signature);
      record.take(28); // Its size, versions and disks.
      place.entries = record.read<uint64_t>();
      record.take(8); // The directory's size.
      place.offset = record.read<uint64_t>();
      return place;
    }
  }
  Cursor record(file, end);
  record.take(10); // The signature and disks.
  place.entries = record.read<uint16_t>();
  record.take(4); // The directory's size.
  place.offset = record.read<uint32_t>();
  return place;
}

/// Replaces each of `values` that did not fit its 32-bit field.
void readZip64(const MappedFile &file, Bytes extra, std::initializer_list<uint64_t *> values) {
  for (Cursor fields(file, extra); fields.remaining() >= 4;) {
    const auto id = fields.read<uint16_t>();
    Cursor field(file, fields.take(fields.read<uint16_t>()));
    if (id != zip::zip64Field)
      continue;
    for (uint64_t *value : values)
      if (*value == zip::seeZip64)
        *value = field.read<uint64_t>();
    return;
  }
}

Bytes findData(const MappedFile &file, uint64_t headerOffset, uint64_t storedBytes) {
  Cursor header(file, headerOffset);
  header.expect(zip::localSignature);
  header.take(22); // What the directory says too.
  const uint64_t nameBytes = header.read<uint16_t>();
  header.take(nameBytes + header.read<uint16_t>());
  return header.take(storedBytes);
}

ZipEntry readEntry(const MappedFile &file, Cursor &directory) {
  directory.expect(zip::centralSignature);
  directory.take(4); // Versions.
  const bool encrypted = (directory.read<uint16_t>() & 1) != 0;
  const auto method = directory.read<uint16_t>();
  directory.take(4); // The time and date.
  const auto crc = directory.read<uint32_t>();
  uint64_t storedBytes = directory.read<uint32_t>();
  uint64_t bytes = directory.read<uint32_t>();
  const auto nameBytes = directory.read<uint16_t>();
  const auto extraBytes = directory.read<uint16_t>();
  const auto commentBytes = directory.read<uint16_t>();
  directory.take(8); // The disk and attributes.
  uint64_t headerOffset = directory.read<uint32_t>();
  const std::string_view name = asText(directory.take(nameBytes));
  readZip64(file, directory.take(extraBytes), {&bytes, &storedBytes, &headerOffset});
  directory.take(commentBytes);

  if (encrypted || (method != zip::storedMethod && method != zip::deflatedMethod))
    fail("{}: {} is damaged, encrypted, or compressed by a method other than deflate", file.name(),
         quote(name));
  const Bytes data = findData(file, headerOffset, storedBytes);
  // At best, deflate spends two bits on a match of 258 bytes.
  constexpr uint64_t bestRatio = 1032;
  const bool deflated = method == zip::deflatedMethod;
  if (deflated ? bytes > storedBytes * bestRatio : bytes != storedBytes)
    failDamaged(file, fmt::format("{} claims {} bytes in {}", quote(name), bytes, storedBytes));
  return {std::string(name),
          data.data() - file.bytes().data(),
          std::ssize(data),
          static_cast<int64_t>(bytes),
          crc,
          deflated};
}

Bytes storedData(const MappedFile &file, const ZipEntry &entry) {
  return file.bytes().subspan(static_cast<size_t>(entry.offset),
                              static_cast<size_t>(entry.storedBytes));
}

} // namespace

uint32_t updateCrc(uint32_t crc, Bytes bytes) {
  // Given a null pointer, libdeflate starts again.
  return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

uint32_t crcOfMapped(const MappedFile &file, Bytes part) {
  constexpr size_t chunkBytes = size_t{16} << 20;
  uint32_t crc = 0;
  while (!part.empty()) {
    const Bytes chunk = part.first(std::min(part.size(), chunkBytes));
    crc = updateCrc(crc, chunk);
    file.evict(chunk);
    part = part.subspan(chunk.size());
  }
  return crc;
}

bool ZipReader::looksLikeZip(Bytes bytes) {
  return asText(bytes).starts_with("PK\3\4") || asText(bytes).starts_with("PK\5\6");
}

ZipReader::ZipReader(std::shared_ptr<const MappedFile> file) : mapped(std::move(file)) {
  const DirectoryPlace place = findDirectory(*mapped);
  Cursor cursor(*mapped, place.offset);
  int64_t storedBytes = 0;
  for (uint64_t index = 0; index < place.entries; ++index) {
    const ZipEntry &entry = directory.emplace_back(readEntry(*mapped, cursor));
    if (!indexByName.emplace(entry.name, index).second)
      failDamaged(*mapped, fmt::format("it holds {} twice", quote(entry.name)));
    // Entries that share their data could inflate without bound.
    storedBytes += entry.storedBytes;
    if (storedBytes > std::ssize(mapped->bytes()))
      failDamaged(*mapped, "its entries overlap");
  }
  // The system maps the neighbourhood of every header that was read.
  mapped->evict(mapped->bytes());
}

const ZipEntry *ZipReader::find(std::string_view name) const {
  const auto found = indexByName.find(name);
  return found == indexByName.end() ? nullptr : &directory[found->second];
}

const ZipEntry &ZipReader::at(std::string_view name) const {
  const ZipEntry *entry = find(name);
  if (entry == nullptr)
    failDamaged(*mapped, fmt::format("it lacks {}", quote(name)));
  return *entry;
}

SharedBytes ZipReader::read(const ZipEntry &entry) const {
  const Bytes stored = storedData(*mapped, entry);
  if (!entry.deflated)
    return {stored, mapped};

  const auto size = static_cast<size_t>(entry.bytes);
  const std::shared_ptr<void> buffer(std::malloc(size + 1), std::free);
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!buffer || !inflater)
    throw std::bad_alloc();
  const Bytes inflated(static_cast<const std::byte *>(buffer.get()), size);
  if (libdeflate_deflate_decompress(inflater.get(), stored.data(), stored.size(), buffer.get(),
                                    size, nullptr) != LIBDEFLATE_SUCCESS ||
      updateCrc(0, inflated) != entry.crc)
    failChecksum(*mapped, entry);
  mapped->evict(stored);
  return {inflated, buffer};
}

void ZipReader::verify(const ZipEntry &entry) const {
  if (entry.deflated)
    read(entry);
  else if (crcOfMapped(*mapped, storedData(*mapped, entry)) != entry.crc)
    failChecksum(*mapped, entry);
}

void ZipReader::verifySeal() const {
  const std::string_view archive = asText(mapped->bytes());
  size_t covered = 0;
  uint32_t crc = 0;
  auto coverUpTo = [&](size_t offset) {
    if (offset < covered)
      failDamaged(*mapped, "its entries overlap");
    crc = updateCrc(crc, asBytes(archive.substr(covered, offset - covered)));
  };
  for (const ZipEntry &entry : directory) {
    coverUpTo(static_cast<size_t>(entry.offset));
    verify(entry);
    covered = static_cast<size_t>(entry.offset + entry.storedBytes);
  }
  coverUpTo(archive.size() - zip::sealComment(0).size());
  if (!archive.ends_with(zip::sealComment(crc)))
    failDamaged(*mapped, "its zip headers do not match their checksum");
}

} // namespace sn
