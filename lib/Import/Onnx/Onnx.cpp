// A model's file, inputs and outputs.

#include "sn/Import/Onnx.h"

#include "lib/Import/FixedInputs.h"
#include "lib/Import/Onnx/Walker.h"
#include "lib/Import/OtherFormats.h"
#include "runtime/Base/ModelFiles.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn::onnx {
namespace {

/// Gives dynamic dimensions the sizes from `--dim`, by their names or as `INPUT.POSITION`.
class Dimensions {
public:
  Dimensions(const Graph &graph, const ImportOptions &options) : sizes(options.dims) {
    for (const Declaration &input : graph.inputs)
      for (size_t dim = 0; input.shape && dim < input.shape->size(); ++dim)
        if (const auto found = sizes.find(placeOf(input, dim)); found != sizes.end())
          implied.emplace((*input.shape)[dim].name, found->second);
  }

  Shape bind(const Declaration &input) {
    if (!input.shape)
      fail("it has no shape; give it one, with names for the dynamic dimensions");
    Shape shape;
    for (const auto &[size, name] : *input.shape) {
      const std::string place = placeOf(input, shape.size());
      shape.push_back(size >= 0 ? size : sizeOf(name.empty() ? place : std::string(name), place));
    }
    return shape;
  }

  void checkAllAreBound() const {
    const std::vector<std::string> names(known.begin(), known.end());
    for (const auto &[name, size] : sizes)
      require(known.contains(name), "--dim: the model has no dynamic dimension {}{}", quote(name),
              didYouMean(name, names));
    std::string flags;
    for (const std::string &name : unbound)
      flags += fmt::format(" --dim {}=N", name);
    require(unbound.empty(), "the model has dynamic dimensions; give their sizes with{}", flags);
  }

private:
  static std::string placeOf(const Declaration &input, size_t dim) {
    return fmt::format("{}.{}", input.name, dim);
  }

  int64_t sizeOf(const std::string &name, const std::string &place) {
    known.insert({name, place});
    for (const std::string &key : {place, name})
      if (const auto found = sizes.find(key); found != sizes.end())
        return found->second;
    if (const auto found = implied.find(name); found != implied.end())
      return found->second;
    unbound.insert(name);
    return 1;
  }

  const std::map<std::string, int64_t> &sizes;
  /// A size given by its place also holds for the other dimensions of that name.
  std::map<std::string_view, int64_t> implied;
  std::set<std::string> known;
  std::set<std::string> unbound;
};

Frame declareInputs(const Model &model, const ImportOptions &options, Builder &builder,
                    Walker &walker) {
  // Older files list the weights among the inputs.
  std::set<std::string_view> weights;
  for (const StoredTensor &tensor : model.graph.initializers)
    weights.insert(tensor.name);
  Dimensions dimensions(model.graph, options);
  FixedInputs fixed(options);
  Frame frame{.opset = model.opset};
  for (const Declaration &input : model.graph.inputs) {
    if (weights.contains(input.name))
      continue;
    if (!walker.admitsType(input.typeCode, input.name)) {
      frame.items[input.name] = std::nullopt;
      continue;
    }
    try {
      require(!input.name.empty() && !frame.items.contains(input.name), "it needs its own name");
      Item item{.type = typeOfCode(input.typeCode), .input = input.name};
      item.shape = dimensions.bind(input);
      checkShape(item.shape);
      if (const std::optional<Scalar> value = fixed.valueOf(input.name, item.type, item.shape)) {
        frame.items[input.name] = makeScalar(item.type, item.shape, *value);
        continue;
      }
      item.declared = builder.input(std::string(input.name), item.type, item.shape);
      frame.items[input.name] = std::make_shared<Item>(std::move(item));
    } catch (const Error &error) {
      fail("the input {}: {}", quote(input.name), error.what());
    }
  }
  dimensions.checkAllAreBound();
  fixed.checkAllAreInputs();
  return frame;
}

bool fits(const Declaration &declared, const Shape &shape) {
  return !declared.shape ||
         std::ranges::equal(*declared.shape, shape, [](const auto &dimension, int64_t size) {
           return dimension.size < 0 || dimension.size == size;
         });
}

ImportResult importModel(const MappedFile &file, const ImportOptions &options, Builder &builder,
                         const ConstantEvaluator &evaluate, Problems &problems) {
  const Model model = parseModel(asText(file.bytes()));
  require(!model.graph.outputs.empty(), "the model has no output, so there is nothing to compile");
  Storage storage(file, builder);
  Budget budget;
  Converter converter(builder, evaluate, budget);
  Walker walker(model, storage, converter, budget, problems);
  const std::optional<Items> outputs =
      walker.walk(model.graph, declareInputs(model, options, builder, walker));
  ImportResult result;
  std::set<std::string> names;
  for (size_t index = 0; outputs && index < outputs->size(); ++index) {
    const Declaration &declared = model.graph.outputs[index];
    Item &item = *(*outputs)[index];
    const Tensor tensor = converter.tensorOf(item);
    require(declared.typeCode == 0 || typeOfCode(declared.typeCode) == item.type,
            "the output {} is {}, which is not its declared type", quote(declared.name),
            nameOf(item.type));
    if (!fits(declared, item.shape))
      result.warnings.push_back(fmt::format("the output {} is {}, which is not its declared shape",
                                            quote(declared.name), formatShape(item.shape)));
    std::string name(declared.name);
    while (!names.insert(name).second)
      name += fmt::format("_{}", index);
    builder.output(name, tensor);
  }
  converter.finish();
  storage.requireUnchanged();
  return result;
}

} // namespace
} // namespace sn::onnx

namespace sn {

bool isOnnxFile(const std::filesystem::path &path) {
  const MappedFile file(path);
  const std::string_view bytes = asText(file.bytes());
  // Writers put `ir_version` first. The other importer explains archives and pickles.
  if (bytes.starts_with('\x08'))
    return true;
  return !bytes.starts_with("PK") && !bytes.starts_with('\x80') && hasExtension(path, ".onnx");
}

ImportResult importOnnx(const std::filesystem::path &path, const ImportOptions &options,
                        catalog::Builder &builder, const ConstantEvaluator &evaluate) {
  const MappedFile file(path);
  refuseOtherFormats(file);
  Problems problems;
  ImportResult result;
  try {
    result = onnx::importModel(file, options, builder, evaluate, problems);
  } catch (const Error &error) {
    fail("{}: {}", file.name(), error.what());
  }
  problems.raise(file.name());
  return result;
}

std::map<std::string, std::string> onnxOperators() {
  std::map<std::string, std::string> names;
  for (const auto &[type, conversion] : onnx::allConversions())
    names[type] = conversion.name;
  for (const auto &[type, resolver] : onnx::allResolvers())
    names[type] = "";
  return names;
}

} // namespace sn
