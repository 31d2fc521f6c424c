// The gradient operators that the torch.compile back end puts into backward graphs.
//
// `openrdu_gradients.NAME(gradients, wanted, ...)` takes the gradients of the results of
// `aten.NAME(...)`, and gives those of some of its tensors. `wanted` has their positions among the
// tensors of the other arguments.

#include "lib/Import/Pt2Graph.h"
#include "runtime/Base/Error.h"

namespace sn::pt2 {

using catalog::Tensor;
using catalog::Tensors;

void GraphImporter::importGradients(const Node &node) {
  Frame &frame = node.frame;
  const catalog::Operator *op = catalog::findOperator(node.target.name, node.target.overload);
  if (op == nullptr)
    fail("the operator is not supported");
  Tensors gradients;
  for (std::string_view name : tensorNamesIn(node.argument(0)))
    gradients.push_back(name.empty() ? Tensor()
                                     : emitHelper(node, "to",
                                                  {{"self", valueOf(&frame.variable(name))},
                                                   {"dtype", DType::F32}}));

  catalog::Call call{.origin = node.origin, .arguments = readArguments(node, 2)};
  const std::vector<Tensor *> tensors = tensorsOf(call);
  const Shape wanted = node.argument(1)["as_ints"].integers();
  if (wanted.size() != node.results.size())
    fail("it asks for {} gradients, but gives {}", wanted.size(), node.results.size());
  Tensors operands;
  for (const int64_t position : wanted) {
    if (position < 0 || position >= std::ssize(tensors) || !isFloat(tensors[position]->type()))
      fail("it has no float tensor at position {}", position);
    // A tensor that is given twice has a gradient for each place.
    *tensors[position] = emitHelper(node, "alias", {{"self", *tensors[position]}});
    operands.push_back(*tensors[position]);
  }

  const size_t earlierChecks = emitter.checkCount();
  const Tensors results = emitter.emit(*op, call).results;
  // The forward graph has made the operator's checks.
  emitter.dropChecks(earlierChecks);
  for (size_t index = 0; index < gradients.size(); ++index)
    if (gradients[index] &&
        (index >= results.size() || gradients[index].shape() != results[index].shape()))
      fail("gradient {} fits no result of the operator", index);
  const Tensors found = pullBack(results, gradients, operands);
  for (size_t index = 0; index < found.size(); ++index) {
    const Tensor operand = operands[index];
    const Tensor gradient =
        found[index] ? emitHelper(node, "to", {{"self", found[index]}, {"dtype", operand.type()}})
                     : builder.splat(operand.type(), operand.shape(), {});
    frame.define(node.results[index], aliases.addOwner(gradient));
  }
}

} // namespace sn::pt2
