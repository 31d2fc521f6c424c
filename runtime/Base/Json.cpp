#include "runtime/Base/Json.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace sn {

struct JsonView::Source {
  std::string name;
  Json root;
};

namespace {

/// Python writes numbers that are not finite as bare words, which the parser refuses. They are
/// replaced by empty strings of the same length, and remembered by their rank among the strings.
class BareWords {
public:
  explicit BareWords(std::string_view text) : original(text) {
    if (text.find("NaN") == std::string_view::npos &&
        text.find("Infinity") == std::string_view::npos)
      return;
    size_t rank = 0;
    bool inString = false;
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] == '"') {
        rank += inString ? 1 : 0;
        inString = !inString;
      } else if (inString) {
        at += text[at] == '\\' ? 1 : 0;
      } else if (const size_t length = replaceWordAt(at, rank); length > 0) {
        at += length - 1;
        ++rank;
      }
    }
  }

  std::string_view text() const { return numbers.empty() ? original : replaced; }

  /// The number that the next string or key stands for, if any.
  std::optional<double> next() {
    const auto found = numbers.find(stringsSeen++);
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }

private:
  size_t replaceWordAt(size_t at, size_t rank) {
    using Limits = std::numeric_limits<double>;
    constexpr std::array<std::pair<std::string_view, double>, 3> words = {
        {{"NaN", Limits::quiet_NaN()},
         {"Infinity", Limits::infinity()},
         {"-Infinity", -Limits::infinity()}}};
    for (const auto &[word, number] : words) {
      if (!original.substr(at).starts_with(word))
        continue;
      if (numbers.empty())
        replaced = original;
      replaced.replace(at, word.size(), fmt::format("{:{}}", "\"\"", word.size()));
      numbers[rank] = number;
      return word.size();
    }
    return 0;
  }

  std::string_view original;
  std::string replaced;
  std::map<size_t, double> numbers;
  size_t stringsSeen = 0;
};

/// Why the parser stopped at `text[at]`, in the words of the usual slips of a hand-written file.
std::string explainSyntaxError(std::string_view text, size_t at) {
  if (at >= text.size())
    return "the text ends too early";
  const std::string_view before = text.substr(0, at);
  const size_t previous = before.find_last_not_of(" \t\r\n");
  const bool followsComma = previous != std::string_view::npos && before[previous] == ',';
  if (followsComma && (text[at] == ']' || text[at] == '}'))
    return fmt::format("remove the comma before this '{}'", text[at]);
  if (text[at] == '/' || text[at] == '#')
    return "JSON has no comments; remove this one";
  if (text.substr(at).starts_with("```"))
    return "this line is a Markdown fence; remove it";
  if (text[at] == '\'')
    return "strings and keys take double quotes";
  constexpr size_t contextBytes = 30;
  const size_t begin = std::max(before.rfind('\n') + 1, at - std::min(at, contextBytes));
  return "unexpected text at the end of " + quote(text.substr(begin, at + 1 - begin));
}

/// The library's own builder has no limit of depth, and takes quadratic time over a large ordered
/// object.
class TreeBuilder final : public Json::json_sax_t {
public:
  TreeBuilder(std::string_view text, std::string_view name) : words(text), name(name) {}

  Json build() {
    Json::sax_parse(words.text(), this);
    return std::move(values.back());
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string & /*text*/) override { return add(value); }
  bool binary(Json::binary_t & /*value*/) override { return false; }

  bool string(std::string &value) override {
    const std::optional<double> number = words.next();
    return number ? add(*number) : add(value);
  }

  bool key(std::string &value) override {
    if (words.next())
      fail("{}: not valid JSON: a key is not in quotes", name);
    keys.push_back(value);
    return true;
  }

  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }

  bool end_array() override {
    const auto first = values.end() - openCount();
    return close(Json::array_t(std::move_iterator(first), std::move_iterator(values.end())));
  }

  bool end_object() override {
    const ptrdiff_t count = openCount();
    std::vector<std::string_view> sorted(keys.end() - count, keys.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
      fail("{}: the key {} appears twice in one object", name, quote(*twice));
    Json::object_t object;
    object.reserve(sorted.size());
    for (ptrdiff_t back = count; back > 0; --back)
      object.emplace_back(std::move(keys.end()[-back]), std::move(values.end()[-back]));
    keys.erase(keys.end() - count, keys.end());
    return close(std::move(object));
  }

  bool parse_error(size_t position, const std::string & /*token*/,
                   const Json::exception & /*error*/) override {
    const std::string_view text = words.text();
    const std::string_view before = text.substr(0, std::max<size_t>(position, 1) - 1);
    fail("{}:{}:{}: not valid JSON: {}", name, std::ranges::count(before, '\n') + 1,
         before.size() - (before.rfind('\n') + 1) + 1, explainSyntaxError(text, before.size()));
  }

private:
  bool add(Json value) {
    values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (std::ssize(starts) == maxJsonDepth)
      fail("{}: the JSON is nested deeper than the limit of {} levels", name, maxJsonDepth);
    starts.push_back(std::ssize(values));
    return true;
  }

  ptrdiff_t openCount() const { return std::ssize(values) - starts.back(); }

  bool close(Json container) {
    values.erase(values.begin() + starts.back(), values.end());
    starts.pop_back();
    return add(std::move(container));
  }

  BareWords words;
  std::string_view name;
  /// What the open containers hold so far, outermost first, and where each one's values start.
  std::vector<Json> values;
  std::vector<std::string> keys;
  std::vector<ptrdiff_t> starts;
};

