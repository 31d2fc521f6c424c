// Walks through graphs and the functions that they call, and notes each node that it must refuse.

#pragma once

#include "lib/Import/Onnx/Converter.h"
#include "lib/Import/Onnx/Step.h"
#include "lib/Import/Problems.h"

#include <unordered_map>

namespace sn::onnx {

/// The names of one graph.
struct Frame {
  const Frame *outer = nullptr;
  int64_t opset = 0;
  /// Of the call of the function that the graph is in.
  const Attributes *callAttributes = nullptr;
  int depth = 0;
  Guard guard;
  /// Nothing for a value that was refused.
  std::unordered_map<std::string_view, std::optional<ItemRef>> items;
};

class Walker {
public:
  Walker(const Model &model, Storage &storage, Converter &converter, Budget &budget,
         Problems &problems)
      : model(model), storage(storage), converter(converter), budget(budget), problems(problems) {}

  /// Gives the graph's outputs, or nothing if they depend on what went to `problems`.
  std::optional<Items> walk(const Graph &graph, Frame frame);
  /// Whether we have this element type. If not, that is a problem of the tensor of this name.
  bool admitsType(int64_t typeCode, std::string_view name);

private:
  friend struct Step;

  ItemRef loadInitializer(const StoredTensor &tensor, const Graph &graph);
  /// Gives nothing if the node is refused or blocked.
  Items visit(const Operation &operation, int64_t position, const Frame &frame);
  Items dispatch(const Step &step);
  Items enter(const Graph &graph, const Items &arguments, Frame frame);
  Items call(const Step &step, const Function &function);
  bool admitsOperator(const Operation &operation, int64_t position);
  /// Notes the unknown operators in the graphs and functions of a node that was not entered.
  void survey(const Operation &operation);

  const Model &model;
  Storage &storage;
  Converter &converter;
  Budget &budget;
  Problems &problems;
  std::set<const Graph *> surveyed;
};

} // namespace sn::onnx
