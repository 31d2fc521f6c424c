// The conclusions of a run, for a program and for a person.

#pragma once

#include "runtime/Tune/Advice.h"

namespace sn {

struct Insights {
  const Measurement &measurement;
  std::vector<Diagnosis> diagnoses;
  std::vector<Advice> advice;

  /// The vendor's `summary.json`, with the diagnoses and the advice.
  void write(const Path &path) const;
  /// The first few diagnoses and all advice, for a terminal.
  std::string format() const;
};

} // namespace sn
