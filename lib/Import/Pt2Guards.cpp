#include "lib/Import/Pt2Guards.h"

#include "lib/Import/Pt2Node.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

namespace sn::pt2 {
namespace {

/// Python's precedences, weakest first.
enum class Level : uint8_t { Conditional, Or, And, Not, Comparison, Sum, Product, Sign, Power };

struct Infix {
  std::string_view mark;
  Level level;
  /// As `callSizeFunction` knows it.
  std::string_view function;
};

/// A mark comes before those that it starts with.
constexpr Infix infixes[] = {
    {"or ", Level::Or, "Or"},
    {"and ", Level::And, "And"},
    {"==", Level::Comparison, "Equality"},
    {"!=", Level::Comparison, "Unequality"},
    {"<=", Level::Comparison, "LessThan"},
    {">=", Level::Comparison, "GreaterThan"},
    {"<", Level::Comparison, "StrictLessThan"},
    {">", Level::Comparison, "StrictGreaterThan"},
    {"+", Level::Sum, "Add"},
    {"-", Level::Sum, "Add"},
    {"**", Level::Power, "Pow"},
    {"*", Level::Product, "Mul"},
    {"//", Level::Product, "FloorDiv"},
    {"/", Level::Product, "FloatTrueDiv"},
    {"%", Level::Product, "PythonMod"},
};

/// What torch/utils/_sympy/printers.py writes for each function.
std::string_view sizeFunctionFor(std::string_view python) {
  static const std::map<std::string_view, std::string_view> names = {
      {"abs", "Abs"},
      {"max", "Max"},
      {"min", "Min"},
      {"round", "RoundToInt"},
      {"float", "ToFloat"},
      {"math.floor", "floor"},
      {"math.ceil", "ceiling"},
      {"math.trunc", "TruncToInt"},
      {"math.log2", "OpaqueUnaryFn_log2"},
      {"math.sqrt", "OpaqueUnaryFn_sqrt"},
      {"torch._sym_sqrt", "OpaqueUnaryFn_sqrt"},
      {"torch.sym_float", "ToFloat"},
      {"torch.sym_max", "Max"},
      {"torch.sym_min", "Min"},
      {"cast_symbool_to_symint_guardless", "Identity"}};
  const auto found = names.find(python);
  return found == names.end() ? "" : found->second;
}

bool isInName(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

/// Evaluates while it parses.
class Guard {
public:
  /// `inputs` has the graph's name for each flattened argument of the model.
  Guard(std::string_view text, const std::vector<std::string_view> &inputs, const Frame &frame,
        const Symbols &symbols)
      : whole(text), rest(text), inputs(inputs), frame(frame), symbols(symbols) {}

  void check() {
    const double value = expression(Level::Conditional, 0);
    if (!rest.empty())
      refuse();
    if (value == 0 || std::isnan(value))
      fail(
          "the model was traced for sizes with {}, which {} not satisfy; its code may take another "
          "path then, so export it again with an example of these sizes",
          printable(whole), join(sizesRead, " and ") + (sizesRead.size() == 1 ? " does" : " do"));
  }

private:
  [[noreturn]] void refuse() const {
    fail("the guard {} is not supported, so other sizes than the example's cannot be checked; "
         "export the model again with an example of these sizes",
         quote(whole));
  }

  bool startsWith(std::string_view mark) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \n")));
    return rest.starts_with(mark);
  }

  bool accept(std::string_view mark) {
    const bool found = startsWith(mark);
    rest.remove_prefix(found ? mark.size() : 0);
    return found;
  }

  void expect(std::string_view mark) {
    if (!accept(mark))
      refuse();
  }

  template <typename Test>
  std::string_view takeWhile(Test test) {
    const std::string_view taken(rest.begin(), std::find_if_not(rest.begin(), rest.end(), test));
    rest.remove_prefix(taken.size());
    return taken;
  }

  double call(std::string_view function, const std::vector<double> &arguments) const {
    const std::optional<double> result = callSizeFunction(function, arguments);
    if (!result)
      refuse();
    return *result;
  }

  /// Takes the operators from `weakest` on.
  double expression(Level weakest, int depth) {
    if (depth > maxNesting)
      refuse();
    double value = operand(depth);
    for (bool hasCompared = false;;) {
      const auto *infix =
          std::ranges::find_if(infixes, [&](const Infix &each) { return startsWith(each.mark); });
      if (infix == std::end(infixes) || infix->level < weakest)
        break;
      // To Python `a < b < c` is two comparisons. PyTorch writes none such, and `<<` is not known.
      if (infix->level == Level::Comparison && std::exchange(hasCompared, true))
        refuse();
      expect(infix->mark);
      const auto next = static_cast<Level>(static_cast<int>(infix->level) + 1);
      const double right = expression(infix->level == Level::Power ? Level::Sign : next, depth + 1);
      value = call(infix->function, {value, infix->mark == "-" ? -right : right});
    }
    if (weakest != Level::Conditional || !accept("if "))
      return value;
    const double condition = expression(Level::Or, depth + 1);
    expect("else ");
    const double otherwise = expression(Level::Conditional, depth + 1);
    return condition != 0 ? value : otherwise;
  }

  double operand(int depth) {
    if (accept("not "))
      return call("Not", {expression(Level::Not, depth + 1)});
    if (accept("-"))
      return -expression(Level::Sign, depth + 1);
    if (startsWith("L["))
      return input();
    const std::string_view word = takeWhile([previous = ' '](char letter) mutable {
      const bool signsExponent =
          std::exchange(previous, letter) == 'e' && (letter == '-' || letter == '+');
      return isInName(letter) || letter == '_' || letter == '.' || signsExponent;
    });
    if (const std::optional<double> number = parseReal(word))
      return *number;
    if (word == "True" || word == "False")
      return word == "True" ? 1 : 0;
    if (word == "math.inf")
      return HUGE_VAL;
    expect("(");
    std::vector<double> arguments;
    do
      arguments.push_back(expression(Level::Conditional, depth + 1));
    while (accept(","));
    expect(")");
    return call(word.empty() ? "Identity" : sizeFunctionFor(word), arguments);
  }

  /// Such as `L['batch']['ids'].size()[1]`, or `L['n']` for an integer.
  double input() {
    expect("L");
    std::vector<std::string> keys;
    std::string_view property;
    while (property.empty()) {
      if (accept(".size()"))
        property = "sizes";
      else if (accept(".stride()"))
        property = "strides";
      else if (accept(".storage_offset()"))
        property = "storage_offset";
      else if (startsWith("["))
        keys.emplace_back(subscript());
      else if (accept("."))
        keys.emplace_back(takeWhile([](char letter) { return isInName(letter) || letter == '_'; }));
      else
        break;
    }
    std::string name(inputAt(keys));
    JsonView size = frame.recorded(name);
    if (!property.empty())
      size = size[property];
    if (size.isArray()) {
      const std::optional<int64_t> dim = parseInteger(subscript());
      if (!dim || *dim < 0)
        refuse();
      size = size.at(*dim);
      name += fmt::format(".{}", *dim);
    }
    const int64_t value = symbols.integer(size);
    if (const std::string text =
            fmt::format("{}{}={}", property == "strides" ? "the stride " : "", name, value);
        sizesRead.size() < maxSizesListed && std::ranges::count(sizesRead, text) == 0)
      sizesRead.push_back(text);
    return static_cast<double>(value);
  }

  std::string_view subscript() {
    expect("[");
    const char end = accept("'") ? '\'' : ']';
    const std::string_view key = takeWhile([end](char letter) { return letter != end; });
    expect(end == ']' ? "]" : "']");
    return key;
  }

  /// torch.export names an input by its keys, in lower case, unless it only numbers the arguments.
  std::string_view inputAt(const std::vector<std::string> &keys) const {
    if (keys.size() == 2 && keys[0] == "flat_args")
      if (const int64_t index = parseInteger(keys[1]).value_or(-1);
          index >= 0 && index < std::ssize(inputs))
        return inputs[index];
    std::string name = join(keys, "_");
    for (char &letter : name)
      letter = isInName(letter) ? static_cast<char>(std::tolower(letter)) : '_';
    const auto found = std::ranges::find(inputs, name);
    if (found == inputs.end())
      refuse();
    return *found;
  }

  static constexpr size_t maxSizesListed = 8;

  std::string_view whole;
  std::string_view rest;
  const std::vector<std::string_view> &inputs;
  const Frame &frame;
  const Symbols &symbols;
  std::vector<std::string> sizesRead;
};

std::vector<std::string_view> userInputsOf(JsonView graphModule) {
  std::vector<std::string_view> names;
  for (JsonView each : graphModule["signature"]["input_specs"].elements()) {
    const auto [kind, spec] = unionMember(each);
    if (kind == "constant_input")
      names.push_back(spec["name"].string());
    else if (kind == "user_input")
      names.push_back(valueNameIn(spec["arg"]));
  }
  return names;
}

} // namespace

void checkGuards(JsonView program, const Frame &frame, const Symbols &symbols) {
  const std::optional<JsonView> guards = program.find("guards_code");
  if (!guards)
    return;
  const std::vector<std::string_view> inputs = userInputsOf(program["graph_module"]);
  for (JsonView guard : guards->elements())
    Guard(guard.string(), inputs, frame, symbols).check();
}

} // namespace sn::pt2
