#pragma once

#include "runtime/Base/Files.h"

#include <memory>
#include <vector>

namespace sn {

inline constexpr int64_t maxYamlBytes = int64_t{1} << 20;
inline constexpr int maxYamlDepth = 64;
/// Counted with aliases expanded.
inline constexpr int64_t maxYamlNodes = 200'000;

/// A YAML document as a plain tree whose nodes know where they were written. Aliases and `<<` are
/// expanded, and keys are distinct scalars. Asking for what is not there throws a located error.
class YamlNode {
public:
  enum class Kind : uint8_t { Null, Scalar, Sequence, Mapping };
  struct Entry;

  /// Whether the outermost mapping may have a key twice. `entries` then lists both.
  enum class TopKeys : uint8_t { Distinct, MayRepeat };

  static YamlNode parse(std::string_view text, const std::string &fileName,
                        TopKeys topKeys = TopKeys::Distinct);
  static YamlNode read(const Path &path);

  Kind kind() const { return nodeKind; }
  /// `file:line:column`.
  std::string place() const;
  /// For messages: a scalar in quotes, `a list`, `a mapping` or `nothing`.
  std::string describe() const;
  /// Throws `message`, after the place.
  [[noreturn]] void fail(std::string_view message) const;

  const std::string &string() const;
  int64_t integer() const;
  double number() const;
  bool boolean() const;

  /// Of a sequence. A null has none.
  const std::vector<YamlNode> &elements() const;
  /// Of a mapping, in the file's order. A null has none.
  const std::vector<Entry> &entries() const;
  /// Null if the key is absent.
  const YamlNode *find(std::string_view key) const;
  const YamlNode &operator[](std::string_view key) const;
  /// Throws at the first key that is not `known`, and suggests the nearest that is.
  void checkKeys(std::span<const std::string> known) const;

private:
  friend class YamlBuilder;

  void expect(bool holds, std::string_view what) const;

  Kind nodeKind = Kind::Null;
  std::shared_ptr<const std::string> fileName;
  int line = 1;
  int column = 1;
  std::string text;
  std::vector<YamlNode> sequence;
  std::vector<Entry> mapping;
};

struct YamlNode::Entry {
  YamlNode key;
  YamlNode value;
};

} // namespace sn
