// What the reader and the writer of zip archives agree on. Section numbers are APPNOTE.TXT's.

#pragma once

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <string>

namespace sn::zip {

static_assert(std::endian::native == std::endian::little,
              "every stored format is little-endian, and is read in place");

// Sections 4.3.7 and 4.3.12 to 4.3.16.
inline constexpr uint32_t localSignature = 0x04034B50;
inline constexpr uint32_t centralSignature = 0x02014B50;
inline constexpr uint32_t end64Signature = 0x06064B50;
inline constexpr uint32_t locatorSignature = 0x07064B50;
inline constexpr uint32_t endSignature = 0x06054B50;

inline constexpr int64_t localHeaderBytes = 30;
inline constexpr int64_t locatorBytes = 20;
inline constexpr int64_t endBytes = 22;

/// The extra field with the 64-bit values of fields that hold `seeZip64` (section 4.5.3).
inline constexpr uint16_t zip64Field = 1;
inline constexpr uint32_t seeZip64 = 0xFFFFFFFF;

inline constexpr uint16_t storedMethod = 0;
inline constexpr uint16_t deflatedMethod = 8;

/// The archive's comment. `crc` covers all that precedes it, except the entries' data.
inline std::string sealComment(uint32_t crc) { return fmt::format("headers crc32 {:08x}", crc); }

} // namespace sn::zip
