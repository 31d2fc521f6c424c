// A report's rows, as CSV or in a workbook.

#pragma once

#include "runtime/Base/Files.h"

#include <variant>
#include <vector>

namespace sn {

struct Sheet {
  using Cell = std::variant<std::string, int64_t, double>;

  std::string title;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

void writeCsv(const Path &path, const Sheet &sheet);
/// An `.xlsx` file. Text is stored as text, and so is never run as a formula.
void writeWorkbook(const Path &path, std::span<const Sheet> sheets);

} // namespace sn
