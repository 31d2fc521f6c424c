#include "lib/Import/Onnx/Items.h"

#include "lib/Catalog/Value.h"
#include "lib/Import/Onnx/Weights.h"
#include "lib/Import/OtherFormats.h"
#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn::onnx {
namespace {

using catalog::require;

/// Exporters store scales and bounds as they store weights, so the smallest weights are readable.
constexpr int64_t maxReadableWeight = 2 * catalog::maxRank;

/// Of each element.
std::vector<const char *> addressesOf(const Item &item) {
  if (item.isPlaceholder)
    throw Blocked();
  if (!item.known && !item.input.empty())
    fail("it needs at compile time a value that depends on the input {}; if that input never "
         "changes, fix it with --constant {}=VALUE or make it an initializer, or else keep shapes "
         "and loop counts fixed and select with Where",
         quote(item.input), item.input);
  if (!item.known)
    fail("it needs at compile time a value that comes from weights, or from more than {} elements",
         maxFoldedElements);
  std::vector<const char *> addresses;
  for (size_t at = 0; at < item.known->size(); at += byteWidth(item.type))
    addresses.push_back(&(*item.known)[at]);
  return addresses;
}

template <typename T>
T onlyOf(const std::vector<T> &values) {
  require(values.size() == 1, "it takes one number where it got {}", values.size());
  return values.front();
}

/// Each integer's low bytes, which are a narrow float's bits, or several packed elements.
std::string narrow(std::span<const int64_t> values, DType type) {
  std::string bytes;
  for (const int64_t &value : values)
    bytes.append(reinterpret_cast<const char *>(&value), byteWidth(type));
  return bytes;
}

/// Gives a byte to each element that a file packs.
std::string elementsIn(std::string_view stored, DType type, int64_t count) {
  if (spreadOf(type) == 1)
    return std::string(stored);
  std::string elements(count, '\0');
  unpackElements(type, asBytes(stored).data(), std::as_writable_bytes(std::span(elements)));
  return elements;
}

} // namespace

catalog::Tensor Item::tensor() {
  if (!declared)
    declared = declare();
  return declared;
}

Shape Item::integers() const {
  Shape values;
  for (const char *element : addressesOf(*this))
    values.push_back(isFloat(type) ? catalog::Number(loadScalar(type, element).real).integer()
                                   : loadScalar(type, element).integer);
  return values;
}

std::vector<double> Item::reals() const {
  std::vector<double> values;
  for (const char *element : addressesOf(*this))
    values.push_back(loadScalar(type, element).asDouble(type));
  return values;
}

int64_t Item::integer() const { return onlyOf(integers()); }

double Item::real() const { return onlyOf(reals()); }

ItemRef makeConstant(DType type, const Shape &shape, std::string elements) {
  return std::make_shared<Item>(Item{.type = type, .shape = shape, .known = std::move(elements)});
}

ItemRef makeIntegers(const Shape &shape, std::span<const int64_t> values, DType type) {
  return makeConstant(type, shape, narrow(values, type));
}

ItemRef makeScalar(DType type, const Shape &shape, Scalar value) {
  std::string element(byteWidth(type), '\0');
  storeScalar(type, value, element.data());
  return makeConstant(type, shape, std::move(element));
}

ItemRef makeInteger(int64_t value, DType type) { return makeIntegers({}, Shape{value}, type); }

catalog::Tensor buildConstant(catalog::Builder &builder, const Item &item) {
  const std::string bytes = item.known.value_or("");
  // A splat becomes a literal of the maps that read it.
  if (elementCount(item.shape) == 1)
    return builder.splat(item.type, item.shape, loadScalar(item.type, bytes.data()));
  return builder.constant(item.type, item.shape, asBytes(bytes));
}

ItemRef Storage::load(const StoredTensor &tensor, bool mayLearn) try {
  const DType type = typeOfCode(tensor.typeCode);
  ItemRef &item = loaded[{&tensor, type}];
  if (item)
    return item;
  item = read(tensor, type, tensor.shape, mayLearn);
  if (type == DType::U8 && !tensor.shape.empty())
    item->unpacked = std::bind_front(&Storage::loadUnpacked, this, std::cref(tensor));
  return item;
} catch (const Error &error) {
  fail("the tensor {}: {}", quote(tensor.name), error.what());
}

ItemRef Storage::loadUnpacked(const StoredTensor &tensor, DType type) {
  ItemRef &item = loaded[{&tensor, type}];
  if (item)
    return item;
  Shape shape = tensor.shape;
  shape.back() *= spreadOf(type);
  return item = read(tensor, type, shape, /*mayLearn=*/false);
}

