#include "runtime/Base/Text.h"

#include "runtime/Base/Error.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>

namespace sn {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t editDistance(std::string_view from, std::string_view to) {
  auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(from[i - 1])) ==
           std::tolower(static_cast<unsigned char>(to[j - 1]));
  };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> twoAbove = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    twoAbove.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        row[j] = std::min(row[j], twoAbove[j - 2] + 1);
    }
  }
  return row.back();
}

/// A stray byte becomes U+FFFD.
std::u32string decode(std::string_view text) { return utf8::utf8to32(utf8::replace_invalid(text)); }

bool isControl(char32_t character) { return character < 0x20 || character == 0x7F; }

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

template <typename Number>
std::optional<Number> parseNumber(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-"))
    text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    return std::nullopt;
  return value;
}

std::string quoteWord(const std::string &word) {
  auto isPlain = [](unsigned char each) {
    return std::isalnum(each) || std::string_view("_-+=/.,:@%").find(each) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, isPlain))
    return word;
  std::string quoted = "'";
  for (char each : word)
    quoted += each == '\'' ? std::string("'\\''") : std::string(1, each);
  return quoted + "'";
}

} // namespace

std::optional<std::string> nearestName(std::string_view name,
                                       std::span<const std::string> candidates) {
  constexpr size_t longestName = 256;
  if (name.size() > longestName)
    return std::nullopt;
  std::optional<std::string> nearest;
  size_t limit = std::max<size_t>(name.size() / 3, 1) + 1;
  for (const std::string &candidate : candidates) {
    if (candidate.size() >= name.size() + limit)
      continue;
    if (const size_t distance = editDistance(name, candidate); distance < limit) {
      limit = distance;
      nearest = candidate;
    }
  }
  if (nearest || name.size() < 3)
    return nearest;
  // Perhaps a prefix or a unit was left out.
  for (const std::string &candidate : candidates)
    if (candidate.starts_with(name) || candidate.ends_with(name))
      return candidate;
  return std::nullopt;
}

std::string didYouMean(std::string_view name, std::span<const std::string> candidates) {
  const std::optional<std::string> nearest = nearestName(name, candidates);
  return nearest ? fmt::format("; did you mean {}?", quote(*nearest)) : "";
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (size_t index = 0; index < parts.size(); ++index)
    text.append(index > 0 ? separator : "").append(parts[index]);
  return text;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 200;
  const std::string shown = cutText(text, longest);
  std::string quoted = "'";
  for (const char each : shown)
    quoted += isControl(static_cast<unsigned char>(each))
                  ? fmt::format("\\x{:02x}", static_cast<int>(each))
                  : std::string(1, each);
  return quoted + (shown == cutText(text, longest + 1) ? "'" : "...'");
}

size_t countCharacters(std::string_view text) { return decode(text).size(); }

std::string cutText(std::string_view text, size_t characters) {
  return utf8::utf32to8(decode(text.substr(0, 4 * characters)).substr(0, characters));
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char byte) { return isControl(byte); }, '?');
  return result;
}

std::string countOf(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string formatBytes(double bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"};
  if (std::abs(bytes) < 1024)
    return fmt::format("{:.0f} B", bytes);
  double value = bytes / 1024;
  size_t unit = 0;
  for (; std::abs(value) >= 1023.95 && unit + 1 < units.size(); ++unit)
    value /= 1024;
  return fmt::format("{:.1f} {}", value, units[unit]);
}

std::string formatSeconds(double seconds) {
  constexpr std::array<std::string_view, 4> units = {"s", "ms", "us", "ns"};
  if (seconds == 0)
    return "0 s";
  size_t unit = 0;
  for (; std::abs(seconds) < 0.9995 && unit + 1 < units.size(); ++unit)
    seconds *= 1000;
  const int decimals = (std::abs(seconds) < 9.995 ? 1 : 0) + (std::abs(seconds) < 99.95 ? 1 : 0);
  return fmt::format("{:.{}f} {}", seconds, decimals, units[unit]);
}

std::string formatShape(std::span<const int64_t> shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape)
    sizes.push_back(std::to_string(size));
  return "[" + join(sizes) + "]";
}

std::optional<int64_t> parseInteger(std::string_view text) { return parseNumber<int64_t>(text); }

std::optional<double> parseReal(std::string_view text) {
  const std::optional<double> value = parseNumber<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<bool> parseBoolean(std::string_view text) {
  std::string word(text);
  for (char &letter : word)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (word == "true" || word == "yes" || word == "on")
    return true;
  if (word == "false" || word == "no" || word == "off")
    return false;
  return std::nullopt;
}

Assignment parseAssignment(std::string_view text, std::string_view flag) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || trim(text.substr(0, equals)).empty())
    throw UsageError(fmt::format("{} expects KEY=VALUE, but got {}", flag, quote(text)));
  return {std::string(trim(text.substr(0, equals))), std::string(trim(text.substr(equals + 1)))};
}

std::string escapeXml(std::string_view text) {
  constexpr std::u32string_view special = U"&<>\"'\t\n\r";
  constexpr std::array<std::string_view, special.size()> references = {
      "&amp;", "&lt;", "&gt;", "&quot;", "&#39;", "&#9;", "&#10;", "&#13;"};
  std::string escaped;
  for (const char32_t character : decode(text)) {
    if (const size_t index = special.find(character); index != std::string_view::npos)
      escaped += references[index];
    else if (isControl(character) || character == 0xFFFE || character == 0xFFFF)
      escaped += "\uFFFD";
    else
      utf8::append(character, escaped);
  }
  return escaped;
}

std::string escapeCsv(std::string_view text) {
  const size_t start = text.find_first_not_of(' ');
  const bool formula = start != std::string_view::npos &&
                       text.find_first_of("=+-@\t\r\n", start) == start && !parseReal(text);
  std::string field = formula ? "'" : "";
  for (const char character : text)
    field.append(character == '"' ? 2 : 1, character);
  // In many locales a spreadsheet also splits at a semicolon.
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

std::string quoteForShell(std::vector<std::string> words) {
  std::ranges::transform(words, words.begin(), quoteWord);
  return join(words, " ");
}

} // namespace sn