/// Views carry no path, so that reading costs nothing; an error searches for it instead.
std::optional<std::string> findPath(const Json &from, const Json *target) {
  if (&from == target)
    return "";
  if (!from.is_structured())
    return std::nullopt;
  for (const auto &item : from.items())
    if (const std::optional<std::string> rest = findPath(item.value(), target))
      return (from.is_array() ? "[" + item.key() + "]" : "." + item.key()) + *rest;
  return std::nullopt;
}

std::string describe(const Json &value) {
  if (value.is_string())
    return "a string";
  if (value.is_structured())
    return value.is_array() ? "an array" : "an object";
  if (value.is_number_float() && !std::isfinite(value.get<double>()))
    return fmt::format("{}", value.get<double>());
  return dumpJson(value);
}

} // namespace

std::string dumpJson(const Json &json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json countToJson(double count) { return count < 0x1p63 ? Json(std::llround(count)) : Json(count); }

std::string quoteJson(std::string_view text) { return dumpJson(Json(text)); }

void writeJsonFile(const Path &path, const Json &json) { writeFile(path, dumpJson(json) + "\n"); }

JsonDocument::JsonDocument(std::string_view text, std::string name) {
  Json root = TreeBuilder(text, name).build();
  source = std::make_shared<JsonView::Source>(std::move(name), std::move(root));
}

JsonDocument JsonDocument::read(const Path &path) { return {readTextFile(path), path.string()}; }

JsonView JsonDocument::root() const { return {source.get(), &source->root}; }

void JsonView::fail(std::string_view message) const {
  const std::string path = findPath(source->root, value).value_or("");
  if (path.empty())
    sn::fail("{}: {}", source->name, message);
  sn::fail("{}: {}: {}", source->name, path.substr(path.starts_with('.') ? 1 : 0), message);
}

void JsonView::expect(bool holds, std::string_view what) const {
  if (!holds)
    fail(fmt::format("expected {}, found {}", what, describe(*value)));
}

JsonView JsonView::operator[](std::string_view key) const {
  expect(isObject(), "an object");
  const auto found = value->find(key);
  if (found == value->end())
    fail(fmt::format("the key {} is missing", quote(key)));
  return {source, &*found};
}

std::optional<JsonView> JsonView::find(std::string_view key) const {
  expect(isObject(), "an object");
  const auto found = value->find(key);
  if (found == value->end() || found->is_null())
    return std::nullopt;
  return JsonView(source, &*found);
}

std::vector<std::pair<std::string_view, JsonView>> JsonView::members() const {
  expect(isObject(), "an object");
  std::vector<std::pair<std::string_view, JsonView>> views;
  views.reserve(value->size());
  for (const auto &[key, member] : value->get_ref<const Json::object_t &>())
    views.emplace_back(key, JsonView(source, &member));
  return views;
}

size_t JsonView::size() const {
  expect(isArray(), "an array");
  return value->size();
}

JsonView JsonView::at(size_t index) const {
  if (index >= size())
    fail(fmt::format("expected at least {} elements, found {}", index + 1, size()));
  return {source, &(*value)[index]};
}

std::vector<JsonView> JsonView::elements() const {
  std::vector<JsonView> views;
  views.reserve(size());
  for (const Json &element : *value)
    views.push_back({source, &element});
  return views;
}

int64_t JsonView::integer() const {
  expect(value->is_number_integer(), "an integer");
  expect(!value->is_number_unsigned() || std::in_range<int64_t>(value->get<uint64_t>()),
         "an integer below 2^63");
  return value->get<int64_t>();
}

int64_t JsonView::integer(int64_t lowest, int64_t highest) const {
  const int64_t found = integer();
  if (found < lowest || found > highest)
    fail(fmt::format("expected an integer from {} to {}, found {}", lowest, highest, found));
  return found;
}

double JsonView::number() const {
  expect(value->is_number(), "a number");
  return value->get<double>();
}

bool JsonView::boolean() const {
  expect(value->is_boolean(), "true or false");
  return value->get<bool>();
}

const std::string &JsonView::string() const {
  expect(isString(), "a string");
  return value->get_ref<const std::string &>();
}

std::vector<int64_t> JsonView::integers() const {
  std::vector<int64_t> found(size());
  for (size_t index = 0; index < found.size(); ++index)
    found[index] = at(index).integer();
  return found;
}

std::vector<std::string> JsonView::strings() const {
  std::vector<std::string> found(size());
  for (size_t index = 0; index < found.size(); ++index)
    found[index] = at(index).string();
  return found;
}

bool JsonView::isNull() const { return value->is_null(); }
bool JsonView::isString() const { return value->is_string(); }
bool JsonView::isArray() const { return value->is_array(); }
bool JsonView::isObject() const { return value->is_object(); }

} // namespace sn
