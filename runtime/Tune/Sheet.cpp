#include "runtime/Tune/Sheet.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <xlsxwriter.h>

namespace sn {
namespace {

/// Well below the 32,767 characters that a cell holds.
constexpr size_t maxCellBytes = 30'000;

std::string formatCell(const Sheet::Cell &cell) {
  if (const auto *text = std::get_if<std::string>(&cell))
    return escapeCsv(*text);
  return std::visit([](const auto &number) { return fmt::format("{}", number); }, cell);
}

std::vector<Sheet::Cell> headingsOf(const Sheet &sheet) {
  return {sheet.columns.begin(), sheet.columns.end()};
}

std::string formatRow(const std::vector<Sheet::Cell> &row) {
  std::vector<std::string> fields;
  for (const Sheet::Cell &cell : row)
    fields.push_back(formatCell(cell));
  return join(fields, ",") + '\n';
}

void writeRow(lxw_worksheet *page, size_t row, const std::vector<Sheet::Cell> &cells) {
  for (size_t column = 0; column < cells.size(); ++column) {
    const Sheet::Cell &cell = cells[column];
    if (const auto *text = std::get_if<std::string>(&cell)) {
      const size_t end =
          text->size() > maxCellBytes ? text->rfind(' ', maxCellBytes) : text->size();
      worksheet_write_string(page, row, column, text->substr(0, end).c_str(), nullptr);
    } else {
      const auto *integer = std::get_if<int64_t>(&cell);
      worksheet_write_number(page, row, column, integer ? *integer : std::get<double>(cell),
                             nullptr);
    }
  }
}

} // namespace

void writeCsv(const Path &path, const Sheet &sheet) {
  AtomicFile file(path);
  file.write(formatRow(headingsOf(sheet)));
  for (const std::vector<Sheet::Cell> &row : sheet.rows)
    file.write(formatRow(row));
  file.commit();
}

void writeWorkbook(const Path &path, std::span<const Sheet> sheets) {
  // The library writes straight to a name.
  const Path partial = path.string() + ".partial";
  lxw_workbook *workbook = workbook_new(partial.c_str());
  if (!workbook)
    fail("cannot make the workbook {}", path.string());
  for (const Sheet &sheet : sheets) {
    lxw_worksheet *page = workbook_add_worksheet(workbook, sheet.title.c_str());
    worksheet_freeze_panes(page, 1, 0);
    writeRow(page, 0, headingsOf(sheet));
    for (size_t row = 0; row < sheet.rows.size(); ++row)
      writeRow(page, row + 1, sheet.rows[row]);
  }
  if (const lxw_error error = workbook_close(workbook); error != LXW_NO_ERROR)
    fail("cannot write {}: {}", path.string(), lxw_strerror(error));
  rename(partial, path);
}

} // namespace sn
