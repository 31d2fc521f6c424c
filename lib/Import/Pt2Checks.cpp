// PyTorch's assertions, and the tokens that keep them in order in a functional graph.

#include "lib/Import/Pt2Graph.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

namespace sn::pt2 {

using catalog::Tensor;

bool GraphImporter::importCheck(const Node &node) {
  std::string_view name = node.target.tracedName;
  if (name.starts_with("_functional_"))
    name.remove_prefix(std::string_view("_functional").size());
  const bool asserts = name == "_assert_async" || name == "_assert_scalar";
  const bool constrains = name.find("sym_constrain_range") != std::string_view::npos;
  if (!asserts && !constrains && name != "_make_dep_token" && name != "_make_token" &&
      name != "_sink_tokens")
    return false;
  // A token has no value that anything reads.
  defineStandIns(node);
  // After another problem the condition may be missing, and no program is made anyway.
  if (!problems.empty())
    return true;
  if (asserts) {
    const catalog::Argument message = node.readOptional("assert_msg");
    const auto *text = std::get_if<std::string>(&message);
    check(node, node.frame.read(node.argument(0)), text != nullptr ? *text : "the value is zero");
  } else if (constrains) {
    importRangeCheck(node, /*isSize=*/name.ends_with("_for_size"));
  }
  return true;
}

void GraphImporter::importRangeCheck(const Node &node, bool isSize) {
  const catalog::Argument value = node.frame.read(node.argument(0));
  for (const bool isLeast : {true, false}) {
    const catalog::Argument given = node.readOptional(isLeast ? "min" : "max");
    const auto *named = std::get_if<int64_t>(&given);
    if (named == nullptr && !(isLeast && isSize))
      continue;
    const int64_t bound = named != nullptr ? *named : 0;
    const std::string message =
        fmt::format("the value must be at {} {}", isLeast ? "least" : "most", bound);
    if (const auto *known = std::get_if<int64_t>(&value))
      check(node, isLeast ? *known >= bound : *known <= bound, message);
    else
      check(node, emitHelper(node, isLeast ? "ge" : "le", {{"self", value}, {"other", bound}}),
            message);
  }
}

void GraphImporter::check(const Node &node, const catalog::Argument &condition,
                          std::string_view message) {
  Tensor holds;
  if (const auto *tensor = std::get_if<Tensor>(&condition))
    holds = *tensor;
  else if (catalog::isFalseOrZero(condition))
    holds = builder.splat(DType::Bool, {}, {});
  else
    return;
  if (elementCount(holds.shape()) != 1)
    fail("its condition must be one element, not {}; reduce it with all()",
         formatShape(holds.shape()));
  emitter.addCheck(node.origin, holds, fmt::format("a check failed: {}", message));
}

/// The arguments are a token, an operator and that one's own. The first result is the next token.
void GraphImporter::importWithEffects(const Node &node) {
  Node inner = node;
  inner.target = parseTarget(node.argument(1)["as_operator"].string());
  inner.origin.type = inner.target.name;
  inner.inputs.erase(inner.inputs.begin(), inner.inputs.begin() + 2);
  if (!inner.results.empty())
    inner.results.erase(inner.results.begin());
  defineStandIns(node);
  importNode(inner);
}

} // namespace sn::pt2
