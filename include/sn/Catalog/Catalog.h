// The operators that importers can call, under PyTorch's names and with PyTorch's meaning.

#pragma once

#include "sn/Catalog/Builder.h"

#include <map>
#include <variant>

namespace sn::catalog {

inline constexpr int64_t maxRank = 12;
inline constexpr int64_t maxElements = int64_t{1} << 48;

/// Throws if a size is negative, or the shape is past `maxRank` or `maxElements`.
void checkShape(const Shape &shape);

/// `std::monostate` is Python's `None`, and so is a null tensor in a list.
using Argument = std::variant<std::monostate, Tensor, Tensors, bool, int64_t, double, std::string,
                              Shape, std::vector<double>, DType>;

bool isFalseOrZero(const Argument &argument);

struct NamedArgument {
  std::string name;
  Argument value;
};

/// Whether, in PyTorch, an operator's results share memory with its first argument.
enum class Aliasing : uint8_t {
  Never,
  Always,
  /// Unless the argument's strides force a copy, as for `reshape`.
  IfStridesAllow,
  /// If it only rearranges the first tensor that it takes, as `einsum` may.
  IfOnlyRearranged,
  /// It maps a list to a list, and each result is a view of the tensor in its place.
  EachInTurn,
};

class Scope;
class Value;

struct Operator {
  struct Parameter {
    std::string name;
    std::optional<Argument> fallback;
  };

  std::vector<Parameter> parameters;
  Aliasing aliasing = Aliasing::Never;
  /// If set, the operator draws random numbers when all of these arguments are true or non-zero.
  std::optional<std::vector<std::string>> drawsIf;
  /// Takes an argument per parameter.
  std::function<std::vector<Value>(Scope &, std::span<const Argument>)> build;
};

/// By `name`, which serves all overloads, or by `name.overload`.
const std::map<std::string, Operator, std::less<>> &allOperators();
/// Null if the catalogue lacks it.
const Operator *findOperator(std::string_view name, std::string_view overload = {});

/// One of the `Builder`'s changes of layout, with its arguments in order.
struct ViewStep {
  enum class Kind : uint8_t { Reshape, Transpose, Broadcast, Slice, Window };

  Kind kind = Kind::Reshape;
  Shape arguments;
};

/// How a tensor's elements are picked from another's.
using View = std::vector<ViewStep>;

struct Call {
  Origin origin;
  std::vector<NamedArgument> arguments;
  /// The type of the tensor that receives the result, if the call writes in place.
  std::optional<DType> destinationType;
};

struct Outcome {
  Tensors results;
  /// Per result, how it derives from the tensor whose memory it may share.
  std::vector<std::optional<View>> views;
  /// New values of the arguments that the operator updates, such as running statistics.
  std::vector<NamedArgument> updates;
};

/// As `Builder::check` takes it.
struct Check {
  Tensor holds;
  std::string message;
};

/// Adds one model's operators to a function, each as a composite.
class Emitter {
public:
  explicit Emitter(Builder &builder) : builder(builder) {}

  /// Throws `Error`, and adds no composite, if the arguments are wrong or not supported.
  Outcome emit(const Operator &op, const Call &call);
  Tensor readView(const Origin &origin, const View &view, Tensor base);
  /// `base`, with `value` in place of the elements that the view picks.
  Tensor writeView(const Origin &origin, const View &view, Tensor base, Tensor value);
  /// The message gets the origin's line before it.
  void addCheck(const Origin &origin, Tensor holds, std::string_view message);
  /// Of the model's own and those of its operators, so far.
  size_t checkCount() const { return checks.size(); }
  void dropChecks(size_t first) { checks.resize(first); }
  /// For a branch: makes the checks from `first` on count only if `condition` is `wanted`.
  void limitChecks(size_t first, Tensor condition, bool wanted, Origin origin);
  /// Adds the checks to the function, and moves on the random state if any operator drew from it.
  /// Call it once, after the last operator and output.
  void finish();

private:
  Tensor randomState();

  Builder &builder;
  Tensor seed;
  int64_t streamCount = 0;
  std::vector<Check> checks;
};

} // namespace sn::catalog
