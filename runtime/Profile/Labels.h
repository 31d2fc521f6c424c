// How the findings of a tuning run speak of operators, stages and sections.

#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

/// `linear in encoder.dense`.
std::string describe(const Operator &each);
/// Of the stage's operators.
std::vector<std::string> nodeNames(const SectionReport &section, const StageReport &stage);
/// `contract6 (conv2d in conv2, model.py:31)`.
std::string describe(const SectionReport &section, const StageReport &stage);

/// `Forward`, as the vendor's reports spell it.
std::string titleOf(SectionType type);

/// A distinct label for each section, made of its operators. Unlike a section's name or number it
/// stays the same when other sections are cut differently, so that two runs can be matched by it.
std::vector<std::string> labelSections(const Report &report);

} // namespace sn
