// Which unit stands at each switch: `Arch::Tile::pattern`, repeated over the mesh.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sn {

class Pattern {
public:
  static constexpr size_t mostLetters = 4096;

  /// The text in capitals, or nothing if it is no pattern.
  static std::optional<std::string> normalize(std::string_view text);

  /// The text is normalized, and outlives this.
  explicit Pattern(std::string_view text);

  bool hasPcu(int64_t row, int64_t column) const {
    return text[row % height * (width + 1) + column % width] == 'C';
  }
  /// In a mesh of this size.
  int64_t countPcus(int64_t rows, int64_t columns) const;

private:
  std::string_view text;
  int64_t width;
  int64_t height;
};

} // namespace sn
