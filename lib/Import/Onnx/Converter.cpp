#include "lib/Import/Onnx/Converter.h"

#include "lib/Import/Onnx/Node.h"

#include <algorithm>

namespace sn::onnx {

struct Converter::Job {
  const Operation &operation;
  int64_t opset;
  Origin origin;
  Items inputs;

  Tensors build(Builder &target, Tensors standIns) const {
    Scope scope(target);
    Node node(scope, opset, operation, inputs, std::move(standIns));
    Values results = allConversions().at(operation.type).build(node);
    node.checkAllWasRead();
    while (results.size() > node.outputCount())
      results.pop_back();
    for (const Value result : results)
      checkShape(result.shape());
    return tensorsOf(results);
  }
};

namespace {

bool isWeight(const ItemRef &item, size_t rank) {
  return item && item->isLearned && item->input.empty() && item->shape.size() == rank;
}

bool isLinear(const ItemRef &x, const ItemRef &weight) {
  return x && isWeight(weight, 2) && x->type == weight->type && !x->shape.empty() &&
         x->shape.back() == weight->shape.front();
}

bool isBiasOf(const ItemRef &bias, const ItemRef &product) {
  return product && product->withBias && !product->declared && isWeight(bias, 1) &&
         bias->type == product->type && bias->shape.front() == product->shape.back();
}

std::string nameOf(const Operation &operation, const Items &inputs) {
  std::string name = allConversions().at(operation.type).name;
  if (inputs.empty() || !inputs.front())
    return name;
  if (const size_t at = name.find("{}"); at != std::string::npos)
    name.replace(at, 2, std::to_string(std::ssize(inputs.front()->shape) - 2));
  const auto axis = operation.attributes.find("axis");
  const bool takesRows = axis == operation.attributes.end() || axis->second->integers == Shape{0};
  return operation.type == "Gather" && takesRows && isWeight(inputs.front(), 2) ? "embedding"
                                                                                : name;
}

ItemRef describe(Tensor tensor) {
  return std::make_shared<Item>(Item{.type = tensor.type(), .shape = tensor.shape()});
}

} // namespace

Items Converter::convert(const Operation &operation, int64_t opset, Origin origin, Items inputs) {
  for (const ItemRef &input : inputs)
    require(!input || !input->sequence, "it takes tensors, but got a sequence");
  if (inputs.size() == 2 && operation.attributes.empty()) {
    if (operation.type == "MatMul" && isLinear(inputs[0], inputs[1]))
      return {deferLinear(std::move(origin), inputs[0], inputs[1])};
    for (const int side : {0, 1})
      if (operation.type == "Add" && isBiasOf(inputs[side], inputs[1 - side]))
        return {inputs[1 - side]->withBias(inputs[side])};
  }
  // Only its type matters, so a constant can be cast like a value of the run.
  if (operation.type == "CastLike" && inputs.size() == 2 && inputs[1])
    inputs[1] = makeConstant(inputs[1]->type, {0}, "");
  origin.type = nameOf(operation, inputs);
  return run({operation, opset, std::move(origin), std::move(inputs)});
}

Tensor Converter::tensorOf(Item &item) {
  require(!item.sequence, "only tensors are supported here, not sequences");
  return item.isConstant() ? buildConstant(builder, item) : item.tensor();
}

Items Converter::run(const Job &job) {
  bool areKnown = true;
  bool isLearned = false;
  std::string_view input;
  for (const ItemRef &item : job.inputs) {
    areKnown &= !item || item->known;
    isLearned |= item && item->isLearned;
    if (item && input.empty())
      input = item->input;
  }
  Items folded = areKnown ? fold(job) : Items();
  if (!folded.empty() && !isLearned)
    return folded;
  Items results = emit(job);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index]->isLearned = isLearned;
    results[index]->input = input;
    if (!folded.empty())
      results[index]->known = folded[index]->known;
  }
  return results;
}

Items Converter::fold(const Job &job) {
  Items results;
  std::vector<std::string> values = evaluate([&](Builder &scratch) {
    for (const Tensor result : job.build(scratch, Tensors(job.inputs.size()))) {
      if (elementCount(result.shape()) > maxFoldedElements)
        return false;
      scratch.output(std::to_string(results.size()), result);
      results.push_back(describe(result));
    }
    return true;
  });
  results.resize(values.size());
  for (size_t index = 0; index < values.size(); ++index)
    results[index]->known = std::move(values[index]);
  return results;
}

Items Converter::emit(const Job &job) {
  auto isOperand = [](const ItemRef &item) { return item && !item->isConstant(); };
  Tensors operands;
  for (const ItemRef &item : job.inputs)
    if (isOperand(item))
      operands.push_back(item->tensor());
  const Tensors tensors = builder.composite(job.origin, operands, [&](const Tensors &arguments) {
    Tensors standIns;
    for (auto next = arguments.begin(); const ItemRef &item : job.inputs)
      standIns.push_back(isOperand(item) ? *next++ : Tensor());
    return job.build(builder, std::move(standIns));
  });
  Items results;
  for (const Tensor tensor : tensors)
    results.emplace_back(describe(tensor))->declared = tensor;
  return results;
}

/// Exporters split a linear layer into `MatMul` and `Add`, so the product waits for its first use.
ItemRef Converter::deferLinear(Origin origin, const ItemRef &x, const ItemRef &weight) {
  static const Operation gemm{.type = "Gemm", .outputs = {"product"}};
  origin.type = "linear";
  // Ends a chain of waiting products, which would otherwise be built by recursion.
  for (const ItemRef &operand : {x, weight})
    if (std::exchange(operand->withBias, nullptr) && !operand->declared)
      operand->declared = std::exchange(operand->declare, nullptr)();
  auto product = std::make_shared<Item>(
      Item{.type = x->type, .shape = x->shape, .isLearned = true, .input = x->input});
  product->shape.back() = weight->shape.back();
  checkShape(product->shape);
  product->withBias = [this, origin, x, weight](const ItemRef &bias) {
    return run({gemm, newestOpset, origin, {x, weight, bias}}).front();
  };
  product->declare = [build = product->withBias] { return build(nullptr)->tensor(); };
  return product;
}

} // namespace sn::onnx
