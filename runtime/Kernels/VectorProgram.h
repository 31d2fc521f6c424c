// Interprets a `ScalarProgram` one instruction at a time over arrays that stay in the L1 cache.

#pragma once

#include "runtime/Kernels/LaneRoutines.h"
#include "runtime/Kernels/Operand.h"
#include "runtime/Kernels/WorkerPool.h"

#include <bitset>

namespace sn::kernels {

/// The most elements that a program runs on at once.
inline constexpr int64_t chunkElements = 1024;
/// Holds a chunk of any type, with room for a routine to run past the end.
inline constexpr int64_t chunkBytes = (chunkElements + 2 * laneGroup) * 8;

/// A program's instructions with their routines found and their buffers assigned. It runs on a
/// dense matrix of elements. What depends only on *per-row* arguments is computed once per row.
class VectorProgram {
public:
  /// Later arguments are never per-row.
  using ArgumentSet = std::bitset<64>;

  struct Form {
    ArgumentSet perRow;
    /// The matrix has one row, so that a per-row value is one number.
    bool rowByRow;

    bool operator==(const Form &) const = default;
  };

  explicit VectorProgram(const ScalarProgram &program, Form form = {});

  const Form &form() const { return chosenForm; }
  bool isPerRow(size_t argument) const {
    return argument < chosenForm.perRow.size() && chosenForm.perRow[argument];
  }
  int64_t stepCount() const { return std::ssize(steps); }

private:
  friend class Frame;

  enum class Extent : uint8_t { Constant, PerRow, PerElement };

  struct Value {
    DType type = DType::F32;
    Extent extent = Extent::PerElement;
    int buffer = 0;
    /// For a per-row value, its copy for every element, once there is one.
    int spread = -1;
    /// For a constant: some step reads it as an array.
    bool isRepeated = false;
  };

  struct Step {
    /// One of the two is set.
    LaneRoutine compute = nullptr;
    CopyRoutine spread = nullptr;
    bool perRow = false;
    int result = 0;
    std::array<int, 3> operands{};
  };

  struct Constant {
    int value;
    Element element;
    CopyRoutine copy;
  };

  int addValue(DType type, Extent extent);
  int addInstruction(const Instruction &instruction, std::array<int, 3> operands);
  int addPower(int base, float exponent);
  int forEveryElement(int value);
  void assignBuffers();

  Form chosenForm;
  size_t argumentCount;
  /// The arguments come first.
  std::vector<Value> values;
  std::vector<Constant> constants;
  std::vector<Step> steps;
  std::vector<int> results;
  /// Per result: a step computes it, and no earlier result is the same value.
  std::vector<bool> redirectable;
  int bufferCount = 0;
};

/// Memory that will be used next. It need not exist.
struct Upcoming {
  const std::byte *start;
  int64_t bytes;
};

/// One thread's buffers for a program. Every array given to it is padded to a `laneGroup`.
class Frame {
public:
  /// Will run on at most `capacity` elements at once.
  Frame(const VectorProgram &program, int64_t capacity, Scratch &scratch);

  /// Returns a buffer for the caller to put the argument in.
  std::byte *argumentBuffer(size_t argument) { return arrays[argument] = homeOf(argument); }
  /// Has the argument read from `array` instead.
  void bindArgument(size_t argument, std::byte *array) { arrays[argument] = array; }
  /// Asks for the result in `array`, which overlaps no argument, or with null in the frame's own
  /// buffer. A result that needs no computing stays where it is.
  void offerResultBuffer(size_t result, std::byte *array);

  /// Between its steps it fetches `upcoming`, so that memory works while it computes.
  void run(int64_t rows, int64_t columns, std::span<const Upcoming> upcoming = {});
  std::byte *result(size_t index) const { return arrays[program->results[index]]; }

private:
  std::byte *homeOf(size_t value) const { return buffers[program->values[value].buffer]; }

  const VectorProgram *program;
  std::byte **buffers;
  /// Where each value is.
  std::byte **arrays;
};

} // namespace sn::kernels
