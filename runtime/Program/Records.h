// The tables that make up most of a program, as lines of text inside `program.json`. A JSON value
// per number would take ten times the space and time. `docs/reference/formats.md` gives the syntax.

#pragma once

#include "runtime/Program/Program.h"

#include <concepts>

namespace sn {

template <typename T>
concept Record =
    std::same_as<T, StageUnit> || std::same_as<T, Pmu> || std::same_as<T, SwitchSetting>;

/// Each line holds a few records, and nothing that JSON would have to escape.
template <Record T>
std::vector<std::string> printRecords(const std::vector<T> &records);

/// Appends those of one line. Throws, with the column, if it is ill-formed.
template <Record T>
void parseRecords(std::string_view line, std::vector<T> &records);

} // namespace sn
