#include "lib/Import/Onnx/Walker.h"

#include "lib/Import/Onnx/Node.h"
#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn::onnx {

struct Walker::Step {
  Operation operation;
  Origin origin;
  Items inputs;
  const Frame &frame;

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const ItemRef &input(size_t index) const {
    require(has(index), "its input {} is missing", index);
    return inputs[index];
  }
  const Items &sequence() const {
    const std::optional<Items> &parts = input(0)->sequence;
    if (!parts)
      fail("its first input must be a sequence");
    return *parts;
  }
  const Attribute *attribute(std::string_view name) const {
    const auto found = operation.attributes.find(name);
    return found == operation.attributes.end() ? nullptr : found->second.get();
  }
  int64_t integer(std::string_view name, int64_t fallback, size_t index = 0) const {
    const Attribute *found = attribute(name);
    return found != nullptr && index < found->integers.size() ? found->integers[index] : fallback;
  }
};

namespace {

using Step = Walker::Step;

/// The step needs a value whose node was refused, so it has no problem of its own to report.
struct Blocked {};

std::optional<ItemRef> lookUp(const Frame &frame, std::string_view name) {
  if (name.empty())
    return ItemRef();
  for (const Frame *at = &frame; at != nullptr; at = at->outer)
    if (const auto found = at->items.find(name); found != at->items.end())
      return found->second;
  fail("no input, initializer or earlier node gives {}; sort the nodes topologically", quote(name));
}

/// PyTorch's newer exporter lists the scopes, as `['', 'a', 'a.b', 'node']`. The older one names a
/// node `/a/list/list.0/Op` or `/a/list.0/Op`.
std::string moduleOf(const Operation &operation) {
  if (const auto found = operation.metadata.find("pkg.torch.onnx.name_scopes");
      found != operation.metadata.end()) {
    const std::string_view head = found->second.substr(0, found->second.rfind("', '"));
    return std::string(head.substr(head.rfind('\'') + 1));
  }
  std::string module;
  std::string_view previous;
  std::string_view rest = operation.name;
  for (size_t end = 0; (end = rest.find('/')) != std::string_view::npos;) {
    const std::string_view part = rest.substr(0, end);
    if (!previous.empty() && part.starts_with(previous) && part.substr(previous.size(), 1) == ".")
      module += part.substr(previous.size());
    else
      module += fmt::format("{}{}", module.empty() ? "" : ".", part);
    previous = part;
    rest.remove_prefix(end + 1);
  }
  return module;
}

Attributes resolveReferences(const Attributes &attributes, const Attributes *ofCall) {
  Attributes resolved;
  for (const auto &[name, attribute] : attributes) {
    if (attribute->reference.empty())
      resolved[name] = attribute;
    else if (ofCall != nullptr && ofCall->contains(attribute->reference))
      resolved[name] = ofCall->at(attribute->reference);
  }
  return resolved;
}

ItemRef makeInteger(int64_t value, DType type = DType::I64) {
  return makeIntegers({}, Shape{value}, type);
}

ItemRef makeSequence(Items parts) {
  for (const ItemRef &part : parts)
    require(part && !part->sequence, "a sequence holds only tensors");
  return std::make_shared<Item>(Item{.sequence = std::move(parts)});
}

Items shapeOf(Walker & /*walker*/, const Step &step) {
  const Shape &shape = step.input(0)->shape;
  const int64_t rank = std::ssize(shape);
  auto bound = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank); };
  const int64_t start = bound(step.integer("start", 0));
  const int64_t count = std::max<int64_t>(bound(step.integer("end", rank)) - start, 0);
  return {makeIntegers({count}, std::span(shape).subspan(start, count))};
}

/// Checks a position in a sequence, which counts from the end if it is negative.
int64_t positionIn(const Items &parts, int64_t position, int64_t last) {
  const int64_t wrapped = position < 0 ? position + std::ssize(parts) : position;
  require(wrapped >= 0 && wrapped <= last, "a sequence of {} has no position {}", parts.size(),
          position);
  return wrapped;
}

Items sequenceAt(Walker & /*walker*/, const Step &step) {
  const Items &parts = step.sequence();
  return {parts[positionIn(parts, step.input(1)->integer(), std::ssize(parts) - 1)]};
}

