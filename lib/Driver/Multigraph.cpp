#include "lib/Driver/Multigraph.h"

#include "dialects/Graph/GraphOps.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Emit/ResidentValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace sn {
namespace {

using graph::ParameterOp;

auto namesOf(ParameterOp parameter) { return parameter.getNames().getAsValueRange<StringAttr>(); }

std::string graphOf(Operation *op) {
  return quote(op->getParentOfType<func::FuncOp>().getSymName());
}

std::string describeType(Value tensor) {
  return formatTensorType(graph::dtypeOf(tensor), graph::shapeOf(tensor));
}

/// Of the values, whatever their layout in the file.
llvm::BLAKE3Result<> digestOf(ParameterOp parameter) {
  const graph::SourceAttr source = parameter.getSourceAttr();
  const DeviceTensor tensor{.type = graph::dtypeOf(parameter), .shape = graph::shapeOf(parameter)};
  const ArrayRef<int64_t> strides = source.getStrides();
  llvm::BLAKE3 digest;
  streamValues(tensor, {tensor.type, source.getOffsetBytes(), strides.vec()},
               MappedFile(source.getFile().str()),
               [&](Bytes bytes) { digest.update(StringRef(asText(bytes))); });
  return digest.final();
}

void requireEqual(ParameterOp first, ParameterOp other) {
  const std::string name = quote(other.getFirstName());
  if (first->getParentOp() == other->getParentOp())
    fail("{} and {} are two tensors in graph {}, but one tied weight in another graph",
         quote(first.getFirstName()), name, graphOf(first));
  if (first.getType() != other.getType())
    fail("{} is {} in graph {}, but {} in graph {}; graphs share the tensors of one name, so "
         "rename one of them",
         name, describeType(first), graphOf(first), describeType(other), graphOf(other));
  if (first.getSourceAttr() && other.getSourceAttr() &&
      first.getSourceAttr() != other.getSourceAttr() && digestOf(first) != digestOf(other))
    fail("{} has other values in graph {} than in graph {}; graphs share the tensors of one name, "
         "so export them from one state of the model, or rename one",
         name, graphOf(other), graphOf(first));
}

void merge(ArrayRef<ParameterOp> group) {
  const auto *stored = llvm::find_if(group, [](ParameterOp op) { return op.getSourceAttr(); });
  ParameterOp leader = stored == group.end() ? group.front() : *stored;
  SetVector<Attribute> names;
  for (ParameterOp parameter : group) {
    if (parameter != leader)
      requireEqual(leader, parameter);
    names.insert_range(parameter.getNames());
  }
  leader.setNamesAttr(ArrayAttr::get(leader.getContext(), names.getArrayRef()));
  const ParameterOp::Properties shared = leader.getProperties();
  // A graph that never reads the tensor must have no say in its precision.
  const bool isRead = !llvm::all_of(group, [](ParameterOp op) { return op->use_empty(); });
  for (ParameterOp parameter : group)
    if (isRead && parameter->use_empty())
      parameter.erase();
    else
      parameter.getProperties() = shared;
}

/// The exporter numbers constants afresh in each model, so their names say nothing.
void makePrivate(ParameterOp constant, StringRef graphName) {
  Builder builder(constant.getContext());
  SmallVector<Attribute> names;
  for (StringRef name : namesOf(constant))
    names.push_back(builder.getStringAttr(graphName + "/" + name));
  constant.setNamesAttr(builder.getArrayAttr(names));
}

std::vector<std::string> tensorNames(ArrayAttr attributes) {
  std::vector<std::string> names;
  for (Attribute each : attributes ? attributes.getValue() : ArrayRef<Attribute>()) {
    const auto name = cast<DictionaryAttr>(each).getAs<StringAttr>(graph::nameAttrName);
    names.push_back(name ? name.str() : "");
  }
  return names;
}

/// The function's buffer of that name, which is added if it has none.
ParameterOp bufferFor(func::FuncOp function, const RegionBinding &binding, Value tensor) {
  for (ParameterOp buffer : function.getOps<ParameterOp>())
    if (llvm::is_contained(namesOf(buffer), binding.region)) {
      if (buffer.getType() != tensor.getType())
        fail("--region: {} is {}, but the region {} is {}", quote(binding.tensor),
             describeType(tensor), quote(binding.region), describeType(buffer));
      return buffer;
    }
  return catalog::unwrap(
             catalog::buildAt(OpBuilder::atBlockBegin(&function.front()), function.getLoc())
                 .parameter({.names = {binding.region},
                             .role = catalog::ParameterSource::Role::Buffer,
                             .type = graph::dtypeOf(tensor),
                             .shape = graph::shapeOf(tensor),
                             .zeros = true}))
      .getDefiningOp<ParameterOp>();
}

void bindInput(func::FuncOp function, unsigned position, const RegionBinding &binding) {
  BlockArgument input = function.getArgument(position);
  ParameterOp buffer = bufferFor(function, binding, input);
  buffer->moveBefore(&function.front().front());
  input.replaceAllUsesWith(buffer);
  (void)function.eraseArgument(position);
}

void bindOutput(func::FuncOp function, unsigned position, const RegionBinding &binding) {
  Operation *end = function.front().getTerminator();
  const Value output = end->getOperand(position);
  ParameterOp buffer = bufferFor(function, binding, output);
  for (graph::AssignOp assign : function.getOps<graph::AssignOp>())
    if (assign.getParameter() == buffer)
      fail("--region: graph {} would write the region {} twice in a step", graphOf(end),
           quote(binding.region));
  OpBuilder builder(end);
  graph::AssignOp::create(builder, output.getLoc(), buffer, output);
  end->eraseOperand(position);
  (void)function.eraseResult(position);
}

bool bind(func::FuncOp function, const RegionBinding &binding, std::vector<std::string> &known) {
  bool isFound = false;
  for (const bool isInput : {true, false}) {
    const std::vector<std::string> names =
        tensorNames(isInput ? function.getArgAttrsAttr() : function.getResAttrsAttr());
    llvm::append_range(known, names);
    if (const auto found = llvm::find(names, binding.tensor); found != names.end()) {
      (isInput ? bindInput : bindOutput)(function, found - names.begin(), binding);
      isFound = true;
    }
  }
  return isFound;
}

} // namespace

void shareParameters(ModuleOp module) {
  if (llvm::hasSingleElement(module.getOps<func::FuncOp>()))
    return;
  SmallVector<ParameterOp> parameters;
  llvm::EquivalenceClasses<StringRef> tied;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (ParameterOp parameter : function.getOps<ParameterOp>()) {
      if (parameter.getRole() == graph::Role::Constant)
        makePrivate(parameter, function.getSymName());
      for (StringRef name : namesOf(parameter))
        tied.unionSets(parameter.getFirstName(), name);
      parameters.push_back(parameter);
    }
  llvm::MapVector<StringRef, SmallVector<ParameterOp>> groups;
  for (ParameterOp parameter : parameters)
    groups[tied.getLeaderValue(parameter.getFirstName())].push_back(parameter);
  for (const auto &[name, group] : groups)
    merge(group);
}

void bindRegions(ModuleOp module, const std::vector<RegionBinding> &bindings) {
  for (const RegionBinding &binding : bindings) {
    bool isFound = false;
    std::vector<std::string> known;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      if (binding.graph.empty() || function.getSymName() == binding.graph)
        isFound |= bind(function, binding, known);
    if (!isFound)
      fail("--region: no graph{} has an input or output {}{}",
           binding.graph.empty() ? "" : " named " + quote(binding.graph), quote(binding.tensor),
           didYouMean(binding.tensor, known));
  }
}

} // namespace sn
