#include "lib/Autodiff/ScalarDerivative.h"

#include "lib/Catalog/Expr.h"

#include <algorithm>
#include <numbers>

namespace sn::autodiff {
namespace {

using catalog::Expr;
using Source = ScalarDerivative::Source;

/// The gradient of a register: `value` where `live` holds, and otherwise 0.
struct Adjoint {
  Expr value;
  std::optional<Expr> live;

  Expr resolved() const { return live ? where(*live, value, 0.0) : value; }
};

/// One instruction `y = op(a, b)`, and the gradient `g` of `y`.
struct Site {
  Opcode opcode;
  Expr a, b, y, g;
  /// `y` is a result of the program.
  bool isResult;
};

Expr signOf(Expr x) { return toReal(x > 0.0) - toReal(x < 0.0); }

bool isZero(const Expr &x) { return x.constant() && x.constant()->real() == 0; }

Expr powerRuleOfBase(const Site &site) {
  const auto &[opcode, a, b, y, g, isResult] = site;
  if (const std::optional<catalog::Number> &exponent = b.constant())
    return isZero(b) ? g * 0.0 : g * (pow(a, exponent->real() - 1) * b);
  return where(b == 0.0, 0.0, g * (pow(a, b - 1.0) * b));
}

/// At the origin, as in the phase of a silent signal, PyTorch passes no gradient.
Expr angleRule(const Site &site, Expr numerator) {
  const Expr squares = square(site.a) + square(site.b);
  return where(squares == 0.0, 0.0, numerator / squares);
}

/// Nothing for a step function.
std::optional<Expr> gradientOfFirst(const Site &site) {
  const auto &[opcode, a, b, y, g, isResult] = site;
  switch (opcode) {
  case Opcode::Convert:
  case Opcode::Round:
  case Opcode::Add:
  case Opcode::Sub:
  case Opcode::Rem:
    return g;
  case Opcode::Neg:
    return -g;
  case Opcode::Mul:
    return g * b;
  case Opcode::Div:
    return g / b;
  case Opcode::Abs:
    return g * signOf(a);
  case Opcode::CopySign:
    return g * signOf(a) * signOf(y);
  case Opcode::Sqrt:
    return g * 0.5 / y;
  case Opcode::Rsqrt:
    return g * -0.5 * (square(y) * y);
  case Opcode::Exp:
    // On the way to a finite result, as in a sigmoid, an overflow meets a gradient of 0.
    return g * (isResult ? y : min(y, catalog::largestFinite(y.type())));
  case Opcode::Expm1:
    return g * (y + 1.0);
  case Opcode::Log:
    return g / a;
  case Opcode::Log1p:
    return g / (a + 1.0);
  case Opcode::Sin:
    return g * cos(a);
  case Opcode::Cos:
    return -g * sin(a);
  case Opcode::Tan:
    return g * (square(y) + 1.0);
  case Opcode::Asin:
    return g * rsqrt(1.0 - square(a));
  case Opcode::Acos:
    return -g * rsqrt(1.0 - square(a));
  case Opcode::Atan:
    return g / (square(a) + 1.0);
  case Opcode::Tanh:
    return g * (1.0 - square(y));
  case Opcode::Erf:
    return g * (2 * std::numbers::inv_sqrtpi) * exp(-square(a));
  case Opcode::Pow:
    return powerRuleOfBase(site);
  case Opcode::Atan2:
    return angleRule(site, g * b);
  default:
    return std::nullopt;
  }
}

std::optional<Expr> gradientOfSecond(const Site &site) {
  const auto &[opcode, a, b, y, g, isResult] = site;
  switch (opcode) {
  case Opcode::Add:
    return g;
  case Opcode::Sub:
    return -g;
  case Opcode::Mul:
    return g * a;
  case Opcode::Div:
    return -g * (y / b);
  case Opcode::Rem:
    return -g * trunc(a / b);
  case Opcode::Pow:
    return where(a == 0.0 && b >= 0.0, 0.0, g * (y * log(a)));
  case Opcode::Atan2:
    return angleRule(site, -g * a);
  default:
    return std::nullopt;
  }
}

/// Records the original program again, then its adjoints from last to first.
class ReverseSweep {
public:
  ReverseSweep(const ScalarProgram &original, const Conventions &conventions)
      : original(original), conventions(conventions), first(original.arguments.size()),
        adjoints(first + original.instructions.size()) {
    for (size_t index = 0; index < first; ++index)
      registers.push_back(addArgument({Source::Kind::Argument, index}, original.arguments[index]));
    for (size_t index = 0; index < original.results.size(); ++index) {
      results.push_back(
          addArgument({Source::Kind::Result, index}, original.typeOf(original.results[index])));
      resultGradients.push_back(
          addArgument({Source::Kind::ResultGradient, index},
                      isFloat(recorded.arguments.back()) ? recorded.arguments.back() : DType::F32));
    }
    for (Instruction instruction : original.instructions) {
      for (int &operand : instruction.usedOperands())
        operand = registers[operand];
      registers.push_back(recorded.append(instruction));
    }
  }

