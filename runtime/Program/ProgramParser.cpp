#include "runtime/Arch/ArchKeys.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Arch/Topology.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/ProgramJson.h"
#include "runtime/Program/Records.h"
#include "runtime/Program/Schema.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>

namespace sn {
namespace {

template <schema::Object T>
void read(const JsonView &json, T &object);

void read(const JsonView &json, bool &value) { value = json.boolean(); }
void read(const JsonView &json, double &value) { value = json.number(); }
void read(const JsonView &json, int64_t &value) { value = json.integer(); }
void read(const JsonView &json, std::string &value) { value = json.string(); }
void read(const JsonView &json, int &value) {
  value = static_cast<int>(json.integer(INT_MIN, INT_MAX));
}

template <typename Enum>
Enum known(const JsonView &json, std::optional<Enum> value) {
  if (!value)
    json.fail(fmt::format("unknown name {}", quote(json.string())));
  return *value;
}

template <typename Enum>
Enum named(const JsonView &json, std::span<const std::string_view> names) {
  return known(json, enumNamed<Enum>(json.string(), names));
}

void read(const JsonView &json, DType &value) { value = known(json, parseDType(json.string())); }
void read(const JsonView &json, Opcode &value) { value = known(json, parseOpcode(json.string())); }
void read(const JsonView &json, KernelKind &value) {
  value = known(json, parseKernelKind(json.string()));
}
void read(const JsonView &json, SectionType &value) {
  value = known(json, parseSectionType(json.string()));
}
void read(const JsonView &json, Memory &value) { value = named<Memory>(json, schema::memoryNames); }
void read(const JsonView &json, Resident::Role &value) {
  value = named<Resident::Role>(json, schema::roleNames);
}
void read(const JsonView &json, Transfer::Kind &value) {
  value = named<Transfer::Kind>(json, schema::transferNames);
}
void read(const JsonView &json, Topology &value) { value = named<Topology>(json, topologyNames); }

template <typename Number>
Number numberIn(const JsonView &json, size_t start) {
  const std::string &text = json.string();
  Number value{};
  const auto [end, error] = std::from_chars(text.data() + start, text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0')
    json.fail(fmt::format("expected a float, found {}", quote(text)));
  return value;
}

void read(const JsonView &json, Scalar &value) {
  if (!json.isString())
    value = Scalar::ofInteger(json.integer());
  else if (json.string().starts_with(schema::nanPrefix))
    value =
        Scalar::ofReal(std::bit_cast<float>(numberIn<uint32_t>(json, schema::nanPrefix.size())));
  else if (json.string().starts_with(schema::doublePrefix))
    value = Scalar::ofReal(numberIn<double>(json, schema::doublePrefix.size()));
  else
    value = Scalar::ofReal(numberIn<float>(json, 0));
}

void read(const JsonView &json, Arch &arch) {
  arch = defaultsOfArch();
  read(json["name"], arch.name);
  for (const ArchKey &key : archKeys())
    if (!key.isOptional || json.find(key.name))
      std::visit([&](auto *value) { read(json[key.name], *value); }, key.fieldOf(arch));
}

void read(const JsonView &json, std::map<std::string, int64_t> &extents) {
  for (const auto &[name, size] : json.members())
    extents.emplace(name, size.integer());
}

template <typename T, size_t Size>
void read(const JsonView &json, std::array<T, Size> &list) {
  for (size_t index = 0; index < Size; ++index)
    read(json.at(index), list[index]);
}

template <typename T>
void read(const JsonView &json, std::vector<T> &list) {
  list.resize(json.size());
  for (size_t index = 0; index < list.size(); ++index)
    read(json.at(index), list[index]);
}

template <Record T>
void read(const JsonView &json, std::vector<T> &records) {
  const std::vector<JsonView> lines = json.elements();
  size_t count = 0;
  for (const JsonView &line : lines)
    count += 1 + static_cast<size_t>(std::ranges::count(line.string(), ';'));
  records.reserve(count);
  for (const JsonView &line : lines) {
    try {
      parseRecords(line.string(), records);
    } catch (const Error &error) {
      line.fail(error.what());
    }
  }
}

template <schema::Object T>
void read(const JsonView &json, T &object) {
  schema::forEachField<T>([&](const auto &field) {
    if (!field.isOptional)
      read(json[field.key], object.*field.member);
    else if (const std::optional<JsonView> value = json.find(field.key))
      read(*value, object.*field.member);
  });
}

} // namespace

Program parseProgram(const JsonView &json) {
  Program program;
  read(json, program);
  return program;
}

} // namespace sn