Items sequenceInsert(Walker & /*walker*/, const Step &step) {
  Items parts = step.sequence();
  const int64_t end = std::ssize(parts);
  const int64_t at = positionIn(parts, step.has(2) ? step.input(2)->integer() : end, end);
  parts.insert(parts.begin() + at, step.input(1));
  return {makeSequence(std::move(parts))};
}

Items sequenceErase(Walker & /*walker*/, const Step &step) {
  Items parts = step.sequence();
  const int64_t at = step.has(1) ? step.input(1)->integer() : -1;
  parts.erase(parts.begin() + positionIn(parts, at, std::ssize(parts) - 1));
  return {makeSequence(std::move(parts))};
}

} // namespace

const std::map<std::string, Walker::Resolver, std::less<>> &Walker::resolvers() {
  auto first = [](Walker &, const Step &step) { return Items{step.input(0)}; };
  auto collect = [](Walker &, const Step &step) { return Items{makeSequence(step.inputs)}; };
  static const std::map<std::string, Resolver, std::less<>> table = {
      {"Identity", first},
      {"Constant", &Walker::constant},
      {"ConstantOfShape", &Walker::constantOfShape},
      {"Shape", shapeOf},
      {"Size",
       [](Walker &, const Step &step) {
         return Items{makeInteger(elementCount(step.input(0)->shape))};
       }},
      {"If",
       [](Walker &walker, const Step &step) {
         return walker.enter(step, step.input(0)->integer() != 0 ? "then_branch" : "else_branch",
                             {});
       }},
      {"Loop", &Walker::loop},
      {"Scan", &Walker::scan},
      {"OptionalGetElement", first},
      {"OptionalHasElement",
       [](Walker &, const Step &step) {
         return Items{makeInteger(step.has(0) ? 1 : 0, DType::Bool)};
       }},
      {"SequenceEmpty", collect},
      {"SequenceConstruct", collect},
      {"SequenceLength",
       [](Walker &, const Step &step) { return Items{makeInteger(std::ssize(step.sequence()))}; }},
      {"SequenceAt", sequenceAt},
      {"SequenceInsert", sequenceInsert},
      {"SequenceErase", sequenceErase},
      {"SplitToSequence", &Walker::splitToSequence},
      {"ConcatFromSequence", &Walker::concatFromSequence}};
  return table;
}

std::optional<Items> Walker::walk(const Graph &graph, Frame frame) {
  require(frame.depth <= deepestNesting, "graphs and calls of functions nest more than {} deep",
          deepestNesting);
  spend(1);
  for (const StoredTensor &tensor : graph.initializers)
    frame.items.emplace(tensor.name, storage.load(tensor, /*mayLearn=*/true));
  for (int64_t position = 1; const Operation &operation : graph.operations)
    visit(operation, position++, frame);
  Items outputs;
  for (const Declaration &output : graph.outputs) {
    const std::optional<ItemRef> item = lookUp(frame, output.name);
    if (!item)
      return std::nullopt;
    require(*item != nullptr, "the output {} has no value", quote(output.name));
    outputs.push_back(*item);
  }
  return outputs;
}

void Walker::spend(int64_t nodes) {
  nodeCount += std::min(nodes, maxNodes + 1);
  require(nodeCount <= maxNodes,
          "the model has more than {} nodes once its functions and loops are unrolled", maxNodes);
}

void Walker::visit(const Operation &operation, int64_t position, Frame &frame) {
  spend(1);
  const std::string name = operation.name.empty() ? fmt::format("{}_{}", operation.type, position)
                                                  : std::string(operation.name);
  Items results;
  try {
    require(model.functions.contains(operation.type) || resolvers().contains(operation.type) ||
                allConversions().contains(operation.type),
            "the operator is not supported");
    Step step{
        operation, {.module = moduleOf(operation), .file = name, .line = position}, {}, frame};
    step.operation.attributes = resolveReferences(operation.attributes, frame.callAttributes);
    for (const std::string_view input : operation.inputs) {
      const std::optional<ItemRef> item = lookUp(frame, input);
      if (!item)
        throw Blocked();
      step.inputs.push_back(*item);
    }
    results = dispatch(step);
    for (size_t index = results.size(); index < operation.outputs.size(); ++index)
      require(operation.outputs[index].empty(), "its output {} is not supported", index);
  } catch (const Blocked &) {
    results.clear();
  } catch (const Error &error) {
    if (nodeCount > maxNodes)
      throw;
    problems.add({.module = name}, fmt::format("{}: {}", quote(operation.type), error.what()));
  }
  for (size_t index = 0; index < operation.outputs.size(); ++index)
    frame.items[operation.outputs[index]] =
        index < results.size() ? std::optional(results[index]) : std::nullopt;
}

