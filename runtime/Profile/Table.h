// Plain text for a terminal.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sn {

inline constexpr size_t terminalColumns = 100;

/// Columns as wide as their widest cell, two spaces apart.
class Table {
public:
  /// A heading that starts with `>` stands over a column that is aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void addRow(std::vector<std::string> cells);
  /// The last cell lists as many `items` as the line has room for, then how many are left out.
  void addRow(std::vector<std::string> cells, std::vector<std::string> items);

  std::string render() const;

private:
  struct Row {
    std::vector<std::string> cells;
    std::vector<std::string> items;
  };

  std::vector<bool> rightAligned;
  std::vector<Row> rows;
};

} // namespace sn
