// Registers C++ functions as operators.

#pragma once

#include "lib/Catalog/Compute.h"

#include <tuple>

namespace sn::catalog {

using OptionalType = std::optional<DType>;
using OptionalValues = std::vector<OptionalValue>;

/// Hands a call's arguments, in order, to the parameters of an operator's function.
class ArgumentReader {
public:
  ArgumentReader(Scope &scope, std::span<const std::string> names,
                 std::span<const Argument> arguments)
      : scope(scope), names(names), arguments(arguments) {}

  template <typename T>
  using As = std::type_identity<T>;

  std::reference_wrapper<Scope> read(As<Scope>) { return scope; }
  Value read(As<Value>);
  /// Never empty. One tensor is a list of one.
  Values read(As<Values>);
  OptionalValues read(As<OptionalValues>);
  Operand read(As<Operand>);
  Number read(As<Number>);
  bool read(As<bool>);
  int64_t read(As<int64_t>);
  double read(As<double>);
  std::string read(As<std::string>);
  /// One integer is a list of one, and `None` is an empty list.
  Shape read(As<Shape>);
  std::vector<double> read(As<std::vector<double>>);
  DType read(As<DType>);
  Keep read(As<Keep>) { return static_cast<Keep>(read(As<bool>())); }

  template <typename T>
  std::optional<T> read(As<std::optional<T>>) {
    if (accept<std::monostate>() != nullptr)
      return std::nullopt;
    return read(As<T>());
  }

private:
  /// Consumes the next argument if it is a `T`.
  template <typename T>
  const T *accept() {
    const T *value = std::get_if<T>(&arguments[next]);
    next += value != nullptr ? 1 : 0;
    return value;
  }

  template <typename T>
  const T &expect(std::string_view what);

  Scope &scope;
  std::span<const std::string> names;
  std::span<const Argument> arguments;
  size_t next = 0;
};

struct Traits {
  Aliasing aliasing = Aliasing::Never;
  std::optional<std::vector<std::string>> drawsIf;
};

inline Traits alwaysView() { return {.aliasing = Aliasing::Always}; }
inline Traits viewIfStridesAllow() { return {.aliasing = Aliasing::IfStridesAllow}; }
inline Traits viewIfOnlyRearranged() { return {.aliasing = Aliasing::IfOnlyRearranged}; }
inline Traits viewOfEach() { return {.aliasing = Aliasing::EachInTurn}; }
inline Traits draws(std::vector<std::string> conditions = {}) {
  return {.drawsIf = std::move(conditions)};
}

class Table {
public:
  /// A schema reads `name|other_name.overload(self, dim=-1, dtype=None)`, with PyTorch's names and
  /// defaults. `function` takes those arguments in that order, as the types that `ArgumentReader`
  /// reads, and a `Scope &` anywhere among them if it needs one. It returns a `Value` or `Values`.
  template <typename Function>
  void add(std::string_view schema, Function function, const Traits &traits = {}) {
    addFunction(schema, std::function(std::move(function)), traits);
  }

  /// Builds with the operator that it is given, from that one's arguments.
  using Derivation = Values (*)(const Operator &, Scope &, std::span<const Argument>);
  /// Adds `prefix + name` for each of `names`, which are in the table and are joined by `|`.
  void derive(std::string_view prefix, std::string_view names, Derivation derivation);

  std::map<std::string, Operator, std::less<>> take() { return std::move(operators); }

private:
  using Body = std::function<Values(ArgumentReader &)>;

  template <typename Result, typename... Parameters>
  void addFunction(std::string_view schema, std::function<Result(Parameters...)> function,
                   const Traits &traits) {
    constexpr size_t arity = (size_t{!std::is_same_v<Parameters, Scope &>} + ...);
    addBody(schema, arity, traits, [function = std::move(function)](ArgumentReader &reader) {
      // Braces evaluate from left to right.
      std::tuple arguments{reader.read(std::type_identity<std::remove_cvref_t<Parameters>>())...};
      return Values{std::apply(function, arguments)};
    });
  }

  void addBody(std::string_view schema, size_t arity, const Traits &traits, const Body &body);

  std::map<std::string, Operator, std::less<>> operators;
};

// One per file of Operators/.
void addActivations(Table &table);
void addArithmetic(Table &table);
void addAttention(Table &table);
void addComparisons(Table &table);
void addComplex(Table &table);
void addContractions(Table &table);
void addConvolutions(Table &table);
void addCopies(Table &table);
void addDistances(Table &table);
void addEmbeddings(Table &table);
void addFactories(Table &table);
void addFourier(Table &table);
void addFunctions(Table &table);
void addGridSampling(Table &table);
void addIndexing(Table &table);
void addLosses(Table &table);
void addNorms(Table &table);
void addPadding(Table &table);
void addPooling(Table &table);
void addQuantized(Table &table);
void addRandom(Table &table);
void addRecurrent(Table &table);
void addReductions(Table &table);
void addResizing(Table &table);
void addSolvers(Table &table);
void addSorting(Table &table);
void addSpecial(Table &table);
void addViews(Table &table);

} // namespace sn::catalog
