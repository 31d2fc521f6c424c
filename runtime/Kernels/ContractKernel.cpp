// Blocks are boxes of the loop nest, so packing one is an ordinary guarded copy. For a convolution
// that is im2col, one cache-sized block at a time.

#include "runtime/Kernels/ContractPlan.h"
#include "runtime/Kernels/Interruption.h"
#include "runtime/Kernels/KernelKinds.h"
#include "runtime/Kernels/WorkerPool.h"

#include <algorithm>

namespace sn::kernels {
namespace {

/// The rows of `left` that stay in the L2 cache, beside the next as many and a block of `right`.
constexpr int64_t stripRows = 48;

/// An odd number of cache lines, so that the rows of a panel fall in different cache sets.
int64_t paddedStride(int64_t columns) {
  return (ceilDiv(columns, floatsPerLine) | 1) * floatsPerLine;
}

/// The same contraction as a sum of products.
Kernel asReduction(Kernel kernel) {
  auto binary = [](Opcode opcode) {
    return ScalarProgram{{DType::F32, DType::F32}, {{.opcode = opcode, .operands = {0, 1}}}, {2}};
  };
  kernel.kind = KernelKind::Reduce;
  kernel.counters.clear();
  kernel.body = binary(Opcode::Mul);
  kernel.combiner = binary(Opcode::Add);
  kernel.initial = {Scalar::ofReal(0)};
  return kernel;
}

/// Multiplies blocks on one thread.
class BlockMultiplier {
public:
  BlockMultiplier(const ContractPlan &plan, const Operand &output, const Tiling &tiling,
                  const ProductRoutines &routines)
      : plan(plan), output(output), tiling(tiling), routines(routines) {}

  /// Computes one block of the output, over the whole depth.
  void run(int64_t number, bool accumulate, Scratch &scratch) {
    for (const Range dims : {plan.columns, plan.rows, plan.batch}) {
      const int64_t count = tiling.count(dims);
      tiling.seek(block, dims, number % count);
      number /= count;
    }
    tiling.seek(block, plan.depth, 0);
    scratch.release();
    Product product{.rows = block.volume(plan.rows), .columns = block.volume(plan.columns)};

    const std::optional<int64_t> outStride = matrixStride(block, output, plan.rows, plan.columns);
    product.outStride = outStride.value_or(paddedStride(product.columns));
    product.out = outStride ? reinterpret_cast<float *>(output.place().first(block))
                            : scratch.take<float>(product.rows * product.outStride);
    if (!outStride && accumulate)
      output.read(face(plan.rows, plan.columns, product.outStride), product.out, layout);

    // The first block of the depth is the largest.
    const int64_t depth = block.volume(plan.depth);
    packedLeft = scratch.take<float>(product.rows * paddedStride(depth));
    if (plan.method == ContractMethod::Tiled)
      packedRight = scratch.take<float>(depth * rightStride(product));
    for (int64_t step = 0, steps = tiling.count(plan.depth); step < steps; ++step) {
      Interruption::offer();
      tiling.seek(block, plan.depth, step);
      product.depth = block.volume(plan.depth);
      product.adds = accumulate || step > 0;
      if (plan.method == ContractMethod::Tiled)
        multiplyTiled(product, step + 1 < steps);
      else
        multiplyStreaming(product);
    }
    if (!outStride)
      output.write(face(plan.rows, plan.columns, product.outStride), product.out, layout);
  }

private:
  /// The part of the block that one matrix sees. Sets `layout` to that matrix.
  Box &face(Range outer, Range inner, int64_t stride) {
    part.rank = block.rank;
    for (int64_t dim = 0; dim < block.rank; ++dim) {
      const Range only{dim, dim + 1};
      part.starts[dim] = block.starts[dim];
      part.sizes[dim] = outer.overlaps(only) || inner.overlaps(only) ? block.sizes[dim] : 1;
    }
    part.layOut(layout, inner, outer, stride);
    return part;
  }

  int64_t rightStride(const Product &product) const {
    return paddedStride(roundUp(product.columns, routines.tileColumns));
  }

  void packLeft(Product &product) {
    product.left = packedLeft;
    product.leftStride = paddedStride(product.depth);
    plan.left->read(face(plan.rows, plan.depth, product.leftStride), packedLeft, layout);
  }

