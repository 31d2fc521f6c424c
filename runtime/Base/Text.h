// Numbers and names as messages show them, and as flags give them.

#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sn {

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// A user's text for a message: in single quotes, cut if long, without control characters.
std::string quote(std::string_view text);

/// With `?` for each control character: a name from a file must not break a line or steer the
/// terminal.
std::string printable(std::string_view text);

/// A stray byte becomes U+FFFD.
std::u32string decodeUtf8(std::string_view text);
constexpr bool isControl(char32_t character) { return character < 0x20 || character == 0x7F; }

size_t countCharacters(std::string_view text);
/// The first so many characters, as valid UTF-8.
std::string cutText(std::string_view text, size_t characters);

/// `1 tile`, `8 tiles`.
std::string countOf(int64_t count, std::string_view noun);

/// `512 B`, `1.5 MiB`.
std::string formatBytes(double bytes);
template <std::integral Integer>
std::string formatBytes(Integer bytes) {
  return formatBytes(static_cast<double>(bytes));
}
/// Three significant digits: `20.0 us`, `1.25 ms`, `3.10 s`.
std::string formatSeconds(double seconds);
std::string formatJoules(double joules);
/// `[2, 3]`.
std::string formatShape(std::span<const int64_t> shape);

/// Nothing unless all of `text` is one decimal number that fits; a real must be finite.
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseReal(std::string_view text);
/// `true`, `yes` or `on`, or their opposites, in any case.
std::optional<bool> parseBoolean(std::string_view text);

/// The enumerator called `name`, where `names` are in the order of `Enum`.
template <typename Enum, typename Names>
std::optional<Enum> enumNamed(std::string_view name, const Names &names) {
  for (size_t index = 0; index < std::size(names); ++index)
    if (names[index] == name)
      return static_cast<Enum>(index);
  return std::nullopt;
}

struct Assignment {
  std::string key;
  std::string value;
};

/// Splits `KEY=VALUE`, which was given to the option `flag`.
Assignment parseAssignment(std::string_view text, std::string_view flag);

} // namespace sn
