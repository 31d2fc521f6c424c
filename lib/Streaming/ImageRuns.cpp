#include "lib/Streaming/ImageRuns.h"

#include "dialects/Graph/Sections.h"
#include "lib/Streaming/Support.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::streaming {
namespace {

using graph::sizesOf;

constexpr size_t mostAxes = 2;
/// No image is so much smaller than another, and products of pitches cannot overflow.
constexpr int64_t largestPitch = int64_t{1} << 12;

/// Where a dimension of an operand is in the result.
struct Passage {
  int64_t dim = 0;
  Reach reach;
};

std::optional<Passage> whole(std::optional<int64_t> dim) {
  return dim ? std::optional(Passage{*dim, {}}) : std::nullopt;
}

std::optional<int64_t> dimAfter(graph::ReshapeOp reshape, int64_t dim) {
  const ArrayRef<int64_t> from = sizesOf(reshape.getInput());
  const ArrayRef<int64_t> to = sizesOf(reshape);
  for (size_t candidate = 0; candidate < to.size(); ++candidate)
    if (to[candidate] == from[dim] &&
        elementCount(to.take_front(candidate)) == elementCount(from.take_front(dim)))
      return static_cast<int64_t>(candidate);
  return std::nullopt;
}

std::optional<int64_t> dimAfter(graph::ContractOp product, unsigned operand, int64_t dim) {
  const int64_t label = labelsOf(product, operand)[dim];
  return positionOf(labelsOf(product, 1 - operand), label)
             ? std::nullopt
             : positionOf(product.getResultLabels(), label);
}

std::optional<int64_t> dimAfter(graph::ReduceOp reduce, int64_t dim) {
  if (positionOf(reduce.getDims(), dim))
    return std::nullopt;
  return dim - llvm::count_if(reduce.getDims(), [&](int64_t gone) { return gone < dim; });
}

/// Nothing unless each element of the result needs only a neighbourhood along `dim`.
std::optional<Passage> follow(OpOperand &operand, int64_t dim) {
  using Result = std::optional<Passage>;
  const Passage same{dim, {}};
  return TypeSwitch<Operation *, Result>(operand.getOwner())
      .Case<graph::MapOp, graph::CastOp, graph::BroadcastOp>([&](auto) { return same; })
      .Case([&](graph::ConcatOp op) { return op.getDim() == dim ? Result() : same; })
      .Case([&](graph::TransposeOp op) { return whole(positionOf(op.getPermutation(), dim)); })
      .Case<graph::ReshapeOp, graph::ReduceOp>([&](auto op) { return whole(dimAfter(op, dim)); })
      .Case([&](graph::ContractOp op) {
        return whole(dimAfter(op, operand.getOperandNumber(), dim));
      })
      .Case([&](graph::PadOp op) { return Passage{dim, {.offset = -op.getLow()[dim]}}; })
      .Case([&](graph::SliceOp op) {
        if (op.getDim() != dim)
          return Result(same);
        return op.getStep() > 0 ? Passage{dim, {op.getStep(), op.getStart()}} : Result();
      })
      .Case([&](graph::WindowOp op) {
        const int64_t span = (sizesOf(op).back() - 1) * op.getDilation() + 1;
        return op.getDim() == dim ? Passage{dim, {op.getStride(), 0, span}} : same;
      })
      .Default([](Operation *) { return Result(); });
}

/// The reader of `operand`, which is an image with these spatial dimensions.
std::optional<ImageOp> describe(OpOperand &operand, const PerAxis &dims, const PerAxis &pitch) {
  Operation *op = operand.getOwner();
  if (op->getNumResults() != 1 || !isa<graph::Primitive>(op) ||
      std::max(rankOf(operand.get()), rankOf(op->getResult(0))) + std::ssize(dims) > graph::maxRank)
    return std::nullopt;
  ImageOp image{.op = op, .operandDims = dims};
  if (isa<graph::ContractOp>(op))
    image.weight = &op->getOpOperand(1 - operand.getOperandNumber());
  for (auto [dim, before] : llvm::zip_equal(dims, pitch)) {
    const std::optional<Passage> passage = follow(operand, dim);
    // A single pixel is not worth tiling, and a reshape or a broadcast could mistake its dimension.
    if (!passage || passage->reach.stride > largestPitch / before ||
        sizesOf(operand.get())[dim] <= 1 || sizesOf(op->getResult(0))[passage->dim] <= 1)
      return std::nullopt;
    image.dims.push_back(passage->dim);
    image.reach.push_back(passage->reach);
    image.pitch.push_back(before * passage->reach.stride);
  }
  return image;
}

bool isFirstWindow(Operation *op) {
  return isa<graph::WindowOp>(op) && !op->getOperand(0).getDefiningOp<graph::WindowOp>();
}

/// The dimensions along which `first` and the windows of it slide.
PerAxis spatialDimsOf(Operation *first) {
  PerAxis dims;
  auto window = cast<graph::WindowOp>(first);
  while (window && dims.size() < mostAxes && window.getDim() < rankOf(first->getOperand(0)) &&
         !llvm::is_contained(dims, window.getDim())) {
    dims.push_back(window.getDim());
    window = window->hasOneUse() ? dyn_cast<graph::WindowOp>(*window->user_begin()) : nullptr;
  }
  return dims;
}

Value stripPadding(Value value) {
  auto pad = value.getDefiningOp<graph::PadOp>();
  return pad ? pad.getInput() : value;
}

class RunFinder {
public:
  std::vector<ImageRun> find(Block &block) {
    for (Operation &op : block) {
      const bool readsRun = llvm::any_of(op.getOperands(), [&](Value v) { return imageOf(v); });
      if (readsRun && extend(&op))
        continue;
      const bool isSibling = isFirstWindow(&op) && source == stripPadding(op.getOperand(0));
      if (readsRun || (isFirstWindow(&op) && !(isSibling && fitsRun(&op))))
        close();
      if (isFirstWindow(&op))
        begin(&op);
    }
    close();
    return std::move(runs);
  }

private:
  const ImageOp *imageOf(Value value) const {
    const auto found = positions.find(value);
    return found == positions.end() ? nullptr : &open.ops[found->second];
  }

