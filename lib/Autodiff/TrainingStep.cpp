#include "lib/Autodiff/TrainingStep.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Training.h"

using namespace mlir;

namespace sn::autodiff {

std::string gradientNameOf(graph::ParameterOp weight) {
  return std::string(gradientFolder) + weight.getFirstName().str();
}

TrainingStep::TrainingStep(func::FuncOp function) : main(function) {
  for (Operation &op : block()) {
    if (auto parameter = dyn_cast<graph::ParameterOp>(op))
      for (StringRef name : parameter.getNames().getAsValueRange<StringAttr>())
        parameters[name] = parameter;
    auto composite = dyn_cast<graph::CompositeOp>(op);
    if (const IntegerAttr group = composite ? composite.getGroupAttr()
                                            : op.getAttrOfType<IntegerAttr>(graph::groupAttrName))
      nextGroup = std::max(nextGroup, group.getInt() + 1);
  }
}

SmallVector<graph::ParameterOp> TrainingStep::weightsOf(const OptimizerOptions &optimizer) {
  DenseSet<Operation *> named;
  for (const std::string &name : optimizer.parameters.value_or(std::vector<std::string>())) {
    if (!find(name))
      fail("an optimizer is given the parameter {}, which the model lacks{}", quote(name),
           didYouMean(name, llvm::to_vector_of<std::string>(parameters.keys())));
    named.insert(find(name));
  }
  SmallVector<graph::ParameterOp> weights;
  for (graph::ParameterOp weight : block().getOps<graph::ParameterOp>())
    if (weight.getTrainable() && (!optimizer.parameters || named.contains(weight)))
      weights.push_back(weight);
  return weights;
}

Value TrainingStep::addParameter(graph::Role role, const std::string &name, const Shape &shape,
                                 Scalar fill, DType type) {
  if (find(name))
    fail("training needs the name {}, which the model has already; if the model is a training "
         "step, leave the training flags out",
         quote(name));
  MLIRContext *context = main.getContext();
  OpBuilder at = OpBuilder::atBlockBegin(&block());
  if (lastAdded != nullptr)
    at.setInsertionPointAfter(lastAdded);
  auto parameter = graph::ParameterOp::create(
      at, main.getLoc(), graph::tensorTypeOf(context, type, shape), at.getStrArrayAttr({name}),
      role, /*trainable=*/false, graph::SourceAttr(), graph::attrOf(context, type, fill));
  lastAdded = parameters[name] = parameter;
  return parameter;
}

Value TrainingStep::addHyperparameter(const std::string &name, double value) {
  return addParameter(graph::Role::Hyperparameter, std::string(hyperparameterFolder) + name, {},
                      Scalar::ofReal(static_cast<float>(value)));
}

void TrainingStep::removeParameter(graph::ParameterOp parameter) {
  parameters.erase(parameter.getFirstName());
  parameter.erase();
}

IntegerAttr TrainingStep::newGroup() {
  return Builder(main.getContext()).getI64IntegerAttr(nextGroup++);
}

LogicalResult
changeModel(ModuleOp module, const std::optional<TrainingOptions> &given,
            const std::string &configFile,
            function_ref<LogicalResult(TrainingStep &, const TrainingOptions &)> change) {
  auto function = module.lookupSymbol<func::FuncOp>(graph::mainFunctionName);
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module.getLoc(), "training needs a 'func.func @main' of one block");
  try {
    TrainingStep step(function);
    if (given)
      return change(step, *given);
    return change(step, configFile.empty() ? TrainingOptions{.optimizers = {OptimizerOptions()}}
                                           : readTrainingConfig(configFile));
  } catch (const Error &error) {
    return emitError(function.getLoc(), error.what());
  }
}

} // namespace sn::autodiff
