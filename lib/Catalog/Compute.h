// Maps, reductions and contractions, with PyTorch's broadcasting and type promotion.

#pragma once

#include "lib/Catalog/Layout.h"

namespace sn::catalog {

/// A tensor, or a Python scalar that becomes a constant of the body that reads it.
class Operand {
public:
  Operand(Value value) : content(value) {}
  template <std::convertible_to<Number> T>
  Operand(T number) : content(Number(number)) {}

  const Value *tensor() const { return std::get_if<Value>(&content); }
  const Number *number() const { return std::get_if<Number>(&content); }
  DType type() const { return tensor() != nullptr ? tensor()->type() : number()->type(); }

private:
  std::variant<Value, Number> content;
};

/// An optional factor or addend. An absent one costs no instruction, but an absent addend makes
/// the sum a float.
inline Operand orOne(const OptionalValue &x) { return x ? Operand(*x) : Operand(1); }
inline Operand orZero(const OptionalValue &x) { return x ? Operand(*x) : Operand(-0.0); }

/// As `torch.result_type`.
DType promote(const std::vector<Operand> &operands);
/// The type of a real function of this type: itself if it is a float, and otherwise `F32`.
inline DType realType(DType type) { return isFloat(type) ? type : DType::F32; }

/// In which arithmetic on reals of this type is done.
inline DType realComputeType(DType type) { return computeType(realType(type)); }

Value cast(Value x, DType type);
/// As `Tensor.to`, which saturates at the ends of `F8E4M3FN`.
Value convert(Value x, DType type);
Value asTensor(Scope &scope, const Operand &operand, DType type);

Value mapOperands(std::optional<DType> type, std::span<const Operand> operands,
                  const std::function<Expr(std::span<const Expr>)> &body);

/// Applies `body`, which takes an `Expr` per operand, to the broadcast operands, and stores the
/// result as `type`. Without a type the result is not rounded.
template <size_t N, typename Body>
Value elementwise(std::optional<DType> type, const Operand (&operands)[N], const Body &body) {
  return mapOperands(type, operands, [&](std::span<const Expr> arguments) {
    return [&]<size_t... I>(std::index_sequence<I...>) -> Expr {
      return body(arguments[I]...);
    }(std::make_index_sequence<N>());
  });
}

/// For intermediate values, which keep their compute type.
template <size_t N, typename Body>
Value elementwise(const Operand (&operands)[N], const Body &body) {
  return elementwise(std::nullopt, operands, body);
}

inline Expr plus(Expr a, Expr b) { return a + b; }
inline Expr minus(Expr a, Expr b) { return a - b; }
inline Expr times(Expr a, Expr b) { return a * b; }
inline Expr over(Expr a, Expr b) { return toReal(a) / b; }

enum class Reduction : uint8_t { Sum, Product, Max, Min };

Combiner combinerOf(Reduction reduction);
Number identityOf(Reduction reduction, DType type);

/// Whether reduced dimensions stay, with size 1.
enum class Keep : bool { No, Yes };

/// These give the operand's compute type. An empty list of dimensions reduces nothing.
Value reduce(Value x, const Shape &dims, Reduction reduction, Keep keep = Keep::No);
Value sum(Value x, const Shape &dims, Keep keep = Keep::No);
Value sumAll(Value x);
Value scan(Value x, int64_t dim, Reduction reduction);

/// Floats count faster than integers, and exactly up to 2^24.
inline DType counterFor(int64_t most) { return most <= 1 << 24 ? DType::F32 : DType::I64; }

/// For values on which PyTorch raises an error: stops the run unless all of `holds` are true.
void checkAll(Value holds, std::string message);
/// The same for a test of each element of `x`.
void checkEach(Value x, const std::function<Expr(Expr)> &holds, std::string message);
inline Expr isProbability(Expr x) { return x >= 0 && x <= 1; }

/// To PyTorch's reductions, an empty list of dimensions means all of them.
inline Shape orAll(Value x, const Shape &dims) {
  return dims.empty() ? dimRange(0, x.rank()) : dims;
}
/// How many elements a reduction over `dims` combines.
int64_t countOver(Value x, const Shape &dims);
/// These give `F32` or `F64`, unless they say otherwise.
Value mean(Value x, const Shape &dims, Keep keep, std::optional<DType> type = {});
Value vectorNorm(Value x, double order, const Shape &dims, Keep keep);
Value logSoftmax(Value x, int64_t dim, std::optional<DType> type = {});

/// Scales down each slice along `dim` whose norm is past `limit`.
Value limitNorms(Value x, double order, int64_t dim, double limit);

/// What softmax gives for a row that is all `-inf`.
enum class MaskedRows : bool { Nan, Zero };
Value softmax(Value x, int64_t dim, DType type, MaskedRows maskedRows);

/// The greatest or least value, and the least of its `positions`, which broadcast against `x`.
Values extremeWithPosition(Value x, Value positions, const Shape &dims, Reduction reduction,
                           Keep keep);

/// As `Builder::contract`, but dimensions of size 1 broadcast, a label that only one operand has
/// may be summed, and integers are allowed.
Value contract(Value lhs, Shape lhsLabels, Value rhs, Shape rhsLabels, const Shape &resultLabels);
/// As `torch.matmul`, in the compute type.
Value multiplyMatrices(Value a, Value b);
/// `x` times the transposed matrix `weight`, in the compute type.
Value project(Value x, Value weight);

/// Counts negative indices from the end. One that is out of range stays as it is, so that the run's
/// error shows the user's value.
Value wrapNegative(Value index, int64_t size);

/// Zeroes each element with this probability and scales up the rest. Elements share their fate
/// along the dimensions in which `maskShape` broadcasts.
Value dropout(Value x, double probability, const Shape &maskShape);

} // namespace sn::catalog