  bool fitsRun(Operation *window) const {
    return graph::mayShareSection(window, open.ops.front().op) &&
           spatialDimsOf(window) == open.ops.front().operandDims;
  }

  void add(ImageOp image) {
    positions[image.op->getResult(0)] = open.ops.size();
    taken.insert(image.op);
    open.ops.push_back(std::move(image));
  }

  bool extend(Operation *op) {
    OpOperand &first =
        *llvm::find_if(op->getOpOperands(), [&](OpOperand &use) { return imageOf(use.get()); });
    const ImageOp &input = *imageOf(first.get());
    std::optional<ImageOp> image = describe(first, input.dims, input.pitch);
    auto agrees = [&](OpOperand &operand) {
      const ImageOp *other = imageOf(operand.get());
      return other == nullptr || (&operand != image->weight && other->dims == input.dims &&
                                  other->pitch == input.pitch);
    };
    if (!image || !graph::mayShareSection(op, input.op) ||
        !llvm::all_of(op->getOpOperands(), agrees))
      return false;
    add(std::move(*image));
    return true;
  }

  /// Starts at a window, or at the concatenation before it, which then need not be stored.
  void begin(Operation *window) {
    const PerAxis dims = spatialDimsOf(window);
    const Value image = stripPadding(window->getOperand(0));
    auto concat = image.getDefiningOp<graph::ConcatOp>();
    SmallVector<Operation *> ops{window};
    if (concat && concat->hasOneUse() && !positionOf(dims, concat.getDim()) &&
        !taken.contains(concat) && graph::mayShareSection(concat, window)) {
      if (image != window->getOperand(0))
        ops.push_back(window->getOperand(0).getDefiningOp());
      ops.push_back(concat);
    }
    for (Operation *op : llvm::reverse(ops)) {
      std::optional<ImageOp> next = describe(op->getOpOperand(0), dims, PerAxis(dims.size(), 1));
      if (!next)
        return close();
      add(std::move(*next));
    }
    source = image;
    // Channels come between the batch and the image.
    open.batchSize = dims.front() >= 2 ? sizesOf(image).front() : 1;
  }

  void close() {
    if (!open.ops.empty())
      runs.push_back(std::exchange(open, {}));
    positions.clear();
    source = nullptr;
  }

  std::vector<ImageRun> runs;
  ImageRun open;
  /// The image that the open run starts from.
  Value source;
  /// In the open run.
  llvm::DenseMap<Value, size_t> positions;
  llvm::DenseSet<Operation *> taken;
};

} // namespace

bool ImageOp::beginsWindows() const { return isFirstWindow(op); }

std::vector<ImageRun> findImageRuns(Block &block) { return RunFinder().find(block); }

} // namespace sn::streaming
