// Complex numbers, as pairs of reals along a last dimension of size 2. Every tensor of floats that
// a `complex::` operator gets holds such pairs.

#include "lib/Catalog/Complex.h"

#include "lib/Catalog/Table.h"

#include <algorithm>
#include <numbers>

namespace sn::catalog {

Complex Complex::of(Scope &scope, const Operand &operand) {
  const Value *tensor = operand.tensor();
  if (tensor != nullptr && isFloat(tensor->type()))
    return {select(*tensor, -1, 0), select(*tensor, -1, 1)};
  return {asTensor(scope, operand, DType::F32), scope.full(DType::F32, {}, 0)};
}

Value Complex::pairs() const {
  const Shape shape = broadcastShapes(real.shape(), imaginary.shape());
  return stack({broadcast(real, shape), broadcast(cast(imaginary, real.type()), shape)}, -1);
}

namespace {

using Arguments = std::span<const Argument>;

enum class Part : uint8_t { Real, Imaginary };

/// The arguments, with each complex operand replaced by the part that `nextPart` names.
std::vector<Argument> takeParts(const Operator &op, Scope &scope, Arguments given,
                                const std::function<Part()> &nextPart) {
  static constexpr std::array operandNames = {"self", "other", "src", "value", "fill_value"};
  auto split = [&](Tensor &tensor) {
    if (tensor && isFloat(tensor.type()))
      tensor = select(scope.wrap(tensor), -1, static_cast<int64_t>(nextPart())).tensor();
  };
  std::vector<Argument> arguments(given.begin(), given.end());
  for (size_t index = 0; Argument &argument : arguments) {
    const bool isOperand = std::ranges::count(operandNames, op.parameters[index++].name) > 0;
    auto *tensor = std::get_if<Tensor>(&argument);
    if (auto *list = std::get_if<Tensors>(&argument))
      std::ranges::for_each(*list, split);
    else if (tensor != nullptr && isFloat(tensor->type()))
      split(*tensor);
    else if (isOperand && nextPart() == Part::Imaginary)
      argument = tensor != nullptr ? scope.full(tensor->type(), tensor->shape(), 0).tensor()
                                   : Argument(0.0);
  }
  return arguments;
}

/// Takes of the pairs the view that was taken of their real parts.
Value viewPairs(Value pairs, const View &view) {
  using Kind = ViewStep::Kind;
  for (ViewStep step : view) {
    if (step.kind == Kind::Reshape || step.kind == Kind::Broadcast)
      step.arguments.push_back(2);
    if (step.kind == Kind::Transpose)
      step.arguments.push_back(pairs.rank() - 1);
    pairs = applyStep(pairs, step);
    if (step.kind == Kind::Window)
      pairs = swapDims(pairs, -2, -1);
  }
  return pairs;
}

/// For an operator that treats the real and the imaginary parts alike, and apart.
Values partByPart(const Operator &op, Scope &scope, Arguments arguments) {
  const std::vector<Argument> reals = takeParts(op, scope, arguments, [] { return Part::Real; });
  Scope tracer(scope.builder());
  if (op.aliasing != Aliasing::Never && std::holds_alternative<Tensor>(reals.front()) &&
      reals.front() != arguments.front())
    tracer.followViewsOf(std::get<Tensor>(reals.front()));
  Values results = op.build(tracer, reals);
  Values imaginaries;
  for (size_t index = 0; index < results.size(); ++index) {
    if (const std::optional<View> view = tracer.viewOf(results[index])) {
      results[index] = viewPairs(scope.wrap(std::get<Tensor>(arguments.front())), *view);
      continue;
    }
    if (imaginaries.empty())
      imaginaries =
          op.build(scope, takeParts(op, scope, arguments, [] { return Part::Imaginary; }));
    results[index] = Complex{scope.wrap(results[index].tensor()), imaginaries[index]}.pairs();
  }
  return results;
}

/// For a product of two operands.
Values fourProducts(const Operator &op, Scope &scope, Arguments arguments) {
  auto product = [&](Part first, Part second) {
    int count = 0;
    const std::vector<Argument> parts =
        takeParts(op, scope, arguments, [&] { return count++ == 0 ? first : second; });
    require(count == 2, "with complex numbers it takes exactly two operands");
    return op.build(scope, parts).front();
  };
  using enum Part;
  const Values terms = {product(Real, Real), product(Imaginary, Imaginary),
                        product(Real, Imaginary), product(Imaginary, Real)};
  const DType type = promote({terms.begin(), terms.end()});
  return {Complex{elementwise(type, {terms[0], terms[1]}, minus),
                  elementwise(type, {terms[2], terms[3]}, plus)}
              .pairs()};
}

Value polar(Value length, Value angle) {
  auto part = [&](Expr (*function)(Expr)) {
    return elementwise(length.type(), {length, angle},
                       [&](Expr r, Expr turn) { return r * function(turn); });
  };
  return Complex{part(cos), part(sin)}.pairs();
}

/// Scaled by the divisor's larger part, whose square could overflow.
Value divide(Scope &scope, Operand dividend, Operand divisor) {
  const bool inDoubles = dividend.type() == DType::F64 || divisor.type() == DType::F64;
  auto partsOf = [&](const Operand &x) {
    if (!inDoubles || (x.tensor() != nullptr && isFloat(x.type())))
      return Complex::of(scope, x);
    return Complex{asTensor(scope, x, DType::F64), scope.full(DType::F64, {}, 0)};
  };
  const auto [a, b] = partsOf(dividend);
  const auto [c, d] = partsOf(divisor);
  auto part = [&](Value first, Value second, double sign) {
    return elementwise(promote({a, c}), {first, second, c, d}, [&](Expr p, Expr q, Expr x, Expr y) {
      const Expr size = max(abs(x), abs(y));
      const Expr u = x / size;
      const Expr v = y / size;
      return (p * u + q * v * sign) / (x * u + y * v);
    });
  };
  return Complex{part(a, b, 1), part(b, a, -1)}.pairs();
}

Value conjugate(Value pairs) {
  const Complex z = Complex::of(pairs.scope(), pairs);
  return Complex{z.real, elementwise({z.imaginary}, [](Expr e) { return -e; })}.pairs();
}

/// A real function of the two parts.
auto ofParts(Expr (*function)(Expr, Expr)) {
  return [function](Value pairs) {
    return elementwise(pairs.type(), {select(pairs, -1, 0), select(pairs, -1, 1)}, function);
  };
}

} // namespace

void addComplex(Table &table) {
  table.add("complex(real, imag)", [](Scope &scope, Operand real, Operand imaginary) {
    const DType type = realType(real.type());
    return Complex{asTensor(scope, real, type), asTensor(scope, imaginary, type)}.pairs();
  });
  table.add("polar(abs, angle)", polar);
  table.add("view_as_complex|complex::view_as_real(self)", [](Value x) { return x; }, alwaysView());
  table.add("complex::real(self)", [](Value z) { return select(z, -1, 0); }, alwaysView());
  table.add("complex::imag(self)", [](Value z) { return select(z, -1, 1); }, alwaysView());
  table.add("complex::conj|complex::_conj(self)", conjugate, alwaysView());
  table.add("complex::conj_physical(self)", conjugate);
  table.add("complex::abs(self)", ofParts(hypot));
  table.add("angle(self)", [](Value x) {
    return elementwise(realType(x.type()), {x}, [](Expr e) {
      return where(isNan(e), toReal(e), where(e < 0, std::numbers::pi, 0.0));
    });
  });
  table.add("complex::angle(self)",
            ofParts([](Expr x, Expr y) { return realFunction(Opcode::Atan2, y, x); }));
  table.add("complex::exp(self)", [](Value z) {
    return polar(elementwise(z.type(), {select(z, -1, 0)}, exp), select(z, -1, 1));
  });
  table.add("complex::div(self, other)", divide);
  table.add("complex::reciprocal(self)", [](Value z) { return divide(z.scope(), 1, z); });

  table.derive("complex::", "mul|matmul|mm|bmm|mv|outer|tensordot|einsum", fourProducts);
  table.derive("complex::",
               "alias|detach|lift_fresh|resolve_conj|contiguous|to|to.dtype_layout|type_as|view|"
               "_unsafe_view|view_as|reshape|flatten|unflatten|squeeze|unsqueeze|expand|expand_as|"
               "broadcast_to|permute|transpose|t|numpy_T|mT|movedim|slice|select|narrow|diagonal|"
               "unfold|unbind|split.Tensor|split_with_sizes|chunk|slice_scatter|select_scatter|"
               "clone|lift_fresh_copy|_to_copy|copy|cat|stack|repeat|flip|roll|pad|constant_pad_nd|"
               "index|index_select|gather|index_put|where|masked_fill|zeros|new_zeros|zeros_like|"
               "empty|new_empty|empty_like|full|fill|zero|add|sub|rsub|neg|sum|mean|cumsum|"
               "fft_fftshift|fft_ifftshift",
               partByPart);
}

} // namespace sn::catalog
