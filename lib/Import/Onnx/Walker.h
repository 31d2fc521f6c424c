// Walks through graphs, and resolves at compile time their functions, control flow and sequences.

#pragma once

#include "lib/Import/Onnx/Converter.h"
#include "lib/Import/Problems.h"

#include <unordered_map>

namespace sn::onnx {

/// After functions are inlined and loops unrolled.
inline constexpr int64_t maxNodes = int64_t{1} << 18;

/// The names of one graph.
struct Frame {
  const Frame *outer = nullptr;
  int64_t opset = 0;
  /// Of the call of the function that the graph is in.
  const Attributes *callAttributes = nullptr;
  int depth = 0;
  /// Nothing for a result of a node that was refused.
  std::unordered_map<std::string_view, std::optional<ItemRef>> items;
};

class Walker {
public:
  Walker(const Model &model, Storage &storage, Converter &converter, Problems &problems)
      : model(model), storage(storage), converter(converter), problems(problems) {}

  /// Gives the graph's outputs, or nothing if they depend on a node that went to `problems`.
  std::optional<Items> walk(const Graph &graph, Frame frame);

  /// A node, with what its inputs and the references in its attributes stand for.
  struct Step;
  using Resolver = std::function<Items(Walker &, const Step &)>;
  /// The operators that leave no composite of their own.
  static const std::map<std::string, Resolver, std::less<>> &resolvers();

private:
  void visit(const Operation &operation, int64_t position, Frame &frame);
  Items dispatch(const Step &step);
  Items enter(const Graph &graph, const Items &arguments, Frame frame);
  Items enter(const Step &step, std::string_view attribute, const Items &arguments);
  /// Converts a node that is not in the file.
  Items derive(const Step &step, const std::string &type, const Items &inputs,
               const std::map<std::string_view, int64_t> &attributes, size_t outputCount = 1);
  ItemRef stack(const Step &step, const Items &parts, int64_t axis);
  void spend(int64_t nodes);

  Items constant(const Step &step);
  Items constantOfShape(const Step &step);
  Items call(const Step &step, const Function &function);
  Items loop(const Step &step);
  Items scan(const Step &step);
  Items splitToSequence(const Step &step);
  Items concatFromSequence(const Step &step);

  const Model &model;
  Storage &storage;
  Converter &converter;
  Problems &problems;
  int64_t nodeCount = 0;
};

} // namespace sn::onnx
