#include "lib/Import/Onnx/Step.h"

#include "lib/Import/Onnx/Walker.h"

namespace sn::onnx {

const ItemRef &Step::input(size_t index) const {
  require(has(index), "its input {} is missing", index);
  return inputs[index];
}

const Attribute *Step::attribute(std::string_view name) const {
  const auto found = operation.attributes.find(name);
  return found == operation.attributes.end() ? nullptr : found->second.get();
}

int64_t Step::integer(std::string_view name, int64_t fallback, size_t index) const {
  const Attribute *found = attribute(name);
  return found != nullptr && index < found->integers.size() ? found->integers[index] : fallback;
}

ItemRef Step::load(const StoredTensor &tensor) const {
  return walker.storage.load(tensor, /*mayLearn=*/false);
}

Items Step::enter(std::string_view name, const Items &arguments, size_t resultCount,
                  const Guard &guard) const {
  const Attribute *body = attribute(name);
  require(body != nullptr && body->graph, "its graph '{}' is missing", name);
  require(body->graph->outputs.size() >= resultCount, "its graph '{}' has too few outputs", name);
  Items results = walker.enter(*body->graph, arguments,
                               {&frame, frame.opset, frame.callAttributes, frame.depth + 1, guard});
  results.resize(resultCount);
  return results;
}

Items Step::walkIf(const ItemRef &condition, bool wanted,
                   const std::function<Items()> &walk) const {
  const size_t earlierChecks = walker.converter.checkCount();
  Items results = walk();
  walker.converter.limitChecks(earlierChecks, *condition, wanted, origin);
  return results;
}

Items Step::derive(const std::string &type, const Items &operands, const Integers &attributes,
                   size_t outputCount) const {
  walker.budget.addParts(std::ssize(operands));
  walker.budget.enter(outputCount);
  Operation derived{.type = type, .outputs = Names(outputCount, "result")};
  for (const auto &[name, value] : attributes)
    derived.attributes[name] = std::make_shared<Attribute>(Attribute{.integers = {value}});
  return walker.converter.convert({std::move(derived), newestOpset, operands}, origin);
}

Items Step::apply(const Conversion &conversion, const Items &operands,
                  const Attributes &attributes) const {
  const Operation derived{.outputs = {"result"}, .attributes = attributes};
  return walker.converter.convert(conversion, {derived, newestOpset, operands}, origin);
}

ItemRef Step::stack(const Items &parts, int64_t axis) const {
  Items slices;
  for (const ItemRef &part : parts)
    slices.push_back(derive("Unsqueeze", {part}, {{"axes", axis}}).front());
  return derive("Concat", slices, {{"axis", axis}}).front();
}

const Resolvers &allResolvers() {
  static const Resolvers resolvers = [] {
    Resolvers table;
    addFlexAttention(table);
    addConstants(table);
    addContainers(table);
    addControlFlow(table);
    return table;
  }();
  return resolvers;
}

} // namespace sn::onnx
