#include "runtime/Kernels/Body.h"

#include <algorithm>

namespace sn::kernels {

const VectorProgram &Body::specialise(const LoopNest &nest, bool rowByRow) {
  VectorProgram::Form form{.rowByRow = rowByRow};
  VectorProgram::ArgumentSet &perRow = form.perRow;
  const size_t inputCount = nest.inputs.size();
  for (size_t index = 0; index < std::min(program.arguments.size(), perRow.size()); ++index)
    perRow[index] = index < inputCount ? !nest.inputs[index].uses(0)
                                       : nest.counters[index - inputCount].coefficients[0] == 0;
  const auto found = std::ranges::find(forms, form, &VectorProgram::form);
  return found != forms.end() ? *found : forms.emplace_back(program, form);
}

int64_t estimateCycles(const LoopNest &nest, int64_t stepsPerElement) {
  const int64_t operands = std::ssize(nest.inputs) + std::ssize(nest.outputs);
  return nest.box.volume() / 4 * std::min<int64_t>(stepsPerElement + operands, 64);
}

BodyRunner::BodyRunner(const LoopNest &nest, const VectorProgram &program, Scratch &scratch,
                       bool copiesInputs)
    : frame(program, std::min(nest.box.volume(), chunkElements), scratch), nest(&nest),
      program(&program), copiesInputs(copiesInputs) {}

void BodyRunner::bindArguments(Box &tile, bool perRow) {
  tile.layOut(layout, tile.dims());
  const bool readsInPlace = !copiesInputs && tile.volume() % laneGroup == 0;
  size_t argument = 0;
  for (const Operand &input : nest->inputs) {
    if (program->isPerRow(argument) == perRow) {
      if (std::byte *array = readsInPlace ? input.inPlace(tile) : nullptr)
        frame.bindArgument(argument, array);
      else
        input.read(tile, frame.argumentBuffer(argument), layout);
    }
    ++argument;
  }
  for (const LocalAffine &counter : nest->counters) {
    if (program->isPerRow(argument) == perRow)
      tile.tabulate(counter, reinterpret_cast<int64_t *>(frame.argumentBuffer(argument)));
    ++argument;
  }
}

void BodyRunner::run(Box &tile) {
  const int64_t columns = tile.sizes[0];
  if (program->form().perRow.any()) {
    tile.sizes[0] = 1;
    bindArguments(tile, true);
    tile.sizes[0] = columns;
  }
  bindArguments(tile, false);
  frame.run(tile.volume({1, tile.rank}), columns);
}

} // namespace sn::kernels