Items Walker::dispatch(const Step &step) {
  const std::string &type = step.operation.type;
  if (const auto function = model.functions.find(type); function != model.functions.end())
    return call(step, function->second);
  require(step.frame.opset > 0, "the model names no version of the standard operators");
  if (const auto resolver = resolvers().find(type); resolver != resolvers().end())
    return resolver->second(*this, step);
  return converter.convert(step.operation, step.frame.opset, step.origin, step.inputs);
}

Items Walker::enter(const Graph &graph, const Items &arguments, Frame frame) {
  require(arguments.size() <= graph.inputs.size(), "its body takes {} inputs, not {}",
          graph.inputs.size(), arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    frame.items[graph.inputs[index].name] = arguments[index];
  std::optional<Items> results = walk(graph, std::move(frame));
  if (!results)
    throw Blocked();
  return std::move(*results);
}

Items Walker::enter(const Step &step, std::string_view attribute, const Items &arguments) {
  const Attribute *body = step.attribute(attribute);
  require(body != nullptr && body->graph, "its graph '{}' is missing", attribute);
  const Frame &outer = step.frame;
  return enter(*body->graph, arguments,
               {&outer, outer.opset, outer.callAttributes, outer.depth + 1});
}

Items Walker::call(const Step &step, const Function &function) {
  Attributes attributes = step.operation.attributes;
  attributes.insert(function.defaults.begin(), function.defaults.end());
  Items arguments = step.inputs;
  arguments.resize(std::max(arguments.size(), function.body.inputs.size()));
  const int64_t opset = function.opset != 0 ? function.opset : model.opset;
  return enter(function.body, arguments, {nullptr, opset, &attributes, step.frame.depth + 1});
}

Items Walker::derive(const Step &step, const std::string &type, const Items &inputs,
                     const std::map<std::string_view, int64_t> &attributes, size_t outputCount) {
  spend(1);
  Operation operation{.type = type, .outputs = Names(outputCount, "result")};
  for (const auto &[name, value] : attributes)
    operation.attributes[name] = std::make_shared<Attribute>(Attribute{.integers = {value}});
  return converter.convert(operation, newestOpset, step.origin, inputs);
}

ItemRef Walker::stack(const Step &step, const Items &parts, int64_t axis) {
  require(!parts.empty(), "it runs no iteration, so the shapes of its outputs are unknown");
  Items slices;
  for (const ItemRef &part : parts)
    slices.push_back(derive(step, "Unsqueeze", {part}, {{"axes", axis}}).front());
  return derive(step, "Concat", slices, {{"axis", axis}}).front();
}

Items Walker::constant(const Step &step) {
  require(step.operation.attributes.size() == 1, "it needs one attribute");
  const auto &[name, value] = *step.operation.attributes.begin();
  if (value->tensor)
    return {storage.load(*value->tensor, /*mayLearn=*/false)};
  auto shapeFor = [isList = name.ends_with('s')](int64_t count) {
    require(isList || count == 1, "its attribute must be one number");
    return isList ? Shape{count} : Shape{};
  };
  if (name.starts_with("value_int"))
    return {makeIntegers(shapeFor(std::ssize(value->integers)), value->integers)};
  require(name.starts_with("value_float"), "its attribute {} is not supported", quote(name));
  const std::vector<float> reals(value->reals.begin(), value->reals.end());
  return {makeConstant(DType::F32, shapeFor(std::ssize(reals)),
                       std::string(asText(std::as_bytes(std::span(reals)))))};
}

Items Walker::constantOfShape(const Step &step) {
  const Attribute *value = step.attribute("value");
  const ItemRef fill = value != nullptr && value->tensor
                           ? storage.load(*value->tensor, /*mayLearn=*/false)
                           : makeInteger(0, DType::F32);
  require(fill->known && elementCount(fill->shape) == 1, "its value must be one number");
  return derive(step, "Expand",
                {makeConstant(fill->type, {}, fill->known.value_or("")), step.input(0)}, {});
}

Items Walker::loop(const Step &step) {
  require(step.inputs.size() >= 2, "it needs a trip count and a condition, which may be empty");
  const int64_t trips = step.has(0) ? step.input(0)->integer() : maxNodes;
  Items carried(step.inputs.begin() + 2, step.inputs.end());
  ItemRef condition = step.has(1) ? step.input(1) : makeInteger(1, DType::Bool);
  std::vector<Items> collected(std::max(step.operation.outputs.size(), carried.size()) -
                               carried.size());
  for (int64_t trip = 0; trip < trips && condition->integer() != 0; ++trip) {
    Items arguments = {makeInteger(trip), condition};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Items results = enter(step, "body", arguments);
    require(results.size() > carried.size() + collected.size(), "its body has too few outputs");
    auto next = results.begin();
    condition = *next++;
    for (ItemRef &value : carried)
      value = *next++;
    for (Items &parts : collected)
      parts.push_back(*next++);
  }
  for (const Items &parts : collected)
    carried.push_back(stack(step, parts, 0));
  return carried;
}

Items Walker::scan(const Step &step) {
  require(step.frame.opset >= 9, "it is supported from opset 9; convert the model");
  const int64_t scanned = step.integer("num_scan_inputs", 0);
  require(scanned > 0 && scanned <= std::ssize(step.inputs), "'num_scan_inputs' is not valid");
  Items carried(step.inputs.begin(), step.inputs.end() - scanned);
  std::vector<Items> collected(std::max(step.operation.outputs.size(), carried.size()) -
                               carried.size());
  auto lengthOf = [&](size_t index) {
    const Shape &shape = step.input(carried.size() + index)->shape;
    return shape[wrapDim(step.integer("scan_input_axes", 0, index), std::ssize(shape))];
  };
  for (int64_t trip = 0; trip < lengthOf(0); ++trip) {
    Items arguments = carried;
    for (int64_t index = 0; index < scanned; ++index) {
      require(lengthOf(index) == lengthOf(0), "its inputs differ in length");
      const int64_t at = step.integer("scan_input_directions", 0, index) == 0 ? trip : -1 - trip;
      arguments.push_back(derive(step, "Gather", {step.input(arguments.size()), makeInteger(at)},
                                 {{"axis", step.integer("scan_input_axes", 0, index)}})
                              .front());
    }
    const Items results = enter(step, "body", arguments);
    require(results.size() >= carried.size() + collected.size(), "its body has too few outputs");
    auto next = results.begin();
    for (ItemRef &value : carried)
      value = *next++;
    for (Items &parts : collected)
      parts.push_back(*next++);
  }
  for (size_t index = 0; index < collected.size(); ++index) {
    if (step.integer("scan_output_directions", 0, index) != 0)
      std::ranges::reverse(collected[index]);
    carried.push_back(stack(step, collected[index], step.integer("scan_output_axes", 0, index)));
  }
  return carried;
}

Items Walker::splitToSequence(const Step &step) {
  const Shape &shape = step.input(0)->shape;
  const int64_t axis = wrapDim(step.integer("axis", 0), std::ssize(shape));
  Shape sizes = step.has(1) ? step.input(1)->integers() : Shape{1};
  if (!step.has(1) || step.input(1)->shape.empty()) {
    const int64_t each = sizes.front();
    require(each > 0 && shape[axis] / each <= maxPieces, "it cannot split into parts of {}", each);
    sizes.assign(shape[axis] / each, each);
    if (shape[axis] % each != 0)
      sizes.push_back(shape[axis] % each);
  }
  Items parts = derive(step, "Split", {step.input(0), makeIntegers({std::ssize(sizes)}, sizes)},
                       {{"axis", axis}}, sizes.size());
  if (!step.has(1) && step.integer("keepdims", 1) == 0)
    for (ItemRef &part : parts)
      part = derive(step, "Squeeze", {part}, {{"axes", axis}}).front();
  return {makeSequence(std::move(parts))};
}

Items Walker::concatFromSequence(const Step &step) {
  const int64_t axis = step.integer("axis", 0);
  if (step.integer("new_axis", 0) != 0)
    return {stack(step, step.sequence(), axis)};
  return derive(step, "Concat", step.sequence(), {{"axis", axis}});
}

} // namespace sn::onnx
