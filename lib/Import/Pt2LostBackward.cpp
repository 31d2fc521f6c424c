#include "lib/Import/Pt2LostBackward.h"

#include "lib/Import/Pt2Frame.h"
#include "lib/Import/Pt2Node.h"
#include "runtime/Base/Error.h"

#include <algorithm>
#include <set>

namespace sn::pt2 {
namespace {

/// The Python package sets this on its own traces, to which it adds the backward code.
constexpr std::string_view ownTraceMark = "\"traced_by\": \"openrdu\"";

int64_t occurrences(std::string_view text, std::string_view part) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

/// How sure it is that an operator was traced inside a custom function.
enum class Sign : uint8_t { None, Possible, Certain };

struct Finding {
  Sign sign = Sign::None;
  catalog::Origin origin;
};

/// The stack has only the frames that are named `forward`, each with its line of code. One that is
/// neither a submodule's nor called by that name is a function's, or an unregistered module's.
Sign signIn(JsonView node) {
  const JsonView metadata = node["metadata"];
  const std::optional<JsonView> trace = metadata.find("stack_trace");
  const std::optional<JsonView> modules = metadata.find("nn_module_stack");
  if (!trace || !modules)
    return Sign::None;
  const std::string &stack = trace->string();
  if (occurrences(stack, ".apply(") > 0)
    return Sign::Certain;
  const int64_t explained =
      1 + occurrences(modules->string(), ";") + occurrences(stack, ".forward(");
  const bool endsInPyTorch = stack.find("/torch/nn/", stack.rfind("File \"")) != std::string::npos;
  if (endsInPyTorch || occurrences(stack, ", in forward") <= explained)
    return Sign::None;
  // What models write when the forward pass only serves to attach a backward one.
  static const std::set<std::string> usual = {"round", "floor", "ceil", "sign", "view_as", "clone"};
  const bool isUsual = usual.contains(parseTarget(node["target"].string()).name);
  return isUsual || occurrences(stack, "ctx") > 0 ? Sign::Certain : Sign::Possible;
}

/// Keeps the first of the surest signs, in the node or in its blocks.
void search(JsonView node, Finding &surest) {
  if (const Sign sign = signIn(node); sign > surest.sign)
    surest = {sign, originOf(node, parseTarget(node["target"].string()))};
  for (JsonView input : node["inputs"].elements())
    if (const std::optional<JsonView> block = input["arg"].find("as_graph"))
      for (JsonView inner : (*block)["graph"]["nodes"].elements())
        search(inner, surest);
}

} // namespace

void checkForLostBackward(JsonView graphModule, std::string_view file,
                          std::vector<std::string> &warnings) {
  if (const std::optional<JsonView> metadata = graphModule.find("metadata"))
    if (const std::optional<JsonView> custom = metadata->find("custom");
        custom && occurrences(custom->string(), ownTraceMark) > 0)
      return;
  const JsonView graph = graphModule["graph"];
  std::set<std::string_view> trained;
  for (const auto &[name, record] : graph["tensor_values"].members())
    if (const std::optional<JsonView> flag = record.find("requires_grad"); flag && flag->boolean())
      trained.insert(name);
  const auto readsTrained = [&](JsonView input) {
    return std::ranges::any_of(tensorNamesIn(input["arg"]),
                               [&](std::string_view name) { return trained.contains(name); });
  };
  Finding surest;
  for (JsonView node : graph["nodes"].elements()) {
    if (std::ranges::none_of(node["inputs"].elements(), readsTrained))
      continue;
    search(node, surest);
    for (const std::string_view name : tensorNamesInAll(node["outputs"]))
      if (!name.empty())
        trained.insert(name);
  }
  if (surest.sign == Sign::None)
    return;
  const std::string message = fmt::format(
      "{}:{}: this line {} a torch.autograd.Function, whose backward a .pt2 file does not hold; "
      "compile the module itself, with openrdu.compile(model, inputs, optimizer=..., "
      "output_folder=...)",
      surest.origin.file, surest.origin.line, surest.sign == Sign::Certain ? "runs" : "may run");
  if (surest.sign == Sign::Certain)
    fail("{}: {}", file, message);
  warnings.push_back(message);
}

} // namespace sn::pt2
