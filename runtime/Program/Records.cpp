#include "runtime/Program/Records.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <array>
#include <charconv>

namespace sn {
namespace {

/// In the order of `Direction`.
constexpr std::string_view directionLetters = "NESW";
constexpr std::string_view separator = "; ";
constexpr size_t lineBytes = 100;

// A `Printer` and a `Parser` answer to the same calls, so that `spell` gives each syntax once.

class Printer {
public:
  void literal(std::string_view text) { line += text; }
  void number(int64_t value) {
    std::array<char, 20> digits{};
    line.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  }
  void type(DType value) { line += nameOf(value); }
  bool link(std::optional<Direction> value) {
    if (value)
      line += directionLetters[static_cast<size_t>(*value)];
    return value.has_value();
  }
  bool optional(std::string_view text, bool isPresent) {
    if (isPresent)
      line += text;
    return isPresent;
  }
  template <typename T, typename Spell>
  void list(const std::vector<T> &items, Spell spellItem) {
    for (const T &item : items) {
      line += ' ';
      spellItem(item);
    }
  }

  std::string line;
};

class Parser {
public:
  explicit Parser(std::string_view line) : line(line), rest(line) {}

  bool atEnd() const { return rest.empty(); }

  void literal(std::string_view text) {
    if (!rest.starts_with(text))
      failExpecting(quote(text));
    rest.remove_prefix(text.size());
  }
  template <typename Integer>
  void number(Integer &value) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    if (error != std::errc())
      failExpecting("a number that fits");
    rest.remove_prefix(static_cast<size_t>(end - rest.data()));
  }
  void type(DType &value) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    const std::optional<DType> found = parseDType(word);
    if (!found)
      failExpecting("a type");
    value = *found;
    rest.remove_prefix(word.size());
  }
  bool link(std::optional<Direction> &value) {
    const size_t index = rest.empty() ? std::string_view::npos : directionLetters.find(rest[0]);
    if (index == std::string_view::npos)
      return false;
    value = static_cast<Direction>(index);
    rest.remove_prefix(1);
    return true;
  }
  bool optional(std::string_view text, bool /*isPresent*/) {
    const bool found = rest.starts_with(text);
    if (found)
      literal(text);
    return found;
  }
  template <typename T, typename Spell>
  void list(std::vector<T> &items, Spell spellItem) {
    while (rest.starts_with(' ')) {
      rest.remove_prefix(1);
      spellItem(items.emplace_back());
    }
  }

private:
  [[noreturn]] void failExpecting(std::string_view what) const {
    fail("expected {} at column {}", what, line.size() - rest.size() + 1);
  }

  std::string_view line;
  std::string_view rest;
};

void spellPair(auto &text, auto &first, std::string_view between, auto &second) {
  text.number(first);
  text.literal(between);
  text.number(second);
}

void spellSite(auto &text, auto &site) { spellPair(text, site.row, ",", site.column); }
void spellRange(auto &text, auto &range) { spellPair(text, range.begin, ":", range.end); }

void spellLabelled(auto &text, std::string_view label, auto &value) {
  text.literal(label);
  text.number(value);
}

void spellPort(auto &text, auto &port) {
  if (!text.link(port.link))
    spellPair(text, port.seat, ".", port.port);
}

/// `T`, with or without `const`.
template <typename Given, typename T>
concept Is = std::same_as<std::remove_const_t<Given>, T>;

/// `3,4.0 s2 k1 a0 p2,1 0:16 0:64`, without the ports if they are the first
void spell(auto &text, Is<StageUnit> auto &unit) {
  spellSite(text, unit.seat.site);
  spellLabelled(text, ".", unit.seat.index);
  spellLabelled(text, " s", unit.stage);
  spellLabelled(text, " k", unit.kernel);
  spellLabelled(text, " a", unit.argument);
  if (text.optional(" p", unit.ports != FirstPorts()))
    spellPair(text, unit.ports.input, ",", unit.ports.output);
  text.list(unit.share, [&](auto &counter) { spellRange(text, counter); });
}

/// `3,5 b7 float32 0:1024 x2`
void spell(auto &text, Is<Pmu> auto &pmu) {
  spellSite(text, pmu.site);
  spellLabelled(text, " b", pmu.buffer);
  text.literal(" ");
  text.type(pmu.type);
  text.literal(" ");
  spellRange(text, pmu.addresses);
  spellLabelled(text, " x", pmu.depth);
}

/// `3,4 f12 W> E 0.1`
void spell(auto &text, Is<SwitchSetting> auto &setting) {
  spellSite(text, setting.site);
  spellLabelled(text, " f", setting.flow);
  text.literal(" ");
  spellPort(text, setting.from);
  text.literal(">");
  text.list(setting.to, [&](auto &port) { spellPort(text, port); });
}

} // namespace

template <Record T>
std::vector<std::string> printRecords(const std::vector<T> &records) {
  std::vector<std::string> lines;
  Printer printer;
  for (const T &record : records) {
    spell(printer, record);
    if (printer.line.size() < lineBytes && &record != &records.back()) {
      printer.literal(separator);
      continue;
    }
    lines.push_back(printer.line);
    printer.line.clear();
  }
  return lines;
}

template <Record T>
void parseRecords(std::string_view line, std::vector<T> &records) {
  Parser parser(line);
  spell(parser, records.emplace_back());
  while (!parser.atEnd()) {
    parser.literal(separator);
    spell(parser, records.emplace_back());
  }
}

template std::vector<std::string> printRecords(const std::vector<StageUnit> &);
template std::vector<std::string> printRecords(const std::vector<Pmu> &);
template std::vector<std::string> printRecords(const std::vector<SwitchSetting> &);
template void parseRecords(std::string_view, std::vector<StageUnit> &);
template void parseRecords(std::string_view, std::vector<Pmu> &);
template void parseRecords(std::string_view, std::vector<SwitchSetting> &);

} // namespace sn
