// The symbolic sizes of a .pt2 file, which are SymPy expressions in their `srepr` form.

#pragma once

#include "runtime/Base/Json.h"
#include "runtime/Base/Shape.h"
#include "sn/Import/Pt2.h"

namespace sn::pt2 {

inline constexpr int maxNesting = 100;

/// One of the functions of SymPy and of torch/utils/_sympy/functions.py that sizes are made of.
/// Those of two arguments fold over more. Nothing if there is no such function.
std::optional<double> callSizeFunction(std::string_view name, const std::vector<double> &arguments);

/// A size of an input that was exported as dynamic.
struct DynamicSize {
  /// `x.0` for dimension 0 of the input `x`.
  std::string name;
  std::string expression;
  int64_t example = 0;
};

class Symbols {
public:
  /// Gives each symbol the value that `options` asks for, or else the example's, and checks it
  /// against the file's `ranges`. A dimension is named as in `DynamicSize`, or by its symbol.
  void bind(const std::vector<DynamicSize> &sizes, const ImportOptions &options, JsonView ranges,
            std::vector<std::string> &warnings);

  bool isAsInExample(const DynamicSize &size) const;

  /// Of a `SymInt`, `SymFloat` or `SymBool`. Throws if it depends on the values in a tensor.
  double real(JsonView value) const;
  int64_t integer(JsonView value) const;
  Shape integers(JsonView list) const;

private:
  /// Makes `size` equal `wanted`, if it has a symbol without a value; says whether it then does.
  bool solve(const DynamicSize &size, int64_t wanted);
  void checkRange(const DynamicSize &size, JsonView ranges) const;

  std::map<std::string, double, std::less<>> values;
};

} // namespace sn::pt2
