#include "lib/Mapping/Decisions/Hints.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace sn {
namespace {

template <typename Attr>
Attr hintOf(flow::StageOp stage, StringRef key) {
  auto hints = stage->getAttrOfType<DictionaryAttr>(graph::hintsAttrName);
  return hints ? hints.getAs<Attr>(key) : nullptr;
}

StringRef textOf(flow::StageOp stage, StringRef key) {
  auto text = hintOf<StringAttr>(stage, key);
  return text ? text.getValue() : "";
}

/// 0 if it is absent.
int64_t countOf(flow::StageOp stage, StringRef key) {
  auto number = hintOf<IntegerAttr>(stage, key);
  return number ? std::clamp<int64_t>(number.getValue().getSExtValue(), 0, INT32_MAX) : 0;
}

/// The loops of a contraction that each heuristic tiles last, only if nothing else fits.
SmallVector<LoopRole> rolesKeptWhole(StringRef heuristic) {
  using enum LoopRole;
  return llvm::StringSwitch<SmallVector<LoopRole>>(heuristic)
      .Case("SAFE_GEMM", {Summed})
      .Case("SAFE_INFERENCE_GEMM", {Rows, Summed})
      .Case("GPT2_QKV", {Columns, Summed})
      .Case("MHA", {Rows, Columns, Summed})
      .Default({});
}

void applyHeuristic(flow::StageOp stage, NestHints &hints) {
  const Kernel &kernel = stage.getKernel().getValue();
  const SmallVector<LoopRole> whole = rolesKeptWhole(textOf(stage, "heuristic"));
  std::optional<size_t> heads;
  for (auto [loop, role] : llvm::enumerate(loopRolesOf(kernel))) {
    if (llvm::is_contained(whole, role))
      hints.wholeLoops |= uint64_t{1} << loop;
    if (role == LoopRole::Batch)
      heads = loop;
  }
  if (const int64_t shards = countOf(stage, "head_dim_sharding_degree");
      shards > 0 && heads && hints.blocks[*heads] == 0)
    hints.blocks[*heads] = ceilDiv(kernel.loops[*heads].size, shards);
}

} // namespace

FailureOr<NestHints> readHints(flow::StageOp stage) {
  const Kernel &kernel = stage.getKernel().getValue();
  NestHints hints{.blocks = Shape(kernel.loops.size()),
                  .units = {countOf(stage, hint::pcus), countOf(stage, "spatial_split_degree")},
                  .bufferDepth = countOf(stage, hint::bufferDepth),
                  .sections = countOf(stage, "fwd_num_sections"),
                  .searchesCuts = textOf(stage, "heuristic") == "SEARCH"};
  if (const StringRef section = textOf(stage, hint::section); !section.empty())
    hints.beginsSection = section == hint::begins;
  if (auto tile = hintOf<DenseI64ArrayAttr>(stage, hint::tile)) {
    hints.blocks = tile.asArrayRef().vec();
    if (hints.blocks.size() != kernel.loops.size() ||
        !llvm::all_of_zip(hints.blocks, kernel.loops, [](int64_t block, const Loop &loop) {
          return 0 <= block && block <= loop.size;
        }))
      return stage.emitOpError()
             << "needs a 'tile' of one block per loop, from 0 to the loop's size";
  }
  if (kernel.kind == KernelKind::Contract)
    applyHeuristic(stage, hints);
  return hints;
}

void setHint(flow::StageOp stage, StringRef key, Attribute value) {
  NamedAttrList hints(stage->getAttrOfType<DictionaryAttr>(graph::hintsAttrName));
  hints.set(key, value);
  stage->setDiscardableAttr(graph::hintsAttrName, hints.getDictionary(stage.getContext()));
}

graph::OperatorOrigin mainOperatorOf(flow::StageOp stage) {
  Location location = stage.getLoc();
  if (auto fused = dyn_cast<FusedLoc>(location);
      fused && !fused.getMetadata() && !fused.getLocations().empty())
    location = fused.getLocations().front();
  const std::vector<graph::OperatorOrigin> origins = graph::collectOperators(location);
  return origins.empty() ? graph::OperatorOrigin{} : origins.front();
}

} // namespace sn
