// A report's rows. `docs/reference/tuning-reports.md` explains the columns of each.

#pragma once

#include "runtime/Base/Json.h"

#include <variant>
#include <vector>

namespace sn {

struct Sheet {
  /// Empty text stands for a figure that is not known.
  using Cell = std::variant<std::string, int64_t, double>;
  using Row = std::vector<Cell>;

  /// Its key in JSON files, as `stage`.
  std::string name;
  /// For people, as `Stage Latency`.
  std::string title;
  std::vector<std::string> columns;
  std::vector<Row> rows;
};

/// Items in one cell.
std::string listInCell(std::span<const std::string> items);
std::string listInCell(std::span<const int64_t> ids);

void writeCsv(const Path &path, const Sheet &sheet);
/// A JSON list with an object, on a line of its own, for each row.
std::string formatJsonRows(const Sheet &sheet);
/// The members of a JSON object that has each sheet's rows under its name.
std::string formatJsonMembers(std::span<const Sheet> sheets);

} // namespace sn
