// Names what keeps a step from being faster.

#pragma once

#include "runtime/Profile/Measurement.h"

namespace sn {

enum class Bottleneck : uint8_t {
  Host,
  Launch,
  Memory,
  SlowStage,
  Compute,
  ShallowBuffer,
  Link,
  UnitPort,
  PmuPort,
  ChipLink,
  Several,
  Gap
};

std::string_view nameOf(Bottleneck kind);

struct Diagnosis {
  Bottleneck kind = Bottleneck::Compute;
  std::string text;
  /// Indices into the report.
  std::optional<int64_t> section;
  std::optional<int64_t> stage;
};

/// Those of the whole step come first, and then those of each section, slowest first. The last
/// is the step's gap. With the report's what-if, a resource is named only if more of it helps.
std::vector<Diagnosis> diagnose(const Measurement &measurement);

/// For each section, its part of what `diagnose` returned.
std::vector<std::span<const Diagnosis>> groupBySection(const Report &report,
                                                       std::span<const Diagnosis> diagnoses);

Json toJson(std::span<const Diagnosis> diagnoses);

} // namespace sn
