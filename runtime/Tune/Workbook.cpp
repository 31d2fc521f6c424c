#include "runtime/Tune/Workbook.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <xlsxwriter.h>

#include <algorithm>
#include <memory>
#include <regex>

namespace sn {
namespace {

/// Even with its escapes, so many fit the 32,767 characters of a cell.
constexpr size_t maxCellCharacters = 15'000;
/// In characters.
constexpr size_t narrowestColumn = 12;
/// Below the headings.
constexpr size_t rowsPerPage = LXW_ROW_MAX - 1;

/// A spreadsheet reads `_x0041_` as the character with that code, unless its first `_` is so
/// written (ECMA-376, part 1, 22.9.2.19).
void writeText(lxw_worksheet *page, size_t row, size_t column, const std::string &text,
               lxw_format *format = nullptr) {
  // The library turns a control character into such a code, whose `_` could end another.
  static const std::regex startOfCode("_(?=x[0-9A-Fa-f]{4}[_[:cntrl:]])");
  std::string cell = cutText(text, maxCellCharacters);
  if (cell.find("_x") != std::string::npos)
    cell = std::regex_replace(cell, startOfCode, "_x005F_");
  if (countCharacters(text) > maxCellCharacters)
    cell += "... (cut here; the CSV file has the rest)";
  worksheet_write_string(page, row, column, cell.c_str(), format);
}

void writeRow(lxw_worksheet *page, size_t row, const Sheet::Row &cells) {
  for (size_t column = 0; column < cells.size(); ++column) {
    const Sheet::Cell &cell = cells[column];
    if (const auto *text = std::get_if<std::string>(&cell)) {
      writeText(page, row, column, *text);
    } else {
      const auto *integer = std::get_if<int64_t>(&cell);
      worksheet_write_number(page, row, column, integer ? *integer : std::get<double>(cell),
                             nullptr);
    }
  }
}

void writePage(lxw_worksheet *page, const Sheet &sheet, size_t firstRow, lxw_format *heading) {
  worksheet_freeze_panes(page, 1, 0);
  for (size_t column = 0; column < sheet.columns.size(); ++column) {
    const std::string &name = sheet.columns[column];
    worksheet_set_column(page, column, column, std::max(name.size() + 2, narrowestColumn), nullptr);
    writeText(page, 0, column, name, heading);
  }
  for (size_t row = 0; row < std::min(sheet.rows.size() - firstRow, rowsPerPage); ++row)
    writeRow(page, row + 1, sheet.rows[firstRow + row]);
}

} // namespace

void writeWorkbook(const Path &path, std::span<const Sheet> sheets) {
  // The library writes straight to a name, so it gets that of a file which no folder lists.
  const std::unique_ptr<std::FILE, int (*)(std::FILE *)> draft(std::tmpfile(), std::fclose);
  const std::string name = draft ? fmt::format("/dev/fd/{}", fileno(draft.get())) : "";
  lxw_workbook *workbook = draft ? workbook_new(name.c_str()) : nullptr;
  if (!workbook)
    fail("cannot make the workbook {}", path.string());
  lxw_format *heading = workbook_add_format(workbook);
  format_set_bold(heading);
  for (const Sheet &sheet : sheets)
    for (size_t page = 0; page == 0 || page * rowsPerPage < sheet.rows.size(); ++page) {
      const std::string title = sheet.title + (page == 0 ? "" : fmt::format(" {}", page + 1));
      writePage(workbook_add_worksheet(workbook, title.c_str()), sheet, page * rowsPerPage,
                heading);
    }
  if (const lxw_error error = workbook_close(workbook); error != LXW_NO_ERROR)
    fail("cannot write {}: {}", path.string(), lxw_strerror(error));
  writeFile(path, asText(MappedFile(name).bytes()));
}

} // namespace sn
