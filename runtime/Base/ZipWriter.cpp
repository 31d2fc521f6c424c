#include "runtime/Base/Error.h"
#include "runtime/Base/Shape.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Zip.h"
#include "runtime/Base/ZipFormat.h"

#include <cassert>

namespace sn {
namespace {

// Every archive is zip64, so that large ones take no path of their own.
constexpr int zip64Version = 45;
constexpr int madeOnUnix = 3 << 8;
constexpr int utf8NamesFlag = 1 << 11;
/// 1 January 1980, the earliest.
constexpr int fixedDate = 1 << 5 | 1;
constexpr int64_t regularFileAttributes = int64_t{0100644} << 16;
/// The extra field that Android's zipalign pads with: the alignment, then zeros.
constexpr int paddingField = 0xD935;
/// The zip64 field with both sizes, and the padding field without its zeros.
constexpr int64_t localExtraBytes = 20 + 6;

struct Record {
  template <size_t Width>
  Record &add(int64_t value) {
    text.append(reinterpret_cast<const char *>(&value), Width);
    return *this;
  }
  Record &add(std::string_view more) {
    text += more;
    return *this;
  }

  std::string text;
};

/// The run of fields that both of an entry's headers have.
void addSharedFields(Record &record, const ZipEntry &entry, int64_t extraBytes) {
  record.add<2>(zip64Version).add<2>(utf8NamesFlag).add<2>(zip::storedMethod);
  record.add<2>(0).add<2>(fixedDate).add<4>(entry.crc);
  record.add<4>(zip::seeZip64).add<4>(zip::seeZip64);
  record.add<2>(std::ssize(entry.name)).add<2>(extraBytes);
}

int64_t unpaddedHeaderBytes(std::string_view name) {
  return zip::localHeaderBytes + std::ssize(name) + localExtraBytes;
}

std::string localHeader(const ZipEntry &entry, int64_t headerOffset) {
  const int64_t zeros = entry.offset - headerOffset - unpaddedHeaderBytes(entry.name);
  Record record;
  addSharedFields(record.add<4>(zip::localSignature), entry, localExtraBytes + zeros);
  record.add(entry.name);
  record.add<2>(zip::zip64Field).add<2>(16).add<8>(entry.bytes).add<8>(entry.bytes);
  record.add<2>(paddingField).add<2>(2 + zeros).add<2>(ZipWriter::alignment);
  return record.text.append(static_cast<size_t>(zeros), '\0');
}

void addCentralHeader(Record &record, const ZipEntry &entry, int64_t headerOffset) {
  record.add<4>(zip::centralSignature).add<2>(madeOnUnix | zip64Version);
  addSharedFields(record, entry, 28);
  record.add<6>(0); // No comment, the first disk, not text.
  record.add<4>(regularFileAttributes).add<4>(zip::seeZip64).add(entry.name);
  record.add<2>(zip::zip64Field).add<2>(24).add<8>(entry.bytes).add<8>(entry.bytes);
  record.add<8>(headerOffset);
}

/// Ends `record`, which so far is the directory.
void addEndRecords(Record &record, int64_t entries, int64_t directoryOffset) {
  const int64_t directoryBytes = std::ssize(record.text);
  // Without entries the plain record must come first: readers know an archive by its first bytes.
  if (entries > 0) {
    record.add<4>(zip::end64Signature).add<8>(44).add<2>(madeOnUnix | zip64Version);
    record.add<2>(zip64Version).add<8>(0).add<8>(entries).add<8>(entries);
    record.add<8>(directoryBytes).add<8>(directoryOffset);
    record.add<4>(zip::locatorSignature).add<4>(0).add<8>(directoryOffset + directoryBytes);
    record.add<4>(1); // One disk.
  }
  const int64_t shortCount = std::min<int64_t>(entries, UINT16_MAX);
  record.add<4>(zip::endSignature).add<4>(0).add<2>(shortCount).add<2>(shortCount);
  record.add<4>(std::min<int64_t>(directoryBytes, zip::seeZip64));
  record.add<4>(std::min<int64_t>(directoryOffset, zip::seeZip64));
  record.add<2>(std::ssize(zip::sealComment(0)));
}

/// A header follows the data of the entry before it.
int64_t headerOffsetOf(std::span<const ZipEntry> entries, size_t index) {
  return index == 0 ? 0 : entries[index - 1].offset + entries[index - 1].bytes;
}

} // namespace

void ZipWriter::begin(std::string name, int64_t bytes) {
  if (name.size() > UINT16_MAX)
    fail("the name {} is too long for a zip archive", quote(name));
  finishEntry();
  const int64_t offset = roundUp(file.size() + unpaddedHeaderBytes(name), alignment);
  entries.push_back(
      {.name = std::move(name), .offset = offset, .storedBytes = bytes, .bytes = bytes});
  file.write(localHeader(entries.back(), file.size()));
}

void ZipWriter::write(Bytes bytes) {
  // In pieces that are still in the cache when they are copied.
  constexpr size_t pieceBytes = size_t{1} << 20;
  for (size_t at = 0; at < bytes.size(); at += pieceBytes) {
    const Bytes piece = bytes.subspan(at, std::min(pieceBytes, bytes.size() - at));
    entries.back().crc = updateCrc(entries.back().crc, piece);
    file.write(piece);
  }
}

void ZipWriter::add(std::string name, Bytes bytes) {
  begin(std::move(name), std::ssize(bytes));
  write(bytes);
}

void ZipWriter::finishEntry() {
  if (entries.empty())
    return;
  assert(file.size() == entries.back().offset + entries.back().bytes &&
         "an entry must get the bytes that were announced");
  const int64_t headerOffset = headerOffsetOf(entries, entries.size() - 1);
  const std::string header = localHeader(entries.back(), headerOffset);
  file.overwrite(headerOffset, asBytes(header));
  seal = updateCrc(seal, asBytes(header));
}

void ZipWriter::commit() {
  finishEntry();
  Record tail;
  for (size_t index = 0; index < entries.size(); ++index)
    addCentralHeader(tail, entries[index], headerOffsetOf(entries, index));
  addEndRecords(tail, std::ssize(entries), file.size());
  file.write(tail.text);
  file.write(zip::sealComment(updateCrc(seal, asBytes(tail.text))));
  file.commit();
}

} // namespace sn
