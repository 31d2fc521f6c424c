#include "lib/Import/Pt2Archive.h"

#include "lib/Import/OtherFormats.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/Catalog.h"

#include <algorithm>

namespace sn::pt2 {
namespace {

constexpr int64_t schemaMajorVersion = 8;
constexpr std::string_view archiveVersion = "0";
/// Codes of the schema's `Layout` and `ScalarType`.
constexpr int64_t stridedLayout = 7;
constexpr int64_t complex32 = 9;
constexpr int64_t complex64 = 10;
constexpr int64_t complex128 = 11;

[[noreturn]] void refuseCheckpoint(const std::string &file) {
  fail("{}: this is a checkpoint from torch.save, a pickle that holds no graph; load it into the "
       "model in Python, then write the model with {}",
       file, exportCall);
}

ZipReader openZip(const Path &path) {
  auto file = std::make_shared<MappedFile>(path);
  refuseOtherFormats(*file);
  const std::string_view text = asText(file->bytes());
  // A pickle starts with the opcode PROTO and its protocol.
  if (text.size() > 1 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5)
    refuseCheckpoint(file->name());
  if (!ZipReader::looksLikeZip(file->bytes()))
    fail("{}: this is not a .pt2 archive or a binary ONNX file; write one with {}", file->name(),
         exportCall);
  return ZipReader(std::move(file));
}

Shape readSizes(JsonView list) {
  Shape sizes;
  for (JsonView size : list.elements())
    sizes.push_back(size["as_int"].integer(0, catalog::maxElements));
  return sizes;
}

} // namespace

bool isComplexType(JsonView code) {
  return code.integer() == complex64 || code.integer() == complex128;
}

DType readScalarType(JsonView code) {
  static const std::map<int64_t, DType> types = {
      {1, DType::U8},          {2, DType::I8},        {3, DType::I16},     {4, DType::I32},
      {5, DType::I64},         {6, DType::F16},       {7, DType::F32},     {8, DType::F64},
      {10, DType::F32},        {11, DType::F64},      {12, DType::Bool},   {13, DType::BF16},
      {28, DType::U16},        {29, DType::F8E4M3FN}, {30, DType::F8E5M2}, {31, DType::F8E4M3FNUZ},
      {32, DType::F8E5M2FNUZ}, {33, DType::F8E8M0},   {34, DType::U32}};
  const int64_t number = code.integer();
  if (const auto found = types.find(number); found != types.end())
    return found->second;
  if (number == complex32)
    fail("complex32 is not supported; convert to complex64");
  fail("PyTorch's scalar type {} is not supported; convert to a signed integer or a float", number);
}

Archive::Archive(const Path &path)
    : absolutePath(std::filesystem::absolute(path).string()), zip(openZip(path)) {
  if (!zip.entries().empty()) {
    const std::string &first = zip.entries().front().name;
    root = first.substr(0, first.find('/') + 1);
  }
  checkFormat();
  const std::string model = findModelName();
  readJson(fmt::format("models/{}.json", model));
  checkSchemaVersion();
  indexPayloads(model, "weights");
  indexPayloads(model, "constants");
}

const ZipEntry *Archive::find(std::string_view name) const {
  return zip.find(root + std::string(name));
}

const ZipEntry &Archive::at(std::string_view name) const {
  const ZipEntry *entry = find(name);
  if (entry == nullptr)
    fail("{}: the archive lacks {}; export the model again", zip.file()->name(), quote(name));
  return *entry;
}

std::string_view Archive::readText(const ZipEntry &entry) const {
  zip.verify(entry);
  return asText(zip.read(entry).bytes);
}

JsonView Archive::readJson(std::string_view name) {
  const ZipEntry &entry = at(name);
  documents.emplace_back(readText(entry), fmt::format("{}: {}", zip.file()->name(), name));
  zip.file()->evict(zip.read(entry).bytes);
  return documents.back().root();
}

std::optional<JsonView> Archive::findExtraJson(std::string_view name) {
  const std::string path = fmt::format("extra/{}", name);
  return find(path) != nullptr ? std::optional(readJson(path)) : std::nullopt;
}

void Archive::checkFormat() const {
  const std::string &file = zip.file()->name();
  if (find("constants.pkl") != nullptr)
    fail("{}: this is a TorchScript archive; export the original module with {}", file, exportCall);
  if (find("data.pkl") != nullptr)
    refuseCheckpoint(file);
  if (zip.find("serialized_exported_program.json") != nullptr)
    fail("{}: this archive is from an older PyTorch, which pickles the weights; export the model "
         "again with a current one",
         file);
  if (find("archive_format") == nullptr)
    fail("{}: this zip file is not a .pt2 archive; write one with {}", file, exportCall);
  if (std::ranges::any_of(zip.entries(), &ZipEntry::deflated))
    fail("{}: the archive was compressed after it was written, so its weights cannot be used in "
         "place; use the file as torch.export.save wrote it",
         file);
  if (const std::string_view version = readText(at("archive_version")); version != archiveVersion)
    fail("{}: the archive has version {}, which is newer than version {}; update OpenRDU, or "
         "export with an older PyTorch",
         file, quote(version), archiveVersion);
  if (const ZipEntry *order = find("byteorder"); order != nullptr && readText(*order) != "little")
    fail("{}: the weights are big-endian; export the model on a little-endian computer", file);
}

std::string Archive::findModelName() const {
  const std::string folder = root + "models/";
  const std::string_view suffix = ".json";
  std::vector<std::string> names;
  for (const ZipEntry &entry : zip.entries())
    if (entry.name.starts_with(folder) && entry.name.ends_with(suffix))
      names.push_back(
          entry.name.substr(folder.size(), entry.name.size() - folder.size() - suffix.size()));
  if (names.size() != 1)
    fail("{}: the archive holds {} exported programs instead of one; write one with {}",
         zip.file()->name(), names.size(), exportCall);
  return names.front();
}

void Archive::checkSchemaVersion() const {
  // PyTorch raises the minor version only for compatible changes.
  const int64_t major = program()["schema_version"]["major"].integer();
  if (major > schemaMajorVersion)
    fail("{}: the model has schema version {}, which is newer than version {}; update OpenRDU, or "
         "export with an older PyTorch",
         zip.file()->name(), major, schemaMajorVersion);
  if (major < schemaMajorVersion)
    fail("{}: the model has schema version {}, which is older than version {}; export it again "
         "with a current PyTorch",
         zip.file()->name(), major, schemaMajorVersion);
}

void Archive::indexPayloads(const std::string &model, const std::string &kind) {
  const std::string folder = fmt::format("data/{}/", kind);
  if (find(folder + model + ".pt") != nullptr)
    fail("{}: the {} are pickled, as older PyTorch versions wrote them; export the model again "
         "with a current one",
         zip.file()->name(), kind);
  const JsonView config = readJson(fmt::format("{}{}_{}_config.json", folder, model, kind));
  for (const auto &[name, description] : config["config"].members())
    payloads.emplace(name, Payload{folder, description});
}

catalog::ParameterSource Archive::locate(const std::string &name) {
  const std::string what = fmt::format("{}: the weight {}", zip.file()->name(), quote(name));
  const auto found = payloads.find(name);
  if (found == payloads.end())
    fail("{} is not in the archive; export the model again", what);
  const auto &[folder, description] = found->second;
  if (description["use_pickle"].boolean())
    fail("{} is pickled, as tensor subclasses are, and pickles are never run; make it a plain "
         "tensor, as by calling run_decompositions({{}}) on the exported program before saving it",
         what);
  const JsonView meta = description["tensor_meta"];
  if (meta["layout"].integer() != stridedLayout)
    fail("{} is sparse; convert it with to_dense() and export again", what);

  catalog::ParameterSource source{.names = {name},
                                  .trainable = meta["requires_grad"].boolean(),
                                  .shape = readSizes(meta["sizes"]),
                                  .strides = readSizes(meta["strides"])};
  const int64_t parts = isComplexType(meta["dtype"]) ? 2 : 1;
  if (parts == 2) {
    for (int64_t &stride : source.strides)
      stride *= parts;
    source.shape.push_back(parts);
    source.strides.push_back(1);
  }
  try {
    source.type = readScalarType(meta["dtype"]);
    catalog::checkShape(source.shape);
  } catch (const Error &error) {
    fail("{}: {}", what, error.what());
  }
  if (source.strides.size() != source.shape.size())
    meta["strides"].fail("expected one stride per dimension");

  const ZipEntry &entry = at(folder + description["path_name"].string());
  const bool isEmpty = elementCount(source.shape) == 0;
  // Tensors on the meta device, and fake ones, are written as empty entries.
  if (!isEmpty && entry.bytes == 0)
    return source;
  const int64_t first = meta["storage_offset"]["as_int"].integer(0, catalog::maxElements);
  source.file = absolutePath;
  source.offsetBytes = entry.offset + (isEmpty ? 0 : first * parts * byteWidth(source.type));
  if (bytesOf(source).end > entry.offset + entry.bytes)
    fail("{} of shape {} does not fit in its {}; the file is damaged, so export the model again",
         what, formatShape(source.shape), formatBytes(entry.bytes));
  if (verified.insert(&entry).second)
    zip.verify(entry);
  return source;
}

Range bytesOf(const catalog::ParameterSource &source) {
  int64_t span = 1;
  for (size_t dim = 0; dim < source.shape.size(); ++dim) {
    const int64_t size = source.shape[dim];
    if (size == 0)
      return {source.offsetBytes, source.offsetBytes};
    // No file is that large, so cutting the stride changes no verdict and avoids overflow.
    span += (size - 1) * std::min(source.strides[dim], 2 * catalog::maxElements / size);
  }
  return {source.offsetBytes, source.offsetBytes + span * byteWidth(source.type)};
}

} // namespace sn::pt2