  std::optional<ScalarDerivative> run(size_t argument, const std::vector<bool> &hasGradient) {
    for (size_t index = 0; index < hasGradient.size(); ++index)
      if (hasGradient[index])
        add(original.results[index], {Expr::argument(recorded, resultGradients[index])});
    for (size_t reg = adjoints.size(); reg-- > first;)
      if (const std::optional<Adjoint> adjoint = adjoints[reg])
        passOn(static_cast<int>(reg), *adjoint);
    const std::optional<Adjoint> &adjoint = adjoints[argument];
    if (!adjoint)
      return std::nullopt;
    recorded.results = {adjoint->resolved().materialize(recorded, original.arguments[argument])};
    ScalarDerivative derivative;
    derivative.program = recorded;
    for (const size_t position : derivative.program.eraseDeadRegisters())
      derivative.sources.push_back(sources[position]);
    return derivative;
  }

private:
  int addArgument(Source source, DType type) {
    sources.push_back(source);
    recorded.arguments.push_back(type);
    return static_cast<int>(sources.size()) - 1;
  }

  const Instruction *definitionOf(int reg) const {
    return static_cast<size_t>(reg) < first ? nullptr : &original.instructions[reg - first];
  }

  bool isConstant(int reg) const {
    return definitionOf(reg) != nullptr && definitionOf(reg)->opcode == Opcode::Constant;
  }

  Expr valueOf(int reg) {
    if (isConstant(reg) && isFloat(original.typeOf(reg)))
      return {recorded, definitionOf(reg)->constant.real};
    return Expr::argument(recorded, registers[reg]);
  }

  void add(int reg, const Adjoint &term) {
    if (!isFloat(original.typeOf(reg)) || isConstant(reg))
      return;
    std::optional<Adjoint> &total = adjoints[reg];
    if (!total) {
      total = term;
      return;
    }
    Adjoint sum{total->resolved() + term.resolved()};
    if (total->live && term.live)
      sum.live = *total->live || *term.live;
    total = sum;
  }

  static Adjoint onlyWhere(Expr condition, const Adjoint &adjoint) {
    return {adjoint.value, adjoint.live ? *adjoint.live && condition : condition};
  }

  void passOn(int reg, const Adjoint &adjoint) {
    const Instruction &instruction = *definitionOf(reg);
    const auto [lhs, rhs, last] = instruction.operands;
    if (instruction.opcode == Opcode::Select) {
      add(rhs, onlyWhere(valueOf(lhs), adjoint));
      add(last, onlyWhere(!valueOf(lhs), adjoint));
      return;
    }
    // A result is in memory already, so it need not be computed again.
    const auto result = std::ranges::find(original.results, reg);
    const bool isResult = result != original.results.end();
    const Expr y = isResult ? Expr::argument(recorded, results[result - original.results.begin()])
                            : valueOf(reg);
    const bool isBinary = operandCount(instruction.opcode) == 2;
    const Site site{instruction.opcode, valueOf(lhs), valueOf(isBinary ? rhs : lhs), y,
                    adjoint.value,      isResult};
    if (site.opcode == Opcode::Max || site.opcode == Opcode::Min)
      return passToWinner(lhs, rhs, site, adjoint);
    if (site.opcode == Opcode::Mul && lhs == rhs)
      return add(lhs, {site.g * 2.0 * site.a, adjoint.live});

    const bool isRoot = site.opcode == Opcode::Sqrt || site.opcode == Opcode::Pow;
    const Adjoint passed =
        isRoot && conventions.rootIsFlatAtZero ? onlyWhere(site.a != 0.0, adjoint) : adjoint;
    if (const std::optional<Expr> gradient = gradientOfFirst(site))
      add(lhs, {*gradient, passed.live});
    if (const std::optional<Expr> gradient = gradientOfSecond(site))
      add(rhs, {*gradient, passed.live});
  }

  void passToWinner(int lhs, int rhs, const Site &site, const Adjoint &adjoint) {
    const auto beats = [&](Expr one, Expr other) {
      return site.opcode == Opcode::Max ? one > other : one < other;
    };
    if (conventions.scalarTies == Ties::Share ||
        (conventions.scalarTies == Ties::Bound && !isConstant(rhs))) {
      const Adjoint share{where(site.a == site.b, site.g * 0.5, site.g), adjoint.live};
      add(lhs, onlyWhere(!beats(site.b, site.a), share));
      add(rhs, onlyWhere(!beats(site.a, site.b), share));
      return;
    }
    const Expr firstWins = [&] {
      if (conventions.scalarTies == Ties::First)
        return !beats(site.b, site.a);
      if (conventions.scalarTies == Ties::Last)
        return (beats(site.a, site.b) || isNan(site.a)) && !isNan(site.b);
      // A ReLU's result tells as much as its operand, which then need not be saved.
      return isZero(site.b) ? site.y != 0.0 : beats(site.a, site.b);
    }();
    add(lhs, onlyWhere(firstWins, adjoint));
    add(rhs, onlyWhere(!firstWins, adjoint));
  }

  const ScalarProgram &original;
  const Conventions &conventions;
  /// The first register of `original` that an instruction defines.
  size_t first;
  /// By register of `original`.
  std::vector<std::optional<Adjoint>> adjoints;
  std::vector<int> registers;

  ScalarProgram recorded;
  std::vector<Source> sources;
  /// Arguments of `recorded`, by result of `original`.
  std::vector<int> results;
  std::vector<int> resultGradients;
};

} // namespace

std::optional<ScalarDerivative> differentiate(const ScalarProgram &program, size_t argument,
                                              const std::vector<bool> &hasGradient,
                                              const Conventions &conventions) {
  return ReverseSweep(program, conventions).run(argument, hasGradient);
}

} // namespace sn::autodiff
