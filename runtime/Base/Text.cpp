#include "runtime/Base/Text.h"

#include "runtime/Base/Error.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace sn {
namespace {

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

/// With three digits, and a prefix from pico up to so many powers of 1000.
std::string withPrefix(double value, std::string_view unit, int largest) {
  constexpr std::array<std::string_view, 7> prefixes = {"p", "n", "u", "m", "", "k", "M"};
  constexpr int plain = 4;
  if (value == 0)
    return fmt::format("0 {}", unit);
  int prefix = plain;
  for (; std::abs(value) >= 999.5 && prefix < plain + largest; ++prefix)
    value /= 1000;
  for (; std::abs(value) < 0.9995 && prefix > 0; --prefix)
    value *= 1000;
  const int decimals = (std::abs(value) < 9.995 ? 1 : 0) + (std::abs(value) < 99.95 ? 1 : 0);
  return fmt::format("{:.{}f} {}{}", value, decimals, prefixes.at(prefix), unit);
}

} // namespace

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

std::u32string decodeUtf8(std::string_view text) {
  return utf8::utf8to32(utf8::replace_invalid(text));
}

size_t countCharacters(std::string_view text) { return decodeUtf8(text).size(); }

std::string cutText(std::string_view text, size_t characters) {
  return utf8::utf32to8(decodeUtf8(text.substr(0, 4 * characters)).substr(0, characters));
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

std::string formatSeconds(double seconds) { return withPrefix(seconds, "s", /*largest=*/0); }
std::string formatJoules(double joules) { return withPrefix(joules, "J", /*largest=*/2); }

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

} // namespace sn
