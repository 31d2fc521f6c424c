// Moves the elements of a box between an operand and dense buffers.

#pragma once

#include "runtime/Kernels/DecodeRoutines.h"
#include "runtime/Kernels/Planes.h"

namespace sn::kernels {

/// Copies in whichever order is fastest. The places do not overlap.
void copyBox(const Box &box, Place to, Place from, CopyRoutine routine);

/// One element, in any type.
class Element {
public:
  Element(DType type, Scalar value);
  /// Gives this element to every iteration.
  Place everywhere() const;

private:
  mutable int64_t bits = 0;
  int64_t bytes;
};

/// An input or output of the current call, on the dimensions of its `LoopNest`.
struct Operand {
  explicit Operand(const Access &access);

  DType type;
  Scalar fill;
  int64_t storedBytes;
  int64_t computeBytes;
  /// From the stored type to the compute type, and back.
  CopyRoutine widen;
  CopyRoutine narrow;
  /// Within the stored type, and within the compute type.
  CopyRoutine copyStored;
  CopyRoutine copyComputed;
  Element storedFill;
  Element computedFill;

  /// How `read` turns the codes of a contraction's factor into `(codes - zero) * scale`.
  struct Decoding {
    struct Term {
      /// Read as floats; or else null.
      const Operand *operand = nullptr;
      float constant = 0;
    };
    Term zero;
    Term scale;
    /// Null if the codes must be widened first.
    DecodeRoutine ofCodes;
    DecodeRoutine ofFloats;
  };
  std::optional<Decoding> decoding;

  std::byte *base = nullptr;
  LocalAffine address;
  /// Only those that fail somewhere in the call.
  std::vector<Bound> guards;

  Place place() const { return {base, storedBytes, &address}; }
  /// Stored booleans are not, as any byte but 0 stands for 1.
  bool isStoredAsComputed() const {
    return type == DType::F32 || type == DType::I64 || type == DType::F64;
  }
  bool isPlainFloat() const { return type == DType::F32 && !decoding; }
  bool uses(int64_t dim) const;
  /// Chooses the compute type of an input. Integers of up to 32 bits may be read as floats.
  void readAs(DType compute);

  /// The box's elements, if they lie in order, unguarded and in their compute type. Otherwise null.
  std::byte *inPlace(const Box &box) const;
  /// Both take a buffer of the compute type, and leave `box` as it was.
  void read(Box &box, void *buffer, const LocalAffine &layout) const;
  void write(Box &box, void *buffer, const LocalAffine &layout) const;
  /// As `read`, but keeps the stored type.
  void readStored(Box &box, Place to) const;
};

} // namespace sn::kernels
