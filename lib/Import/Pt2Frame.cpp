#include "lib/Import/Pt2Frame.h"

#include "lib/Import/Pt2Archive.h"
#include "lib/Import/Pt2Node.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <limits>

namespace sn::pt2 {
namespace {

/// JSON has no literals for the infinities and NaN, so PyTorch writes their names.
double readFloat(JsonView value) {
  if (!value.isString())
    return value.number();
  if (value.string() == "NaN")
    return std::numeric_limits<double>::quiet_NaN();
  if (value.string() != "Infinity" && value.string() != "-Infinity")
    value.fail("expected a number");
  return (value.string() == "Infinity" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

template <typename Read>
auto readEach(JsonView list, const Read &read) {
  std::vector<decltype(read(list))> values;
  for (JsonView element : list.elements())
    values.push_back(read(element));
  return values;
}

} // namespace

std::vector<std::string_view> tensorNamesIn(JsonView argument) {
  const auto [kind, value] = unionMember(argument);
  if (kind == "as_none")
    return {""};
  if (kind == "as_tensor")
    return {value["name"].string()};
  if (kind == "as_optional_tensor")
    return tensorNamesIn(value);
  if (kind == "as_tensors")
    return readEach(value, [](JsonView each) { return std::string_view(each["name"].string()); });
  if (kind == "as_optional_tensors")
    return tensorNamesInAll(value);
  return {};
}

std::vector<std::string_view> tensorNamesInAll(JsonView arguments) {
  std::vector<std::string_view> names;
  for (JsonView argument : arguments.elements())
    for (std::string_view name : tensorNamesIn(argument))
      names.push_back(name);
  return names;
}

std::string_view numberNameIn(JsonView argument) {
  const auto [kind, value] = unionMember(argument);
  if (!kind.starts_with("as_sym_") || !value.isObject())
    return {};
  const std::optional<JsonView> name = value.find("as_name");
  return name ? name->string() : std::string_view();
}

std::string_view valueNameIn(JsonView argument) {
  const std::vector<std::string_view> tensors = tensorNamesIn(argument);
  return tensors.empty() ? numberNameIn(argument) : tensors.front();
}

std::vector<std::string_view> valueNamesInAll(JsonView arguments) {
  return readEach(arguments, valueNameIn);
}

Frame::Frame(JsonView graph, const Symbols &symbols, Aliases &aliases)
    : source(graph), symbols(symbols), aliases(aliases) {
  for (const char *table :
       {"tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values"})
    if (const std::optional<JsonView> entries = graph.find(table))
      for (const auto &entry : entries->members())
        records.insert(entry);
}

void Frame::defineLazily(std::string_view name, std::function<Variable &()> create) {
  deferred[name] = std::move(create);
}

bool Frame::defines(std::string_view name) const {
  return !name.empty() && (variables.contains(name) || deferred.contains(name));
}

Variable &Frame::variable(std::string_view name) {
  if (const auto found = variables.find(name); found != variables.end())
    return *found->second;
  const auto lazy = deferred.find(name);
  if (lazy == deferred.end())
    fail("the tensor {} is used, but no supported operator gives it", quote(name));
  Variable &created = lazy->second();
  define(name, created);
  return created;
}

catalog::Argument Frame::read(JsonView argument) {
  const auto [kind, value] = unionMember(argument);
  auto readTensor = [&](std::string_view name) { return aliases.read(variable(name)); };
  if (kind == "as_tensor")
    return readTensor(value["name"].string());
  if (kind == "as_tensors" || kind == "as_optional_tensors") {
    catalog::Tensors tensors;
    for (std::string_view name : tensorNamesIn(argument))
      tensors.push_back(name.empty() ? catalog::Tensor() : readTensor(name));
    return tensors;
  }
  if (const std::string_view name = numberNameIn(argument); !name.empty() && defines(name))
    return readTensor(name);
  if (kind == "as_optional_tensor")
    return read(value);
  if (kind == "as_none")
    return {};
  if (kind == "as_int")
    return value.integer();
  if (kind == "as_ints")
    return value.integers();
  if (kind == "as_float")
    return readFloat(value);
  if (kind == "as_floats")
    return readEach(value, readFloat);
  if (kind == "as_bool")
    return value.boolean();
  if (kind == "as_bools")
    return readEach(value, [](JsonView each) { return int64_t{each.boolean()}; });
  if (kind == "as_complex")
    return std::vector{readFloat(value["real"]), readFloat(value["imag"])};
  if (kind == "as_string")
    return value.string();
  if (kind == "as_scalar_type")
    return readScalarType(value);
  if (kind == "as_sym_int")
    return readInteger(value);
  if (kind == "as_sym_ints")
    return readEach(value, [&](JsonView each) { return readInteger(each); });
  if (kind == "as_sym_float")
    return readReal(value);
  if (kind == "as_sym_floats")
    return readEach(value, [&](JsonView each) { return readReal(each); });
  if (kind == "as_sym_bool")
    return readReal(value) != 0;
  fail("arguments of the kind {} are not supported", quote(kind));
}

bool Frame::holdsComplex(JsonView argument) const {
  const auto [kind, value] = unionMember(argument);
  return kind == "as_complex" || (kind == "as_scalar_type" && isComplexType(value)) ||
         std::ranges::any_of(tensorNamesIn(argument), [&](auto name) { return isComplex(name); });
}

int64_t Frame::readInteger(JsonView argument) const {
  const std::optional<JsonView> name = argument.find("as_name");
  return symbols.integer(name ? recorded(name->string()) : argument);
}

double Frame::readReal(JsonView argument) const {
  const std::optional<JsonView> name = argument.find("as_name");
  return symbols.real(name ? recorded(name->string()) : argument);
}

JsonView Frame::recorded(std::string_view name) const {
  const auto found = records.find(name);
  if (found == records.end())
    fail("the file does not describe the value {}; export the model again", quote(name));
  return found->second;
}

DType Frame::recordedType(std::string_view name) const {
  return readScalarType(recorded(name)["dtype"]);
}

Shape Frame::recordedShape(std::string_view name) const {
  Shape shape = symbols.integers(recorded(name)["sizes"]);
  if (isComplex(name))
    shape.push_back(2);
  catalog::checkShape(shape);
  return shape;
}

bool Frame::isComplex(std::string_view name) const {
  return !name.empty() && isComplexType(recorded(name)["dtype"]);
}

std::vector<std::pair<int64_t, int64_t>> Frame::addressPattern(std::string_view name) const {
  Shape shape = recordedShape(name);
  if (isComplex(name))
    shape.pop_back();
  const JsonView strides = recorded(name)["strides"];
  std::vector<std::pair<int64_t, int64_t>> pattern;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t size = shape[dim];
    if (size <= 1)
      continue;
    const int64_t stride = symbols.integer(strides.at(dim));
    if (!pattern.empty() && pattern.back().second % size == 0 &&
        pattern.back().second / size == stride)
      pattern.back() = {pattern.back().first * size, stride};
    else
      pattern.emplace_back(size, stride);
  }
  return pattern;
}

bool Frame::haveSameAddresses(std::string_view a, std::string_view b) const {
  return addressPattern(a) == addressPattern(b);
}

bool Frame::isDense(std::string_view name) const {
  const auto pattern = addressPattern(name);
  return (pattern.empty() || (pattern.size() == 1 && pattern[0].second == 1)) &&
         symbols.integer(recorded(name)["storage_offset"]) == 0;
}

} // namespace sn::pt2
