#include "lib/Import/Pt2Graph.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <set>

namespace sn::pt2 {
namespace {

using catalog::Aliasing;
using catalog::Tensor;

bool isOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// The file gives each size as an expression of its own, and types are checked as they are built.
bool buildsNothing(const Target &target) {
  return target.library == "profiler" ||
         (target.library == "aten" &&
          (target.name.starts_with("sym_") || target.name == "_assert_tensor_metadata"));
}

/// The catalogue's name for one of Python's operations on numbers, or nothing.
std::string operatorForPython(std::string_view function) {
  static const std::map<std::string_view, std::string> renamed = {
      {"truediv", "div"},
      {"floordiv", "floor_divide"},
      {"mod", "remainder"},
      {"and_", "bitwise_and"},
      {"or_", "bitwise_or"},
      {"sym_not", "logical_not"},
      {"sym_max", "maximum"},
      {"sym_min", "minimum"},
      {"_sym_sqrt", "sqrt"},
      {"sym_sqrt", "sqrt"},
      {"pos", "positive"},
      {"sym_ite", "where"},
      {"lshift", "bitwise_left_shift"},
      {"rshift", "bitwise_right_shift"}};
  if (isOneOf(function, {"add", "sub", "mul", "pow", "neg", "eq", "ne", "lt", "le", "gt", "ge"}))
    return std::string(function);
  const auto found = renamed.find(function);
  return found == renamed.end() ? "" : found->second;
}

/// Where and how PyTorch would keep a result, which does not change its value.
bool isPlacement(std::string_view argument) {
  return isOneOf(argument, {"device", "layout", "memory_format", "pin_memory", "non_blocking",
                            "generator", "cudnn_enable", "cudnn_enabled"});
}

bool hasShapeFromData(const Target &target) {
  return isOneOf(target.name, {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "bincount",
                               "_unique2", "unique_dim", "unique_consecutive"}) ||
         (target.name == "where" && target.overload == "default");
}

/// What `torch.autocast` runs in its lower precision, of the operators in the catalogue.
bool autocastLowers(std::string_view name) {
  return name.starts_with("conv") ||
         isOneOf(name, {"linear", "matmul", "mm", "bmm", "addmm", "addbmm", "baddbmm", "einsum",
                        "tensordot", "linalg_vecdot", "prelu", "scaled_dot_product_attention"});
}

bool isUnused(std::string_view result) { return result.find("_unused_") != std::string_view::npos; }

/// The recorded type of a node's result, if it has exactly one.
std::optional<DType> soleType(const Frame &frame, const std::vector<std::string_view> &results) {
  if (results.size() != 1 || results.front().empty())
    return std::nullopt;
  return frame.recordedType(results.front());
}

/// Whether the input is a number from `item()`, and so is held as a tensor.
bool comesFromItem(const Frame &frame, JsonView input) {
  return frame.defines(numberNameIn(input["arg"]));
}

bool hasTensorOfDoubles(const Frame &frame, const std::vector<JsonView> &inputs) {
  for (JsonView input : inputs)
    for (std::string_view name : tensorNamesIn(input["arg"]))
      if (!name.empty() && frame.recordedType(name) == DType::F64)
        return true;
  return false;
}

bool isReal(const catalog::NamedArgument &argument) {
  const auto *tensor = std::get_if<Tensor>(&argument.value);
  return tensor != nullptr ? isFloat(tensor->type())
                           : std::holds_alternative<double>(argument.value);
}

void checkResult(const Frame &frame, std::string_view name, Tensor result,
                 const catalog::Call &call) {
  const DType type = frame.recordedType(name);
  const Shape shape = frame.recordedShape(name);
  if (result.type() != type && result.shape() == shape) {
    std::set<DType> floats;
    for (const catalog::NamedArgument &argument : call.arguments)
      if (const auto *tensor = std::get_if<Tensor>(&argument.value);
          tensor && isFloat(tensor->type()))
        floats.insert(tensor->type());
    if (floats.size() > 1)
      fail("its operands are {} and {}, but it takes one type; convert one with .to(), or use "
           "torch.autocast",
           nameOf(*floats.begin()), nameOf(*floats.rbegin()));
  }
  if (result.type() != type || result.shape() != shape)
    fail("it would give {} {}, but PyTorch recorded {} {}", nameOf(result.type()),
         formatShape(result.shape()), nameOf(type), formatShape(shape));
}

} // namespace

JsonView GraphImporter::Node::argument(size_t index) const {
  if (index >= inputs.size())
    fail("it has too few arguments");
  return inputs[index]["arg"];
}

std::string_view GraphImporter::Node::tensorArgument(std::string_view name) const {
  for (JsonView input : inputs)
    if (const auto tensor = input["arg"].find("as_tensor");
        tensor && input["name"].string() == name)
      return (*tensor)["name"].string();
  return {};
}

catalog::Argument GraphImporter::Node::readOptional(std::string_view name) const {
  for (JsonView input : inputs)
    if (input["name"].string() == name)
      return frame.read(input["arg"]);
  return {};
}

std::string_view GraphImporter::Node::firstTensor() const {
  return argument(0)["as_tensor"]["name"].string();
}

std::string_view GraphImporter::Node::baseOf(size_t result, Aliasing aliasing, bool isView) const {
  if (aliasing == Aliasing::Always)
    return firstTensor();
  if (!isView)
    return {};
  if (aliasing == Aliasing::IfStridesAllow)
    return frame.haveSameAddresses(firstTensor(), results[result]) ? firstTensor() : "";
  for (JsonView input : inputs) {
    const std::vector<std::string_view> names = tensorNamesIn(input["arg"]);
    // Under autocast, the operator gets a converted copy.
    if (result < names.size() && !names[result].empty())
      return frame.recordedType(names[result]) == frame.recordedType(results[result])
                 ? names[result]
                 : "";
  }
  return {};
}

bool GraphImporter::Node::usesComplex() const {
  return std::ranges::any_of(inputs,
                             [&](JsonView input) { return frame.holdsComplex(input["arg"]); });
}

void GraphImporter::importNodes(Frame &frame) {
  for (JsonView json : frame.graph()["nodes"].elements()) {
    const Target target = parseTarget(json["target"].string());
    const Node node{frame,
                    target,
                    originOf(json, target),
                    json["inputs"].elements(),
                    json["outputs"],
                    tensorNamesInAll(json["outputs"])};
    try {
      importNode(node);
    } catch (const Error &error) {
      problems.add(node.origin,
                   fmt::format("{}{}{}: {}", target.library, target.library.empty() ? "" : ".",
                               target.tracedName, error.what()));
      defineStandIns(node);
    }
  }
}

void GraphImporter::importNode(const Node &node) {
  const Target &target = node.target;
  const bool givesTensors = !std::ranges::all_of(node.results, &std::string_view::empty);
  if (target.library.empty() && !givesTensors)
    return importArithmetic(node);
  if (importCheck(node) || (buildsNothing(target) && !givesTensors))
    return;
  if (target.library == "higher_order" && importHigherOrder(node))
    return;
  if (target.library == "openrdu_gradients" && pullBack)
    return importGradients(node);
  if (isOneOf(target.name, {"item", "_local_scalar_dense"}))
    return importItem(node);
  if (hasShapeFromData(target))
    fail("its shape depends on the values in a tensor, but an RDU needs static shapes; {}",
         target.name == "bincount" ? "count into a fixed size, with scatter_add"
                                   : "use a mask, as with torch.where(mask, a, b)");
  if (target.name.starts_with("torch._functorch."))
    fail("torch.vmap and the other transforms of torch.func are not supported; call "
         "run_decompositions() on the exported program before saving it");
  const bool isComplex = node.usesComplex();
  const std::string prefix =
      (isComplex ? "complex::" : "") + (target.library == "aten" ? "" : target.library + "::");
  const catalog::Operator *op = catalog::findOperator(prefix + target.tracedName, target.overload);
  if (op == nullptr)
    op = catalog::findOperator(prefix + target.name, target.overload);
  if (op == nullptr)
    fail("the operator is not supported{}", isComplex ? " on complex numbers" : "");

  // Without its operands, whose own problems are listed, nothing more can be said of a node.
  if (!problems.empty())
    for (JsonView input : node.inputs)
      for (std::string_view name : tensorNamesIn(input["arg"]))
        if (!name.empty() && !node.frame.defines(name))
          return defineStandIns(node);
  importOperator(node, *op);
}

std::vector<catalog::NamedArgument> GraphImporter::readArguments(const Node &node, size_t first) {
  std::vector<catalog::NamedArgument> arguments;
  const bool isComplex = node.usesComplex();
  // Unlike a tensor of doubles, a Python float does not bring an operator to compute in FP64.
  auto narrowsNumbers = [&] {
    const std::optional<DType> type = soleType(node.frame, node.results);
    return type && (type == DType::Bool || (isFloat(*type) && type != DType::F64)) &&
           !hasTensorOfDoubles(node.frame, node.inputs);
  };
  for (JsonView input : std::span(node.inputs).subspan(std::min(first, node.inputs.size()))) {
    const std::string &name = input["name"].string();
    if (isPlacement(name) || name == "out")
      continue;
    catalog::Argument value =
        isComplex ? readAsComplex(node, input["arg"]) : node.frame.read(input["arg"]);
    if (const auto *tensor = std::get_if<Tensor>(&value); tensor && tensor->type() == DType::F64 &&
                                                          comesFromItem(node.frame, input) &&
                                                          narrowsNumbers())
      value = emitHelper(node, "to", {{"self", *tensor}, {"dtype", DType::F32}});
    arguments.push_back({name, std::move(value)});
  }
  return arguments;
}

std::vector<Tensor *> GraphImporter::tensorsOf(catalog::Call &call) {
  std::vector<Tensor *> tensors;
  for (catalog::NamedArgument &argument : call.arguments) {
    if (auto *tensor = std::get_if<Tensor>(&argument.value))
      tensors.push_back(tensor);
    else if (auto *list = std::get_if<catalog::Tensors>(&argument.value))
      for (Tensor &each : *list)
        if (each)
          tensors.push_back(&each);
  }
  return tensors;
}

void GraphImporter::importOperator(const Node &node, const catalog::Operator &op) {
  Frame &frame = node.frame;
  catalog::Call call{.origin = node.origin, .arguments = readArguments(node, 0)};
  // Those that a higher-order operator passes on have only their places.
  for (size_t index = 0; index < std::min(call.arguments.size(), op.parameters.size()); ++index)
    if (call.arguments[index].name.empty())
      call.arguments[index].name = op.parameters[index].name;
  // The samples move with the boxes, but torchvision gives the boxes no gradient.
  if (node.target.name == "roi_align" && call.arguments.size() > 1)
    call.arguments[1].value = emitHelper(node, "detach", {{"self", call.arguments[1].value}});
  if ((node.target.name.starts_with("as_strided") || node.target.name == "resize") &&
      !frame.isDense(node.firstTensor()))
    fail("it is supported only on a contiguous tensor; clone the tensor first");

  // A number has less say in the result's type than the tensor that holds it.
  if (std::ranges::any_of(node.inputs, [&](JsonView input) { return comesFromItem(frame, input); }))
    call.destinationType = soleType(frame, node.results);

  // The in-place form of a view, such as `unsqueeze_`, changes no element.
  const bool writesFirst = node.target.inPlace() && op.aliasing != Aliasing::Always;
  const std::string_view destination =
      writesFirst ? node.firstTensor() : node.tensorArgument("out");
  if (!destination.empty())
    call.destinationType = frame.recordedType(destination);
  else if (autocastType)
    applyAutocast(node, call);

  catalog::Outcome outcome = emitter.emit(op, call);
  // An operator may leave out last results that only serve PyTorch's backward pass. Using one is
  // then an error.
  if (outcome.results.size() > node.results.size())
    fail("it would give {} tensors, but PyTorch recorded {}", outcome.results.size(),
         node.results.size());
  for (size_t index = 0; index < outcome.results.size(); ++index) {
    const std::string_view name = node.results[index];
    if (name.empty() || (index > 0 && isUnused(name)))
      continue;
    Tensor &result = outcome.results[index];
    // The type of a by-product, such as a norm's statistics, differs between PyTorch's devices.
    if (const DType type = frame.recordedType(name);
        index > 0 && isFloat(type) && isFloat(result.type()) && type != result.type())
      result = emitHelper(node, "to", {{"self", result}, {"dtype", type}});
    checkResult(frame, name, result, call);
  }
  for (const auto &[argument, value] : outcome.updates)
    aliases.write(frame.variable(node.tensorArgument(argument)), std::get<Tensor>(value),
                  node.origin);
  if (destination.empty())
    return defineResults(node, op, outcome);

  Variable &written = frame.variable(destination);
  if (outcome.results.size() != 1 || outcome.results[0].shape() != aliases.read(written).shape())
    fail("it would change the shape of the tensor that it writes to");
  aliases.write(written, outcome.results[0], node.origin);
  frame.define(node.results[0], written);
}

void GraphImporter::importItem(const Node &node) {
  Frame &frame = node.frame;
  if (!frame.defines(node.firstTensor()))
    return;
  const Tensor value = aliases.read(frame.variable(node.firstTensor()));
  defineNumber(node, emitHelper(node, "item", {{"self", value}}));
}

void GraphImporter::importArithmetic(const Node &node) {
  Frame &frame = node.frame;
  if (std::ranges::none_of(node.inputs,
                           [&](JsonView input) { return comesFromItem(frame, input); }))
    return;
  const std::string function = node.target.tracedName.substr(node.target.tracedName.rfind('.') + 1);
  if (isOneOf(function, {"sym_float", "sym_int", "trunc"}))
    return defineNumber(node,
                        emitHelper(node, "to",
                                   {{"self", frame.read(node.argument(0))},
                                    {"dtype", function == "sym_float" ? DType::F64 : DType::I64}}));
  const std::string name = operatorForPython(function);
  // Any other result stays an expression, which is refused where it is used if it depends on data.
  if (name.empty())
    return;
  const auto &parameters = catalog::findOperator(name)->parameters;
  std::vector<catalog::NamedArgument> arguments;
  for (size_t index = 0; index < std::min(node.inputs.size(), parameters.size()); ++index) {
    catalog::Argument operand;
    try {
      operand = frame.read(node.argument(index));
    } catch (const Error &) {
      return;
    }
    arguments.push_back({parameters[index].name, std::move(operand)});
  }
  // Python's floats are doubles.
  if (isOneOf(name, {"div", "sqrt"}) || std::ranges::any_of(arguments, isReal))
    for (auto &[parameter, operand] : arguments)
      if (const auto *tensor = std::get_if<Tensor>(&operand); tensor && parameter != "condition")
        operand = emitHelper(node, "to", {{"self", *tensor}, {"dtype", DType::F64}});
  defineNumber(node, emitHelper(node, name, std::move(arguments)));
}

void GraphImporter::defineNumber(const Node &node, Tensor value) {
  for (JsonView output : node.outputs.elements())
    if (const std::string_view name = numberNameIn(output); !name.empty())
      node.frame.define(name, aliases.addOwner(value));
}

catalog::Argument GraphImporter::readAsComplex(const Node &node, JsonView argument) {
  catalog::Argument value = node.frame.read(argument);
  if (argument.find("as_complex")) {
    const auto &parts = std::get<std::vector<double>>(value);
    catalog::Argument real = parts[0];
    if (soleType(node.frame, node.results) == DType::F64)
      real = emitHelper(node, "scalar_tensor", {{"s", real}, {"dtype", DType::F64}});
    return emitHelper(node, "complex", {{"real", real}, {"imag", parts[1]}});
  }
  const std::vector<std::string_view> names = tensorNamesIn(argument);
  auto widen = [&](Tensor &tensor, size_t index) {
    if (tensor && isFloat(tensor.type()) && (names.empty() || !node.frame.isComplex(names[index])))
      tensor = emitHelper(node, "complex", {{"real", tensor}, {"imag", 0.0}});
  };
  if (auto *tensor = std::get_if<Tensor>(&value))
    widen(*tensor, 0);
  else if (auto *list = std::get_if<catalog::Tensors>(&value))
    for (size_t index = 0; index < list->size(); ++index)
      widen((*list)[index], index);
  return value;
}

void GraphImporter::defineResults(const Node &node, const catalog::Operator &op,
                                  catalog::Outcome &outcome) {
  Frame &frame = node.frame;
  for (size_t index = 0; index < outcome.results.size(); ++index) {
    const std::string_view name = node.results[index];
    if (name.empty())
      continue;
    const Tensor value = outcome.results[index];
    std::optional<catalog::View> &view = outcome.views[index];
    if (const std::string_view base = node.baseOf(index, op.aliasing, view.has_value());
        !base.empty())
      frame.define(name,
                   aliases.addView(frame.variable(base), std::move(view), node.origin, value));
    else
      frame.define(name, aliases.addOwner(value));
  }
}

void GraphImporter::defineStandIns(const Node &node) {
  for (std::string_view name : node.results) {
    try {
      const Tensor zeros =
          builder.splat(node.frame.recordedType(name), node.frame.recordedShape(name), {});
      node.frame.define(name, aliases.addOwner(zeros));
    } catch (const Error &) {
      // Its type or shape is the problem, so the nodes that use it are passed over.
      continue;
    }
  }
}

/// The file omits autocast's conversions, but the type of the result tells which there were.
void GraphImporter::applyAutocast(const Node &node, catalog::Call &call) {
  if (node.results.empty() || node.target.name == "type_as")
    return;
  const DType type = node.frame.recordedType(node.results.front());
  for (const catalog::NamedArgument &argument : call.arguments)
    if (std::holds_alternative<DType>(argument.value))
      return;
  std::vector<Tensor *> operands = tensorsOf(call);
  std::erase_if(operands, [&](const Tensor *each) {
    return !isFloat(each->type()) || each->type() == type || each->type() == DType::F64;
  });
  if (type == DType::F32 || (type == autocastType && autocastLowers(node.target.name)))
    for (Tensor *operand : operands)
      *operand = emitHelper(node, "to", {{"self", *operand}, {"dtype", type}});
}

Tensor GraphImporter::emitHelper(const Node &node, const std::string &name,
                                 std::vector<catalog::NamedArgument> arguments) {
  catalog::Call call{.origin = node.origin, .arguments = std::move(arguments)};
  call.origin.type = name;
  return emitter.emit(*catalog::findOperator(name), call).results.front();
}

} // namespace sn::pt2
