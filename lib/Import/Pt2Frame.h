// The named values of one graph of a .pt2 file, after torch/_export/serde/schema.py.

#pragma once

#include "lib/Import/Aliases.h"
#include "lib/Import/Pt2Symbols.h"

#include <unordered_map>

namespace sn::pt2 {

/// The names of the tensors in `Argument`s, in order. `None` has an empty name.
std::vector<std::string_view> tensorNamesIn(JsonView argument);
std::vector<std::string_view> tensorNamesInAll(JsonView arguments);

/// The name of the symbolic number that an `Argument` is, or nothing.
std::string_view numberNameIn(JsonView argument);
/// The name of a graph's input, which is a tensor or a symbolic number.
std::string_view valueNameIn(JsonView argument);
std::vector<std::string_view> valueNamesInAll(JsonView arguments);

class Frame {
public:
  Frame(JsonView graph, const Symbols &symbols, Aliases &aliases);

  JsonView graph() const { return source; }

  void define(std::string_view name, Variable &variable) { variables[name] = &variable; }
  /// Defines a name on its first use, if there is one.
  void defineLazily(std::string_view name, std::function<Variable &()> create);
  /// Throws if the name is not defined.
  Variable &variable(std::string_view name);
  bool defines(std::string_view name) const;

  /// An `Argument`, with its symbols evaluated and its tensors as they are now.
  catalog::Argument read(JsonView argument);
  /// Whether an `Argument` is a complex type or number, or has a complex tensor.
  bool holdsComplex(JsonView argument) const;

  // What PyTorch recorded about a tensor or a symbolic number while it traced.
  JsonView recorded(std::string_view name) const;
  DType recordedType(std::string_view name) const;
  /// With a last dimension of size 2 if the tensor is complex.
  Shape recordedShape(std::string_view name) const;
  bool isComplex(std::string_view name) const;
  /// Whether two tensors have their elements, in row-major order, at the same relative addresses.
  bool haveSameAddresses(std::string_view a, std::string_view b) const;
  /// Whether a tensor is row-major from the start of its memory.
  bool isDense(std::string_view name) const;

private:
  /// The size and stride of each dimension, after merging all that can be merged.
  std::vector<std::pair<int64_t, int64_t>> addressPattern(std::string_view name) const;
  int64_t readInteger(JsonView argument) const;
  double readReal(JsonView argument) const;

  JsonView source;
  const Symbols &symbols;
  Aliases &aliases;
  std::unordered_map<std::string_view, JsonView> records;
  std::unordered_map<std::string_view, Variable *> variables;
  std::unordered_map<std::string_view, std::function<Variable &()>> deferred;
};

} // namespace sn::pt2
