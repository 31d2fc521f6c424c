// The PEF: a program and its weights in one file. `docs/reference/formats.md` describes the layout.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Program/Program.h"

#include <functional>
#include <memory>

namespace sn {

inline constexpr int64_t pefFormatVersion = 2;

/// Takes the next bytes of a resident, in pieces of any size.
using ByteSink = std::function<void(Bytes)>;
/// Passes the `storedBytes()` bytes of `Program::residents[resident]` to `sink`.
using ResidentWriter = std::function<void(size_t resident, const ByteSink &sink)>;

/// Calls `writeResident` once for each resident that is stored, in order. The same program and
/// values give the same file, which appears whole or not at all. The program is not checked.
/// `metadata` is a front end's own JSON, which no tool interprets.
void writePef(const Path &path, const Program &program, const ResidentWriter &writeResident,
              std::string_view metadata = {});

/// Copies share the mapped file.
class Pef {
public:
  /// Refuses a file that is cut, damaged or newer, or whose program has a structural defect (see
  /// `Structure.h`). Whether the program is physically legal is not checked.
  static Pef open(const Path &path);

  const Program &program() const { return *contents; }
  /// The initial values of `Program::residents[resident]`: a read-only view of the file, aligned to
  /// 64 bytes. Empty if it has none.
  Bytes values(size_t resident) const { return residentValues[resident]; }
  const std::shared_ptr<const MappedFile> &file() const { return mapped; }

private:
  std::shared_ptr<const MappedFile> mapped;
  std::shared_ptr<const Program> contents;
  std::vector<Bytes> residentValues;
};

} // namespace sn
