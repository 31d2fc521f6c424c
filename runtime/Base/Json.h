// Only declares `Json`. To build a document, also include <nlohmann/json.hpp>; to read one,
// `JsonView` is enough.

#pragma once

#include "runtime/Base/Files.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <vector>

namespace sn {

/// Keeps keys in the order in which they were added. Finding a key takes linear time.
using Json = nlohmann::ordered_json;

inline constexpr int maxJsonDepth = 200;

/// Invalid UTF-8 becomes U+FFFD. A negative `indent` gives one line.
std::string dumpJson(const Json &json, int indent = 2);
/// A count that may pass 2^63: an integer where it does not.
Json countToJson(double count);
void writeJsonFile(const Path &path, const Json &json);
/// A JSON string, with its quotes, for those who stream a large document.
std::string quoteJson(std::string_view text);

/// A value of a `JsonDocument`, which must outlive it. Asking for what is not there throws an error
/// such as `run.json: sections[2].cycles: expected an integer, found a string`.
class JsonView {
public:
  JsonView operator[](std::string_view key) const;
  /// Nothing if the key is absent or null.
  std::optional<JsonView> find(std::string_view key) const;
  /// Of an object, in the file's order.
  std::vector<std::pair<std::string_view, JsonView>> members() const;

  /// Of an array.
  size_t size() const;
  JsonView at(size_t index) const;
  std::vector<JsonView> elements() const;

  int64_t integer() const;
  int64_t integer(int64_t lowest, int64_t highest) const;
  double number() const;
  bool boolean() const;
  const std::string &string() const;
  std::vector<int64_t> integers() const;
  std::vector<std::string> strings() const;

  bool isNull() const;
  bool isString() const;
  bool isArray() const;
  bool isObject() const;
  const Json &json() const { return *value; }

  /// Throws `message`, after the file's name and this value's place.
  [[noreturn]] void fail(std::string_view message) const;

private:
  friend class JsonDocument;
  struct Source;

  JsonView(const Source *source, const Json *value) : source(source), value(value) {}
  void expect(bool holds, std::string_view what) const;

  const Source *source;
  const Json *value;
};

/// Parsed in linear time. Python's `NaN`, `Infinity` and `-Infinity` are read as numbers.
class JsonDocument {
public:
  /// Errors start with `name`, and give the line and column.
  JsonDocument(std::string_view text, std::string name);
  static JsonDocument read(const Path &path);

  JsonView root() const;

private:
  std::shared_ptr<const JsonView::Source> source;
};

} // namespace sn
