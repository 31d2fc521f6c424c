#include "runtime/Profile/Sheet.h"

#include "runtime/Base/Escaping.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

namespace sn {
namespace {

std::string formatCell(const Sheet::Cell &cell, std::string (*formatText)(std::string_view)) {
  if (const auto *text = std::get_if<std::string>(&cell))
    return formatText(*text);
  return std::visit([](const auto &number) { return fmt::format("{}", number); }, cell);
}

std::string formatCsvRow(const Sheet::Row &row) {
  std::vector<std::string> fields;
  fields.reserve(row.size());
  for (const Sheet::Cell &cell : row)
    fields.push_back(formatCell(cell, escapeCsv));
  return join(fields, ",") + '\n';
}

} // namespace

std::string listInCell(std::span<const std::string> items) { return join(items, "; "); }

std::string listInCell(std::span<const int64_t> ids) {
  std::vector<std::string> items;
  for (int64_t id : ids)
    items.push_back(std::to_string(id));
  return listInCell(items);
}

void writeCsv(const Path &path, const Sheet &sheet) {
  AtomicFile file(path);
  file.write(formatCsvRow({sheet.columns.begin(), sheet.columns.end()}));
  for (const Sheet::Row &row : sheet.rows)
    file.write(formatCsvRow(row));
  file.commit();
}

std::string formatJsonRows(const Sheet &sheet) {
  std::vector<std::string> keys;
  keys.reserve(sheet.columns.size());
  for (const std::string &column : sheet.columns)
    keys.push_back((keys.empty() ? "" : ", ") + quoteJson(column) + ": ");
  std::string text = "[";
  for (const Sheet::Row &row : sheet.rows) {
    text += &row == sheet.rows.data() ? "\n{" : ",\n{";
    for (size_t column = 0; column < row.size(); ++column)
      text += keys[column] + formatCell(row[column], quoteJson);
    text += '}';
  }
  return text + "\n]";
}

std::string formatJsonMembers(std::span<const Sheet> sheets) {
  std::vector<std::string> members;
  for (const Sheet &sheet : sheets)
    members.push_back(quoteJson(sheet.name) + ": " + formatJsonRows(sheet));
  return join(members, ",\n");
}

} // namespace sn
