#include "lib/Import/Pt2Symbols.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace sn::pt2 {
namespace {

using Bindings = std::map<std::string, double, std::less<>>;
using Reals = std::vector<double>;

double truth(bool holds) { return holds ? 1 : 0; }
double floorDiv(double a, double b) { return std::floor(a / b); }
double modulo(double a, double b) { return a - b * floorDiv(a, b); }
double quotient(double a, double b) { return a / b; }
double power(double a, double b) { return std::pow(a, b); }
double roundDown(double a) { return std::floor(a); }
double roundUpward(double a) { return std::ceil(a); }
double truncate(double a) { return std::trunc(a); }
double same(double a) { return a; }

} // namespace

std::optional<double> callSizeFunction(std::string_view name, const Reals &arguments) {
  static const std::map<std::string_view, double (*)(double)> unary = {
      {"Integer", same},
      {"Float", same},
      {"ToFloat", same},
      {"Identity", same},
      {"floor", roundDown},
      {"FloorToInt", roundDown},
      {"ceiling", roundUpward},
      {"CeilToInt", roundUpward},
      {"TruncToInt", truncate},
      {"TruncToFloat", truncate},
      {"RoundToInt", [](double a) { return std::nearbyint(a); }},
      {"Abs", [](double a) { return std::abs(a); }},
      {"OpaqueUnaryFn_sqrt", [](double a) { return std::sqrt(a); }},
      {"OpaqueUnaryFn_log2", [](double a) { return std::log2(a); }},
      {"Not", [](double a) { return truth(a == 0); }}};
  static const std::map<std::string_view, double (*)(double, double)> binary = {
      {"Add", [](double a, double b) { return a + b; }},
      {"Mul", [](double a, double b) { return a * b; }},
      {"Max", [](double a, double b) { return std::max(a, b); }},
      {"Min", [](double a, double b) { return std::min(a, b); }},
      {"FloorDiv", floorDiv},
      {"CleanDiv", floorDiv},
      {"CeilDiv", [](double a, double b) { return std::ceil(a / b); }},
      {"Mod", modulo},
      {"PythonMod", modulo},
      {"Rational", quotient},
      {"IntTrueDiv", quotient},
      {"FloatTrueDiv", quotient},
      {"Pow", power},
      {"PowByNatural", power},
      {"FloatPow", power},
      {"And", [](double a, double b) { return truth(a != 0 && b != 0); }},
      {"Or", [](double a, double b) { return truth(a != 0 || b != 0); }},
      {"Equality", [](double a, double b) { return truth(a == b); }},
      {"Unequality", [](double a, double b) { return truth(a != b); }},
      {"LessThan", [](double a, double b) { return truth(a <= b); }},
      {"GreaterThan", [](double a, double b) { return truth(a >= b); }},
      {"StrictLessThan", [](double a, double b) { return truth(a < b); }},
      {"StrictGreaterThan", [](double a, double b) { return truth(a > b); }}};
  if (const auto found = unary.find(name); found != unary.end() && arguments.size() == 1)
    return found->second(arguments[0]);
  if (const auto found = binary.find(name); found != binary.end() && arguments.size() > 1)
    return std::accumulate(arguments.begin() + 1, arguments.end(), arguments[0], found->second);
  return std::nullopt;
}

namespace {

/// Evaluates while it parses. Doubles hold every size exactly.
class Evaluator {
public:
  Evaluator(std::string_view text, const Bindings &values)
      : whole(text), rest(text), values(values) {}

  double evaluate(int depth = 0) {
    const std::string_view name = word();
    if (name == "true" || name == "false")
      return truth(name == "true");
    if (const std::optional<double> number = parseReal(name))
      return *number;
    if (depth > maxNesting || !accept('('))
      refuse();
    if (name == "Symbol")
      return symbol();
    Reals arguments;
    do {
      if (!skipKeyword())
        arguments.push_back(evaluate(depth + 1));
    } while (accept(','));
    const std::optional<double> result = callSizeFunction(name, arguments);
    if (!result || !accept(')'))
      refuse();
    return *result;
  }

private:
  [[noreturn]] void refuse() const {
    fail("the size {} is not supported; export the model with static shapes", quote(whole));
  }

  bool accept(char mark) {
    const bool found = rest.starts_with(mark);
    rest.remove_prefix(found ? 1 : 0);
    return found;
  }

  /// A name or a number, without quotes.
  std::string_view word() {
    accept(' ');
    accept('\'');
    const std::string_view text = rest.substr(0, rest.find_first_of("(),'="));
    rest.remove_prefix(text.size());
    accept('\'');
    return text;
  }

  /// Such as `positive=True`.
  bool skipKeyword() {
    const std::string_view start = rest;
    word();
    if (accept('='))
      return !word().empty();
    rest = start;
    return false;
  }

  double symbol() {
    const auto found = values.find(word());
    if (found == values.end())
      fail("a size depends on the values in a tensor, but an RDU needs static shapes; use a mask "
           "or a fixed size instead");
    while (accept(','))
      skipKeyword();
    accept(')');
    return found->second;
  }

