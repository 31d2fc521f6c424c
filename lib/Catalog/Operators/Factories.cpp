// Operators that make tensors from scalars. Uninitialised tensors are zeros.

#include "lib/Catalog/Table.h"

#include <cmath>

namespace sn::catalog {
namespace {

void addFilled(Table &table, std::string_view name, int value) {
  table.add(fmt::format("{}(size, dtype=None)", name),
            [value](Scope &scope, const Shape &shape, OptionalType type) {
              return scope.full(type.value_or(DType::F32), shape, value);
            });
  table.add(fmt::format("new_{}(self, size, dtype=None)", name),
            [value](Value x, const Shape &shape, OptionalType type) {
              return x.scope().full(type.value_or(x.type()), shape, value);
            });
  table.add(fmt::format("{}_like(self, dtype=None)", name), [value](Value x, OptionalType type) {
    return x.scope().full(type.value_or(x.type()), x.shape(), value);
  });
}

Value fill(Value x, Operand value, OptionalType type) {
  return broadcast(asTensor(x.scope(), value, type.value_or(x.type())), x.shape());
}

/// `start + index * step`, as if in double precision, which PyTorch uses here: with the step split
/// in two, the larger products are exact, and so is their cancellation against the start.
Expr progression(Expr index, double start, double step) {
  if (index.realType() == DType::F64)
    return toReal(index) * step + start;
  int exponent = 0;
  const double fraction = std::frexp(step, &exponent);
  const double coarseStep = std::ldexp(std::trunc(std::ldexp(fraction, 8)), exponent - 8);
  const double coarseStart = static_cast<float>(start);
  const Expr position = toReal(index);
  const Expr coarse = position * coarseStep + (start == 0 ? -0.0 : coarseStart);
  if (coarseStep == step && coarseStart == start)
    return coarse;
  return coarse + (position * (step - coarseStep) + (start - coarseStart));
}

Value arange(Scope &scope, Number start, Number end, Number step, OptionalType dtype) {
  const DType natural = promote({start, end, step, 0});
  const DType type = dtype.value_or(natural);
  const bool exact = !isFloat(natural);
  const double span =
      exact ? static_cast<double>(static_cast<__int128>(end.integer()) - start.integer())
            : end.real() - start.real();
  const double count = std::ceil(span / step.real());
  require(count >= 0 && count <= maxElements, "the range from {} to {} in steps of {} is not valid",
          start.real(), end.real(), step.real());
  return elementwise(type, {scope.arange(static_cast<int64_t>(count))}, [&](Expr index) {
    if (!exact && isFloat(type))
      return progression(index, start.real(), step.real());
    const Expr offset = index * step.integer();
    return start.integer() == 0 ? offset : offset + start.integer();
  });
}

/// Integers are truncated from doubles, as FP32 would round some up to the next one.
DType spacingType(DType type) { return isFloat(type) ? type : DType::F64; }

Value linspace(Scope &scope, double start, double end, int64_t count, OptionalType dtype) {
  const DType type = dtype.value_or(DType::F32);
  if (count <= 1)
    return scope.full(type, {count}, start);
  if (!isFloat(type)) {
    start = std::trunc(start);
    end = std::trunc(end);
  }
  const double step = (end - start) / static_cast<double>(count - 1);
  // Counting from the nearer end makes both ends exact.
  const Value points = elementwise(spacingType(type), {scope.arange(count)}, [&](Expr index) {
    return where(index < count / 2, progression(index, start, step),
                 progression(count - 1 - index, end, -step));
  });
  return cast(points, type);
}

Value eye(Scope &scope, int64_t rows, std::optional<int64_t> columns, OptionalType type) {
  const Shape shape = {rows, columns.value_or(rows)};
  return elementwise(type.value_or(DType::F32), {scope.iota(shape, 0), scope.iota(shape, 1)},
                     [](Expr row, Expr column) { return row == column; });
}

/// The rows and the columns of the elements on one side of a diagonal.
auto triangleIndices(bool lower) {
  return [lower](Scope &scope, int64_t height, int64_t width, int64_t offset, OptionalType type) {
    // They are tabulated at compile time.
    constexpr int64_t mostElements = int64_t{1} << 22;
    checkShape({height, width});
    require(height * width <= mostElements, "the matrix can have up to {} elements", mostElements);
    Shape rows;
    Shape columns;
    for (int64_t at = 0; at < height * width; ++at) {
      if (const int64_t above = at % width - at / width;
          lower ? above <= offset : above >= offset) {
        rows.push_back(at / width);
        columns.push_back(at % width);
      }
    }
    return cast(scope.constant({2, std::ssize(rows)}, joined(rows, columns)),
                type.value_or(DType::I64));
  };
}

} // namespace

void addFactories(Table &table) {
  addFilled(table, "zeros", 0);
  addFilled(table, "empty", 0);
  addFilled(table, "ones", 1);
  auto laidOut = [](Scope &scope, const Shape &shape, const Shape & /*layout*/, OptionalType type) {
    return scope.full(type.value_or(DType::F32), shape, 0);
  };
  table.add("empty_strided(size, stride, dtype=None)", laidOut);
  table.add("empty_permuted(size, physical_layout, dtype=None)", laidOut);
  table.add("full(size, fill_value, dtype=None)",
            [](Scope &scope, const Shape &shape, Number value, OptionalType type) {
              return scope.full(type.value_or(value.type()), shape, value);
            });
  table.add("new_full(self, size, fill_value, dtype=None)",
            [](Value x, const Shape &shape, Number value, OptionalType type) {
              return x.scope().full(type.value_or(x.type()), shape, value);
            });
  table.add("full_like(self, fill_value, dtype=None)", fill);
  table.add("fill|zero(self, value=0, dtype=None)", fill);
  table.add("scalar_tensor(s, dtype=None)", [](Scope &scope, Operand value, OptionalType type) {
    return fill(scope.full(DType::F32, {}, 0), value, type);
  });
  table.add("arange(start=0, end, step=1, dtype=None)", arange);
  table.add("linspace(start, end, steps, dtype=None)", linspace);
  table.add(
      "logspace(start, end, steps, base=10, dtype=None)",
      [](Scope &scope, double start, double end, int64_t count, double base, OptionalType dtype) {
        const DType type = dtype.value_or(DType::F32);
        return elementwise(
            type, {base, linspace(scope, start, end, count, computeType(spacingType(type)))}, pow);
      });
  table.add("eye(n, m=None, dtype=None)", eye);
  table.add("tril_indices(row, col, offset=0, dtype=None)", triangleIndices(true));
  table.add("triu_indices(row, col, offset=0, dtype=None)", triangleIndices(false));
}

} // namespace sn::catalog
