#include "runtime/Kernels/ProductBlocks.h"

#include "runtime/Kernels/Interruption.h"

namespace sn::kernels {
namespace {

/// The part of a block that one matrix sees, and its place in rows that lie `stride` apart.
struct Face {
  Box box;
  LocalAffine layout;

  Face(const Box &block, Range outer, Range inner, int64_t stride) {
    box.rank = block.rank;
    for (int64_t dim = 0; dim < block.rank; ++dim) {
      const Range only{dim, dim + 1};
      box.starts[dim] = block.starts[dim];
      box.sizes[dim] = outer.overlaps(only) || inner.overlaps(only) ? block.sizes[dim] : 1;
    }
    box.layOut(layout, inner, outer, stride);
  }
};

/// From one column to the next, if the operand can be read in place.
std::optional<int64_t> columnStride(const Box &block, const Operand &operand, Range columns) {
  if (operand.type != DType::F32 || !operand.guards.empty())
    return std::nullopt;
  return block.flatStride(operand.address, columns);
}

const int64_t *rowOffsets(const Box &block, Range rows, const Operand &operand, Scratch &scratch) {
  auto *offsets = scratch.take<int64_t>(block.volume(rows));
  tabulateOffsets(block, rows, operand.address, offsets);
  return offsets;
}

} // namespace

const int64_t *evenOffsets(int64_t rows, int64_t stride, Scratch &scratch) {
  auto *offsets = scratch.take<int64_t>(rows);
  for (int64_t row = 0; row < rows; ++row)
    offsets[row] = row * stride;
  return offsets;
}

void tabulateOffsets(const Box &block, Range dims, const LocalAffine &address, int64_t *offsets) {
  Face face(block, dims, {}, 0);
  face.layout = address;
  face.layout.offset -= face.box.first(address);
  face.box.tabulate(face.layout, offsets);
}

void readMatrix(const Operand &operand, const Box &block, Range outer, Range inner, float *to,
                int64_t stride) {
  Face face(block, outer, inner, stride);
  operand.read(face.box, to, face.layout);
}

OutputBlock::OutputBlock(const Contraction &contraction, const Box &block, int64_t slots,
                         Scratch &scratch)
    : contraction(contraction), plan(contraction.plan), rows(block.volume(plan.rows)),
      stride(paddedStride(block.volume(plan.columns))),
      sumsIntegers(contraction.nest.outputs[0].type == DType::I64),
      steps(scratch.take<BoundStep>(std::ssize(contraction.epilogue)), contraction.epilogue.size()),
      stagedOperands(scratch.take<float *>(std::ssize(steps))) {
  const Operand &output = contraction.nest.outputs[0];
  if (columnStride(block, output, plan.columns) == 1 && !contraction.overwritesInput()) {
    outOffsets = rowOffsets(block, plan.rows, output, scratch);
  } else {
    stagedSums = scratch.take<float>(slots * rows * stride);
    outOffsets = evenOffsets(rows, stride, scratch);
  }
  for (size_t index = 0; const EpilogueStep &step : contraction.epilogue) {
    float *&staged = stagedOperands[index] = nullptr;
    BoundStep &bound = steps[index++] = {step.opcode, step.isReversed};
    if (!step.input) {
      bound.isUniform = true;
      bound.other = {&step.constant};
      continue;
    }
    const Operand &other = contraction.nest.inputs[*step.input];
    const std::optional<int64_t> along = columnStride(block, other, plan.columns);
    bound.isUniform = along == 0;
    if (along == 0 || along == 1) {
      if (block.flatStride(other.address, plan.rows) != 0)
        bound.other.offsets = rowOffsets(block, plan.rows, other, scratch);
    } else {
      staged = scratch.take<float>(rows * stride);
      bound.other = {staged, evenOffsets(rows, stride, scratch)};
    }
  }
}

Result OutputBlock::open(const Box &block, int64_t slot, bool isFirst) {
  const Operand &output = contraction.nest.outputs[0];
  float *first = stagedSums != nullptr ? stagedSums + slot * rows * stride
                                       : reinterpret_cast<float *>(output.place().first(block));
  if (stagedSums != nullptr && isFirst && contraction.call.accumulate && !sumsIntegers)
    readMatrix(output, block, plan.rows, plan.columns, first, stride);
  return {.rows = rows,
          .columns = block.volume(plan.columns),
          .out = {first, outOffsets},
          .adds = !sumsIntegers && (!isFirst || contraction.call.accumulate)};
}

std::span<const BoundStep> OutputBlock::bindEpilogue(const Box &block) {
  for (size_t index = 0; index < steps.size(); ++index) {
    const std::optional<size_t> input = contraction.epilogue[index].input;
    if (!input)
      continue;
    const Operand &other = contraction.nest.inputs[*input];
    if (stagedOperands[index] != nullptr)
      readMatrix(other, block, plan.rows, plan.columns, stagedOperands[index], stride);
    else
      steps[index].other.base = reinterpret_cast<const float *>(other.place().first(block));
  }
  return steps;
}

void OutputBlock::close(const Box &block, const Result &result, bool isFirst, bool isLast) const {
  if (stagedSums == nullptr || (!isLast && !sumsIntegers))
    return;
  Face face(block, plan.rows, plan.columns, stride);
  const Operand &output = contraction.nest.outputs[0];
  if (!sumsIntegers)
    return output.write(face.box, result.out.base, face.layout);
  const IntegerRoutines routines = findIntegerRoutines();
  const Place sums{reinterpret_cast<std::byte *>(result.out.base), sizeof(float), &face.layout};
  face.box.forEachPassing(output.guards, [&] {
    copyBox(face.box, output.place(), sums,
            isFirst && !contraction.call.accumulate ? routines.copy : routines.add);
  });
}

void shareItems(const Contraction &contraction, int64_t items,
                FunctionRef<void(int64_t, Scratch &)> work) {
  std::atomic<bool> isStopped = false;
  contraction.pool.run(items, contraction.parts(), [&](Range numbers, Scratch &scratch) {
    try {
      for (int64_t item = numbers.begin; item < numbers.end && !isStopped; ++item) {
        Interruption::offer();
        scratch.release();
        work(item, scratch);
      }
    } catch (...) {
      isStopped = true;
      throw;
    }
  });
}

} // namespace sn::kernels
