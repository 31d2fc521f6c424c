// Turns the nodes of a .pt2 graph into composites.

#pragma once

#include "lib/Import/Problems.h"
#include "lib/Import/Pt2Frame.h"
#include "lib/Import/Pt2Node.h"

namespace sn::pt2 {

class GraphImporter {
public:
  GraphImporter(catalog::Builder &builder, catalog::Emitter &emitter, Aliases &aliases,
                const Symbols &symbols, Problems &problems)
      : builder(builder), emitter(emitter), aliases(aliases), symbols(symbols), problems(problems) {
  }

  /// The frame's inputs must be defined. A node that fails is noted in `problems`, and the rest are
  /// still tried.
  void importNodes(Frame &frame);

private:
  struct Node {
    Frame &frame;
    Target target;
    catalog::Origin origin;
    std::vector<JsonView> inputs;
    JsonView outputs;
    /// The tensors among `outputs`.
    std::vector<std::string_view> results;

    /// The name of the tensor that is passed as this argument, or nothing.
    std::string_view tensorArgument(std::string_view name) const;
    std::string_view firstTensor() const;
  };

  void importNode(const Node &node);
  void importOperator(const Node &node, const catalog::Operator &op);
  /// The number stays a tensor of rank 0, which serves wherever an operator takes either.
  void importItem(const Node &node);
  /// Inlines the body of a `no_grad` or `autocast` block.
  void importBlock(const Node &node, size_t bodyIndex);
  void importGradMode(const Node &node);
  void importAutocast(const Node &node);
  void applyAutocast(const Node &node, catalog::Call &call);
  void defineResults(const Node &node, const catalog::Operator &op, catalog::Outcome &outcome);
  void defineStandIns(const Node &node);
  catalog::Tensor emitHelper(const Node &node, const std::string &name,
                             std::vector<catalog::NamedArgument> arguments);

  catalog::Builder &builder;
  catalog::Emitter &emitter;
  Aliases &aliases;
  const Symbols &symbols;
  Problems &problems;
  std::optional<DType> autocastType;
};

} // namespace sn::pt2
