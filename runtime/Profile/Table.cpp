#include "runtime/Profile/Table.h"

#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>

namespace sn {
namespace {

/// A longer cell pushes the rest of its own row aside, rather than that of every row.
constexpr size_t maxColumnWidth = 60;

/// The first item is shown even without room.
std::string listWithin(std::span<const std::string> items, size_t room) {
  auto tail = [&](size_t shown) {
    return shown < items.size() ? fmt::format(" +{}", items.size() - shown) : "";
  };
  std::string list = printable(items.front());
  size_t shown = 1;
  for (; shown < items.size(); ++shown) {
    std::string longer = list + ' ' + printable(items[shown]);
    if (countCharacters(longer) + tail(shown + 1).size() > room)
      break;
    list = std::move(longer);
  }
  return list + tail(shown);
}

} // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string &heading : headings) {
    rightAligned.push_back(heading.starts_with('>'));
    heading.erase(0, rightAligned.back() ? 1 : 0);
  }
  addRow(std::move(headings));
}

void Table::addRow(std::vector<std::string> cells) { addRow(std::move(cells), {}); }

void Table::addRow(std::vector<std::string> cells, std::vector<std::string> items) {
  assert(cells.size() + (items.empty() ? 0 : 1) <= rightAligned.size());
  std::ranges::transform(cells, cells.begin(), printable);
  rows.push_back({std::move(cells), std::move(items)});
}

std::string Table::render() const {
  std::vector<size_t> widths(rightAligned.size());
  for (const Row &row : rows)
    for (size_t column = 0; column < row.cells.size(); ++column)
      widths[column] =
          std::clamp(countCharacters(row.cells[column]), widths[column], maxColumnWidth);

  std::string text;
  for (const Row &row : rows) {
    std::string line;
    for (size_t column = 0; column < row.cells.size(); ++column) {
      const std::string &cell = row.cells[column];
      std::string padding(widths[column] - std::min(widths[column], countCharacters(cell)), ' ');
      line += rightAligned[column] ? padding + cell : cell + padding;
      line += "  ";
    }
    if (!row.items.empty())
      line +=
          listWithin(row.items, terminalColumns - std::min(terminalColumns, countCharacters(line)));
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

} // namespace sn
