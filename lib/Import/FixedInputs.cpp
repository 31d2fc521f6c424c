#include "lib/Import/FixedInputs.h"

#include "lib/Catalog/Value.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn {
namespace {

using catalog::Number;

std::optional<Number> parseNumber(std::string_view text, DType type) {
  if (isFloat(type))
    return parseReal(text);
  if (const std::optional<bool> truth = parseBoolean(text); truth && type == DType::Bool)
    return truth;
  const std::optional<int64_t> integer = parseInteger(text);
  return integer && Number(*integer).as(type).integer == *integer ? integer : std::nullopt;
}

} // namespace

std::optional<Scalar> FixedInputs::valueOf(std::string_view name, DType type, const Shape &shape) {
  const auto found = texts.find(inputs.emplace_back(name));
  if (found == texts.end())
    return std::nullopt;
  if (elementCount(shape) != 1)
    fail("--constant fixes one number, but its shape is {}; store it in the model instead",
         formatShape(shape));
  const std::optional<Number> number = parseNumber(found->second, type);
  if (!number)
    fail("--constant gives it {}, which is not a value of its type, {}", quote(found->second),
         nameOf(type));
  return number->as(type);
}

void FixedInputs::checkAllAreInputs() const {
  for (const auto &[name, text] : texts)
    if (std::ranges::count(inputs, name) == 0)
      fail("--constant: the model has no input {}{}", quote(name), didYouMean(name, inputs));
}

} // namespace sn
