#include "dialects/Flow/ExtentRequest.h"
#include "dialects/Flow/RepeatOp.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/ShardAttr.h"
#include "lib/Mapping/Nests/ExtentFollower.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_MARKEXTENTSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

using Request = flow::ExtentRequest;

/// The buffers that an extent is declared on.
struct Buffers {
  DenseMap<Value, ExtentFollower::ExtentDim> extentDims;
  int64_t size = 0;
  bool isDividedAmongChips = false;
};

Buffers findBuffers(ModuleOp module, const Request &request) {
  Buffers found;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (graph::ParameterOp buffer : function.getOps<graph::ParameterOp>()) {
      if (!request.isOn(buffer))
        continue;
      const Shape shape = graph::shapeOf(buffer);
      if (const int64_t last = std::max(request.dim, request.sequenceDim.value_or(0));
          last >= std::ssize(shape))
        fail("--extent {}: {} has the shape {}, and so no dimension {}", request.name,
             quote(buffer.getFirstName()), formatShape(shape), last);
      if (!found.extentDims.empty() && found.size != shape[request.dim])
        fail("--extent {}: the dimension has {} elements in {}, but {} in another buffer; give "
             "each length an extent of its own",
             request.name, shape[request.dim], quote(buffer.getFirstName()), found.size);
      found.size = shape[request.dim];
      found.extentDims[buffer].dim = TensorDim::of(buffer, request.dim);
      if (request.sequenceDim)
        found.extentDims[buffer].selector = TensorDim::of(buffer, *request.sequenceDim);
      if (const auto shard = buffer->getAttrOfType<graph::ShardAttr>(graph::shardAttrName))
        found.isDividedAmongChips |= shard.getDim() == request.dim;
    }
  if (found.extentDims.empty())
    fail("--extent {}: no buffer matches {}; sn-run --describe lists their names", request.name,
         quote(request.buffers));
  return found;
}

LogicalResult markLoops(func::FuncOp function, const Request &request, const Buffers &buffers) {
  // Each extent changes the nests, so no earlier analysis holds.
  const NestAnalysis nests(function);
  if (failed(nests))
    return failure();
  ExtentFollower follower(*nests, /*trustsIndices=*/false);
  for (auto [tensor, value] : llvm::enumerate(nests->values)) {
    const auto extentDims = llvm::map_to_vector(
        flow::outerValuesOf(value), [&](Value each) { return buffers.extentDims.lookup(each); });
    if (extentDims.front().dim.size != 0 && llvm::all_of(extentDims, [&](const auto &followed) {
          return followed.dim == extentDims.front().dim;
        }))
      follower.begin(tensor, extentDims.front());
  }
  if (const auto obstacle = follower.follow())
    emitWarning(nests->stages[obstacle->nest]->getLoc())
        << "graph '" << function.getSymName() << "' ignores the extent '" << request.name
        << "' and always works on all " << buffers.size << " elements, because here "
        << obstacle->reason;
  else
    follower.mark(request.name);
  return success();
}

/// There is one pair of extents, so a stage that follows another grouping than the last, as in a
/// backward pass, has them set again.
void repeatSetters(const FunctionNests &nests, ArrayRef<ExtentFollower *> followers) {
  const auto sources = llvm::map_to_vector(followers, [](auto *each) { return each->sources(); });
  std::optional<size_t> latest;
  for (size_t index = 0; index < nests.stages.size(); ++index) {
    Operation *stage = nests.stages[index];
    if (index > 0 && stage->getBlock() != nests.stages[index - 1]->getBlock())
      latest.reset();
    if (!nests.graph.nests[index].kernel.sets.empty())
      latest = index;
    for (const auto &ofFollower : sources)
      if (const std::optional<size_t> setter = ofFollower[index]; setter && setter != latest) {
        Operation *first = nests.stages[*setter];
        OpBuilder(stage).clone(*first)->setDiscardableAttrs(graph::inheritedAttributes(stage));
        latest = setter;
      }
  }
}

/// Ends the loops over tiles, and over their rows, where each `graph.ragged` said that they may.
LogicalResult markGroups(func::FuncOp function) {
  const auto isRagged = [](Operation *stage) { return stage->hasAttr(graph::raggedAttrName); };
  if (llvm::none_of(stagesOf(function), isRagged))
    return success();
  const NestAnalysis nests(function);
  if (failed(nests))
    return failure();
  ExtentFollower tiles(*nests, /*trustsIndices=*/true);
  ExtentFollower rows(*nests, /*trustsIndices=*/true);
  std::optional<size_t> setter;
  for (auto [index, nest] : llvm::enumerate(nests->graph.nests)) {
    if (!nest.kernel.sets.empty())
      setter = index;
    if (!nests->stages[index]->removeAttr(graph::raggedAttrName) || !setter)
      continue;
    const Value result = nests->values[nest.outputs.front()];
    const graph::Sizes sizes = graph::sizesOf(result);
    if (graph::hasDim(sizes, graph::tileDim) && sizes[graph::tileDim] > 1)
      tiles.begin(nest.outputs.front(), {TensorDim::of(result, graph::tileDim), {}, *setter});
    if (graph::hasDim(sizes, graph::rowDim) && sizes[graph::rowDim] > 1)
      rows.begin(nest.outputs.front(), {TensorDim::of(result, graph::rowDim),
                                        TensorDim::of(result, graph::tileDim), *setter});
  }
  for (ExtentFollower *follower : {&tiles, &rows})
    if (const auto obstacle = follower->follow()) {
      emitWarning(nests->stages[obstacle->nest]->getLoc())
          << "graph '" << function.getSymName()
          << "' also works on the unused rows of its experts' tiles, because here "
          << obstacle->reason;
      return success();
    }
  tiles.mark(tilesExtent);
  rows.mark(rowsExtent);
  repeatSetters(*nests, {&tiles, &rows});
  return success();
}

struct MarkExtentsPass : impl::MarkExtentsPassBase<MarkExtentsPass> {
  using MarkExtentsPassBase::MarkExtentsPassBase;

  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(markGroups(function)))
        return signalPassFailure();
    try {
      StringSet<> names;
      for (const std::string &text : extents) {
        const Request request(text);
        if (!names.insert(request.name).second)
          fail("--extent {} is given twice; match all its buffers with '*'", request.name);
        if (failed(apply(request)))
          return signalPassFailure();
      }
    } catch (const Error &error) {
      emitError(UnknownLoc::get(&getContext())) << error.what();
      signalPassFailure();
    }
  }

  LogicalResult apply(const Request &request) {
    const Buffers buffers = findBuffers(getOperation(), request);
    if (buffers.isDividedAmongChips)
      emitWarning(UnknownLoc::get(&getContext()))
          << "the extent '" << request.name << "' is ignored, because its dimension is divided "
          << "among the chips";
    if (buffers.isDividedAmongChips || buffers.size <= 1)
      return success();
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(markLoops(function, request, buffers)))
        return failure();
    return success();
  }
};

} // namespace
} // namespace sn