  std::string_view whole;
  std::string_view rest;
  const Bindings &values;
};

std::set<std::string> symbolsIn(std::string_view expression) {
  constexpr std::string_view opening = "Symbol('";
  std::set<std::string> symbols;
  for (size_t at = 0; (at = expression.find(opening, at)) != std::string_view::npos;) {
    at += opening.size();
    symbols.emplace(expression.substr(at, expression.find('\'', at) - at));
  }
  return symbols;
}

/// The symbol, if the size is nothing but one.
std::string plainSymbolOf(const DynamicSize &size) {
  return size.expression.starts_with("Symbol('") ? *symbolsIn(size.expression).begin() : "";
}

std::string listSizes(const std::vector<DynamicSize> &sizes) {
  std::vector<std::string> entries;
  for (const DynamicSize &size : sizes) {
    const std::string symbol = plainSymbolOf(size);
    entries.push_back(symbol.empty() ? size.name : fmt::format("{} ({})", size.name, symbol));
  }
  return join(entries);
}

const DynamicSize &findSize(const std::vector<DynamicSize> &sizes, const std::string &name,
                            bool isOnlyName, std::vector<std::string> &warnings) {
  if (sizes.empty())
    fail("--dim names {}, but the model has no dynamic dimension; export it with dynamic_shapes",
         quote(name));
  for (const DynamicSize &size : sizes)
    if (size.name == name || plainSymbolOf(size) == name)
      return size;
  // torch.export.save drops the names of `Dim`s, but with one dimension there is no doubt.
  const DynamicSize &first = sizes.front();
  if (!isOnlyName ||
      std::ranges::count(sizes, first.expression, &DynamicSize::expression) != std::ssize(sizes))
    fail("--dim names {}, but a .pt2 file does not keep the names of its dimensions; use one of {}",
         quote(name), listSizes(sizes));
  warnings.push_back(fmt::format("a .pt2 file does not keep the names of its dimensions; --dim {} "
                                 "is taken to mean the only dynamic one, {}",
                                 quote(name), listSizes(sizes)));
  return first;
}

} // namespace

void Symbols::bind(const std::vector<DynamicSize> &sizes, const ImportOptions &options,
                   JsonView ranges, std::vector<std::string> &warnings) {
  for (const auto &[name, wanted] : options.dims) {
    const DynamicSize &size = findSize(sizes, name, options.dims.size() == 1, warnings);
    if (wanted < 1 || !solve(size, wanted))
      fail("--dim {}={} is impossible: a size is positive, and must agree with the sizes that the "
           "export tied it to",
           name, wanted);
  }
  std::vector<std::string> fromExample;
  for (const DynamicSize &size : sizes) {
    const size_t known = values.size();
    solve(size, size.example);
    if (values.size() > known)
      fromExample.push_back(fmt::format("--dim {}={}", size.name, size.example));
  }
  if (!fromExample.empty())
    warnings.push_back(fmt::format("dynamic dimensions take the example's sizes, as with {}",
                                   join(fromExample, " ")));
  for (const DynamicSize &size : sizes)
    checkRange(size, ranges);
}

bool Symbols::solve(const DynamicSize &size, int64_t wanted) {
  std::set<std::string> unknown = symbolsIn(size.expression);
  std::erase_if(unknown, [&](const std::string &symbol) { return values.contains(symbol); });
  if (unknown.size() > 1)
    return false;
  auto evaluate = [&] { return Evaluator(size.expression, values).evaluate(); };
  if (!unknown.empty()) {
    // torch.export derives one input's size from another's only by `a * symbol + b`.
    double &value = values[*unknown.begin()];
    const double offset = evaluate();
    value = 1;
    value = std::floor((static_cast<double>(wanted) - offset) / (evaluate() - offset));
  }
  return evaluate() == static_cast<double>(wanted);
}

void Symbols::checkRange(const DynamicSize &size, JsonView ranges) const {
  for (const std::string &symbol : symbolsIn(size.expression)) {
    const std::optional<JsonView> range = ranges.find(symbol);
    if (!range || !values.contains(symbol))
      continue;
    const double value = values.at(symbol);
    // A least size of 2 is an artefact of tracing, which PyTorch does not enforce either.
    if (const auto least = range->find("min_val");
        least && least->number() > 2 && value < least->number())
      fail("the dimension {} needs {} to be at least {}, not {}; export the model with a wider "
           "range",
           size.name, symbol, least->number(), value);
    if (const auto most = range->find("max_val"); most && value > most->number())
      fail(
          "the dimension {} needs {} to be at most {}, not {}; export the model with a wider range",
          size.name, symbol, most->number(), value);
  }
}

bool Symbols::isAsInExample(const DynamicSize &size) const {
  return Evaluator(size.expression, values).evaluate() == static_cast<double>(size.example);
}

double Symbols::real(JsonView value) const {
  if (const std::optional<JsonView> expression = value.find("as_expr"))
    return Evaluator((*expression)["expr_str"].string(), values).evaluate();
  if (const std::optional<JsonView> flag = value.find("as_bool"))
    return truth(flag->boolean());
  const std::optional<JsonView> whole = value.find("as_int");
  return whole ? whole->number() : value["as_float"].number();
}

int64_t Symbols::integer(JsonView value) const {
  if (const std::optional<JsonView> literal = value.find("as_int"))
    return literal->integer();
  const double result = real(value);
  if (!(std::abs(result) < 0x1p63))
    fail("a size comes to {}, which is not a 64-bit integer", result);
  return std::llround(result);
}

Shape Symbols::integers(JsonView list) const {
  Shape result;
  for (JsonView each : list.elements())
    result.push_back(integer(each));
  return result;
}

} // namespace sn::pt2