  void packRight(Product &product) {
    product.right = packedRight;
    product.rightStride = rightStride(product);
    plan.right->read(face(plan.depth, plan.columns, product.rightStride), packedRight, layout);
    // The padding's products are dropped, but stale subnormals there would be slow.
    static constexpr float zero = 0;
    if (const int64_t padding = roundUp(product.columns, routines.tileColumns) - product.columns)
      output.copyStored(packedRight + product.columns, &zero,
                        {.rows = product.depth,
                         .columns = padding,
                         .toRow = product.rightStride,
                         .fromColumn = 0});
  }

  void multiplyStreaming(Product product) {
    packLeft(product);
    const StreamingRoutines &streaming =
        plan.right->type == DType::F32 ? routines.float32 : routines.bfloat16;
    const bool dots = plan.method == ContractMethod::Dots;
    product.right = plan.right->place().first(block);
    product.rightStride =
        block.flatStride(plan.right->address, dots ? plan.columns : plan.depth).value_or(0);
    (dots ? streaming.dots : streaming.scaledRows)(product);
  }

  void multiplyTiled(Product product, bool goesDeeper) {
    packRight(product);
    // Where `left` is a matrix already, it is read in place, or widened a strip at a time.
    const std::byte *source = nullptr;
    int64_t stride = 0;
    DType type = DType::F32;
    if (const std::optional<int64_t> own = matrixStride(block, *plan.left, plan.rows, plan.depth)) {
      source = plan.left->place().first(block);
      stride = *own;
      type = plan.left->type;
    } else {
      packLeft(product);
      source = reinterpret_cast<const std::byte *>(packedLeft);
      stride = product.leftStride;
    }
    const int64_t bytes = byteWidth(type);
    // The last strip is followed by the first one of the next block of the depth, if there is one.
    const Lookahead deeper{source + product.depth * bytes,
                           goesDeeper ? std::min(product.rows, stripRows) : 0, bytes,
                           stride * bytes};

    for (int64_t remaining = product.rows; remaining > 0;) {
      product.rows = std::min(remaining, stripRows);
      product.left = reinterpret_cast<const float *>(source);
      product.leftStride = stride;
      if (type != DType::F32) {
        product.left = packedLeft;
        product.leftStride = paddedStride(product.depth);
        plan.left->widen(packedLeft, source,
                         {.rows = product.rows,
                          .columns = product.depth,
                          .toRow = product.leftStride,
                          .fromRow = stride});
      }
      remaining -= product.rows;
      source += product.rows * stride * bytes;
      product.lookahead =
          remaining > 0 ? Lookahead{source, std::min(remaining, stripRows), bytes, stride * bytes}
                        : deeper;
      routines.tiled(product);
      product.out += product.rows * product.outStride;
    }
  }

  const ContractPlan &plan;
  const Operand &output;
  const Tiling &tiling;
  const ProductRoutines &routines;
  Box block;
  Box part;
  LocalAffine layout;
  float *packedLeft = nullptr;
  float *packedRight = nullptr;
};

class ContractKernel final : public HostKernel {
public:
  explicit ContractKernel(const Kernel &kernel)
      : nest(kernel), routines(findProductRoutines()),
        reduction(makeReduceKernel(asReduction(kernel))) {}

  void run(const HostCall &call, Workers &workers) override {
    nest.load(call);
    const ContractPlan plan = planContraction(nest);
    if (plan.method == ContractMethod::Elementwise)
      return reduction->run(call, workers);

    Workers::State &pool = workers.state();
    // About 16 multiply-adds a cycle, and half a cycle to fetch each element of `right`.
    const int64_t volume = nest.box.volume();
    const int64_t parts =
        nest.partsFor(volume / 16 + volume / nest.box.volume(plan.rows) / 2, pool.threads());
    const Tiling tiling =
        tileContraction(nest.box, plan, routines, std::min(parts, pool.threads()));
    const int64_t blocks =
        tiling.count(plan.batch) * tiling.count(plan.rows) * tiling.count(plan.columns);
    std::atomic<bool> interrupted = false;
    pool.run(blocks, parts, [&](Range numbers, Scratch &scratch) {
      BlockMultiplier multiplier(plan, nest.outputs[0], tiling, routines);
      try {
        for (int64_t number = numbers.begin; number < numbers.end && !interrupted; ++number)
          multiplier.run(number, call.accumulate, scratch);
      } catch (...) {
        interrupted = true;
        throw;
      }
    });
  }

private:
  LoopNest nest;
  ProductRoutines routines;
  std::unique_ptr<HostKernel> reduction;
};

} // namespace

std::unique_ptr<HostKernel> makeContractKernel(const Kernel &kernel) {
  return std::make_unique<ContractKernel>(kernel);
}

} // namespace sn::kernels
