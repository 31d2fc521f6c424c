#include "runtime/Base/Escaping.h"

#include "runtime/Base/Text.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cctype>

namespace sn {
namespace {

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

std::string escapeXml(std::string_view text) {
  constexpr std::u32string_view special = U"&<>\"'\t\n\r";
  constexpr std::array<std::string_view, special.size()> references = {
      "&amp;", "&lt;", "&gt;", "&quot;", "&#39;", "&#9;", "&#10;", "&#13;"};
  std::string escaped;
  for (const char32_t character : decodeUtf8(text)) {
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