ItemRef Storage::read(const StoredTensor &tensor, DType type, const Shape &shape, bool mayLearn) {
  catalog::checkShape(shape);
  const int64_t count = elementCount(shape);
  const int64_t sizeBytes = packedBytes(type, count);
  std::string decoded = tensor.unpackedReals + narrow(tensor.integers, type);
  const Place place = tensor.isExternal    ? findExternal(tensor, sizeBytes)
                      : tensor.raw.empty() ? Place{nullptr, decoded}
                                           : Place{&model, tensor.raw};
  require(std::ssize(place.bytes) == sizeBytes,
          "its shape {} takes {} bytes, but it has {}; export the model again", formatShape(shape),
          sizeBytes, place.bytes.size());
  require(type != DType::Bool ||
              std::ranges::all_of(place.bytes, [](char byte) { return byte == 0 || byte == 1; }),
          "it has booleans other than 0 and 1; export the model again");

  auto item = std::make_shared<Item>(Item{.type = type, .shape = shape});
  item->isLearned = mayLearn && isFloat(type) && bitWidth(type) >= 16 && !shape.empty() &&
                    count > 0 && place.file != nullptr;
  if (count <= (item->isLearned ? maxReadableWeight : maxFoldedElements))
    item->known = elementsIn(place.bytes, type, count);
  if (place.file == nullptr) {
    item->declare = [this, type, shape, elements = elementsIn(decoded, type, count)] {
      return builder.constant(type, shape, asBytes(elements));
    };
    return item;
  }
  using Role = catalog::ParameterSource::Role;
  auto declareAs = [this, type, shape, &tensor, place](Role role) {
    return builder.parameter(
        {.names = {uniqueName(tensor.name)},
         .role = role,
         .trainable = role == Role::Parameter,
         .type = type,
         .shape = shape,
         .file = std::filesystem::absolute(place.file->name()).string(),
         .offsetBytes = place.bytes.data() - asText(place.file->bytes()).data(),
         .strides = rowMajorStrides(shape)});
  };
  item->declare = std::bind_front(declareAs, item->isLearned ? Role::Buffer : Role::Constant);
  if (!item->isLearned || isMask(type, place.bytes))
    return item;
  auto weight = std::make_shared<Item>(*item);
  weight->declare = std::bind_front(declareAs, Role::Parameter);
  weight->asBuffer = item;
  return weight;
}

Storage::Place Storage::findExternal(const StoredTensor &tensor, int64_t sizeBytes) {
  auto property = [&](std::string_view key, std::string_view fallback) {
    const auto found = tensor.external.find(key);
    return found == tensor.external.end() ? fallback : found->second;
  };
  const std::string_view location = property("location", "");
  const Path relative = Path(location).lexically_normal();
  require(!location.empty() && location.find('\0') == std::string_view::npos &&
              relative.is_relative() && *relative.begin() != "..",
          "its file {} is outside the model's folder; save the weights beside the model",
          quote(location));
  const Path path = Path(model.name()).parent_path() / relative;
  if (!externalFiles.contains(path)) {
    std::error_code ignored;
    require(exists(path, ignored), "its file {} is missing; copy it along with the model",
            path.string());
    // A download cache links the model and its weights into one other folder.
    const Path target = canonical(path, ignored);
    auto isIn = [&](const Path &folder) {
      const Path rest = target.lexically_relative(folder);
      return !rest.empty() && *rest.begin() != "..";
    };
    require(isIn(canonical(std::filesystem::absolute(model.name()).parent_path(), ignored)) ||
                target.parent_path() == canonical(Path(model.name()), ignored).parent_path(),
            "its file {} is a link that leads outside the model's folder; copy the file there",
            path.string());
  }
  const MappedFile &file = externalFiles.try_emplace(path, path).first->second;
  const std::string_view bytes = asText(file.bytes());
  require(!bytes.starts_with(lfsPointerStart),
          "its file {} is a Git LFS pointer; fetch the weights with 'git lfs pull'", file.name());
  const int64_t offset = parseInteger(property("offset", "0")).value_or(-1);
  const int64_t length = parseInteger(property("length", "")).value_or(sizeBytes);
  require(offset >= 0 && length >= 0, "its offset or length is not valid; export the model again");
  require(
      offset <= std::ssize(bytes) - length,
      "its file {} is cut short: it has {} bytes, and {} are needed from byte {}; copy it again",
      file.name(), bytes.size(), length, offset);
  return {&file, bytes.substr(offset, length)};
}

std::string Storage::uniqueName(std::string_view name) {
  std::string unique(name.empty() ? "constant" : name);
  while (const int64_t uses = nameUses[unique]++)
    unique += fmt::format("_{}", uses);
  return unique;
}

} // namespace sn::onnx
