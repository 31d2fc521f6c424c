#include "runtime/Kernels/CopyRoutines.h"

#include "runtime/Base/Encoding.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/CopyRoutines.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
T identity(T value) {
  return value;
}

/// Eight 32-bit lanes, which the compiler maps onto whatever vectors the target has.
using Octet = float __attribute__((vector_size(32)));

/// Transposes the two 4x4 halves of four octets.
HWY_INLINE void transposeHalves(Octet *rows) {
  const Octet low01 = __builtin_shufflevector(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
  const Octet high01 = __builtin_shufflevector(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
  const Octet low23 = __builtin_shufflevector(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
  const Octet high23 = __builtin_shufflevector(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
  rows[0] = __builtin_shufflevector(low01, low23, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[1] = __builtin_shufflevector(low01, low23, 2, 3, 10, 11, 6, 7, 14, 15);
  rows[2] = __builtin_shufflevector(high01, high23, 0, 1, 8, 9, 4, 5, 12, 13);
  rows[3] = __builtin_shufflevector(high01, high23, 2, 3, 10, 11, 6, 7, 14, 15);
}

/// A row ends with a run that overlaps the one before, so no row needs a scalar tail.
template <typename To, typename From, To (*convert)(From)>
struct Copier {
  static constexpr bool isPlain = std::is_same_v<Copier, Copier<To, To, identity<To>>>;

  template <int64_t Count, int64_t Step>
  static HWY_INLINE void copyRun(To *HWY_RESTRICT to, const From *HWY_RESTRICT from) {
    if constexpr (Step == 2 && Count % 8 == 0 && std::is_same_v<From, float>) {
      for (int64_t done = 0; done < Count; done += 8) {
        Octet low;
        Octet high;
        std::memcpy(&low, from + 2 * done, sizeof low);
        std::memcpy(&high, from + 2 * done + 7, sizeof high);
        const Octet even = __builtin_shufflevector(low, high, 0, 2, 4, 6, 9, 11, 13, 15);
        copyRun<8, 1>(to + done, reinterpret_cast<const float *>(&even));
      }
    } else {
#pragma clang loop vectorize(assume_safety) vectorize_width(Count) unroll(disable)
      for (int64_t index = 0; index < Count; ++index)
        to[index] = convert(from[index * Step]);
    }
  }

  template <int64_t Count, int64_t Step>
  static void copyRowsInRuns(To *to, const From *from, const Plane plane) {
    const int64_t last = plane.columns - Count;
    for (int64_t row = 0; row < plane.rows; ++row) {
      To *HWY_RESTRICT toRow = to + row * plane.toRow;
      const From *HWY_RESTRICT fromRow = from + row * plane.fromRow;
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t column = 0; column < last; column += Count) {
        // The processor's own prefetcher does not follow the jump to another row.
        if constexpr (Step == 1 && Count >= 16) {
          __builtin_prefetch(fromRow + column + 4 * plane.fromRow);
          __builtin_prefetch(toRow + column + 4 * plane.toRow);
        }
        copyRun<Count, Step>(toRow + column, fromRow + column * Step);
      }
      copyRun<Count, Step>(toRow + last, fromRow + last * Step);
    }
  }

  template <int64_t Step>
  static void copyRows(To *to, const From *from, const Plane &plane) {
    // Where rows nearly touch, the processor fetches ahead by itself, and the C library aligns its
    // stores.
    if constexpr (Step == 1 && isPlain)
      if (plane.columns * sizeof(To) >= 256 &&
          std::max(std::abs(plane.toRow), std::abs(plane.fromRow)) <= 2 * plane.columns) {
        for (int64_t row = 0; row < plane.rows; ++row)
          std::memcpy(to + row * plane.toRow, from + row * plane.fromRow,
                      plane.columns * sizeof(To));
        return;
      }
    if (plane.columns >= 16)
      copyRowsInRuns<16, Step>(to, from, plane);
    else if (plane.columns >= 8)
      copyRowsInRuns<8, Step>(to, from, plane);
    else
      copyRowsInRuns<4, Step>(to, from, plane);
  }

  static HWY_INLINE void transposeSquare(To *to, int64_t toRow, const From *from,
                                         int64_t fromColumn) {
    std::array<Octet, transposeSide> lines;
#pragma unroll
    for (int64_t line = 0; line < transposeSide; ++line)
      lines[line] = loadOctet(from + line * fromColumn);
    transposeHalves(lines.data());
    transposeHalves(lines.data() + 4);
#pragma unroll
    for (int64_t line = 0; line < 4; ++line) {
      const Octet left = lines[line];
      const Octet right = lines[line + 4];
      storeOctet(to + line * toRow, __builtin_shufflevector(left, right, 0, 1, 2, 3, 8, 9, 10, 11));
      storeOctet(to + (line + 4) * toRow,
                 __builtin_shufflevector(left, right, 4, 5, 6, 7, 12, 13, 14, 15));
    }
  }

  static HWY_INLINE Octet loadOctet(const From *from) {
    Octet octet;
    if constexpr (std::is_same_v<From, float>) {
      std::memcpy(&octet, from, sizeof octet);
    } else {
      // Only 16-bit patterns come here; in the upper half of a lane they are BF16's value.
      using Halves = uint16_t __attribute__((vector_size(16)));
      using Words = uint32_t __attribute__((vector_size(32)));
      Halves halves;
      std::memcpy(&halves, from, sizeof halves);
      octet = __builtin_bit_cast(Octet, __builtin_convertvector(halves, Words) << 16);
    }
    return octet;
  }

  static HWY_INLINE void storeOctet(To *to, Octet octet) {
    if constexpr (std::is_same_v<To, float>)
      std::memcpy(to, &octet, sizeof octet);
    else if constexpr (std::is_same_v<From, float>)
      copyRun<8, 1>(to, reinterpret_cast<const float *>(&octet));
    else
      for (int lane = 0; lane < 8; ++lane)
        to[lane] = static_cast<To>(std::bit_cast<uint32_t>(float{octet[lane]}) >> 16);
  }

  static void transpose(To *to, const From *from, const Plane plane) {
    // Two squares side by side fill a cache line of the destination.
    constexpr int64_t band = 2 * transposeSide;
    for (int64_t bandStart = 0; bandStart < plane.columns; bandStart += band)
      for (int64_t nextRow = 0; nextRow < plane.rows; nextRow += transposeSide)
        for (int64_t next = bandStart; next < std::min(bandStart + band, plane.columns);
             next += transposeSide) {
          const int64_t row = std::min(nextRow, plane.rows - transposeSide);
          const int64_t column = std::min(next, plane.columns - transposeSide);
          const From *source = from + column * plane.fromColumn + row;
          if (nextRow % band == 0)
            for (int64_t line = 0; line < transposeSide; ++line)
              __builtin_prefetch(source + (band + line) * plane.fromColumn, 0, 2);
          transposeSquare(to + row * plane.toRow + column, plane.toRow, source, plane.fromColumn);
        }
  }

  /// For any type. Each cache line of the source is read at once, as strides of a power of two
  /// would evict it before its next element is due.
  static void transposeByLines(To *to, const From *from, const Plane plane) {
    constexpr int64_t side = transposeSide;
    for (int64_t nextColumn = 0; nextColumn < plane.columns; nextColumn += side)
      for (int64_t nextRow = 0; nextRow < plane.rows; nextRow += side) {
        const int64_t row = std::min(nextRow, plane.rows - side);
        const int64_t column = std::min(nextColumn, plane.columns - side);
        std::array<std::array<From, side>, side> lines;
#pragma unroll
        for (int64_t line = 0; line < side; ++line)
          std::memcpy(&lines[line], from + (column + line) * plane.fromColumn + row,
                      sizeof lines[0]);
#pragma clang loop unroll(disable)
        for (int64_t within = 0; within < side; ++within)
#pragma unroll
          for (int64_t line = 0; line < side; ++line)
            to[(row + within) * plane.toRow + column + line] = convert(lines[line][within]);
      }
  }

  static void copyElements(To *to, const From *from, Plane plane) {
    if (plane.columns < 4 && plane.rows > plane.columns)
      plane = {plane.columns, plane.rows,       plane.toColumn,
               plane.toRow,   plane.fromColumn, plane.fromRow};
    for (int64_t row = 0; row < plane.rows; ++row)
#pragma clang loop vectorize(disable) unroll_count(4)
      for (int64_t column = 0; column < plane.columns; ++column)
        to[row * plane.toRow + column * plane.toColumn] =
            convert(from[row * plane.fromRow + column * plane.fromColumn]);
  }

  static void copy(void *destination, const void *source, const Plane &plane) {
    auto *to = static_cast<To *>(destination);
    const auto *from = static_cast<const From *>(source);
    if (plane.toColumn == 1 && plane.columns >= 4) {
      if (plane.fromColumn == 1)
        return copyRows<1>(to, from, plane);
      if (plane.fromColumn == 0)
        return copyRows<0>(to, from, plane);
      if constexpr (std::is_same_v<From, To>)
        if (plane.fromColumn == -1)
          return copyRows<-1>(to, from, plane);
      constexpr bool fillsOctets = std::is_same_v<From, float> || std::is_same_v<From, uint16_t>;
      if constexpr (fillsOctets)
        if (plane.fromColumn == 2)
          return copyRows<2>(to, from, plane);
      if (std::abs(plane.fromRow) == 1 && std::min(plane.rows, plane.columns) >= transposeSide) {
        // Reversed rows are taken from the last one on.
        const int64_t first = plane.fromRow < 0 ? plane.rows - 1 : 0;
        const Plane rising{plane.rows, plane.columns,   plane.toRow * plane.fromRow, 1,
                           1,          plane.fromColumn};
        if constexpr (fillsOctets)
          return transpose(to + first * plane.toRow, from - first, rising);
        else
          return transposeByLines(to + first * plane.toRow, from - first, rising);
      }
    }
    copyElements(to, from, plane);
  }
};

/// For what is seldom transposed, and for updates, whose runs must not overlap.
template <typename To, typename From, void (*update)(To &, From)>
void updateRows(void *destination, const void *source, const Plane &given) {
  const Plane plane = given;
  for (int64_t row = 0; row < plane.rows; ++row) {
    To *HWY_RESTRICT to = static_cast<To *>(destination) + row * plane.toRow;
    const From *HWY_RESTRICT from = static_cast<const From *>(source) + row * plane.fromRow;
    int64_t column = 0;
    const auto inRuns = [&](int64_t step) HWY_ATTR __attribute__((always_inline)) {
      constexpr int64_t run = 16;
#pragma clang loop vectorize(disable) unroll(disable)
      for (; column + run <= plane.columns; column += run)
#pragma clang loop vectorize(assume_safety) vectorize_width(run) unroll(disable)
        for (int64_t index = column; index < column + run; ++index)
          update(to[index], from[index * step]);
    };
    if (plane.toColumn == 1 && plane.fromColumn == 1)
      inRuns(1);
    else if (plane.toColumn == 1 && plane.fromColumn == 0)
      inRuns(0);
#pragma clang loop vectorize(disable) unroll(disable)
    for (; column < plane.columns; ++column)
      update(to[column * plane.toColumn], from[column * plane.fromColumn]);
  }
}

template <typename To, typename From, To (*convert)(From)>
void assign(To &to, From from) {
  to = convert(from);
}

template <typename To, typename From, To (*convert)(From)>
constexpr CopyRoutine convertRows = updateRows<To, From, assign<To, From, convert>>;

int64_t toInteger(float from) { return static_cast<int32_t>(from); }
void addToInteger(int64_t &to, float from) {
  to = static_cast<int64_t>(static_cast<uint64_t>(to) + toInteger(from));
}

void chooseIntegerRoutines(IntegerRoutines *routines) {
  *routines = {updateRows<int64_t, float, addToInteger>, convertRows<int64_t, float, toInteger>};
}

template <typename T>
constexpr CopyRoutine copyBits = Copier<T, T, identity<T>>::copy;

template <typename Encoding>
CopyRoutines routinesOf() {
  using Stored = Encoding::Stored;
  using Computed = Encoding::Computed;
  constexpr std::array byWidth = {copyBits<uint8_t>, copyBits<uint16_t>, copyBits<float>,
                                  copyBits<int64_t>};
  constexpr CopyRoutine copy = byWidth[std::countr_zero(sizeof(Stored))];
  CopyRoutines routines{copy, copy, copy, nullptr};
  constexpr bool isCast = std::is_same_v<Encoding, CastEncoding<Stored, Computed>>;
  if constexpr (sizeof(Stored) == 1 && sizeof(Computed) > 1 && !isCast) {
    routines.widen = convertRows<Computed, Stored, Encoding::widen>;
    routines.narrow = convertRows<Stored, Computed, Encoding::narrow>;
  } else if constexpr (!std::is_same_v<Encoding, CastEncoding<Stored, Stored>>) {
    routines.widen = Copier<Computed, Stored, Encoding::widen>::copy;
    routines.narrow = Copier<Stored, Computed, Encoding::narrow>::copy;
  }
  if constexpr (std::is_same_v<Computed, float>)
    routines.widenToFloat = routines.widen;
  else if constexpr (isCast && sizeof(Stored) <= 2)
    routines.widenToFloat = Copier<float, Stored, widenToFloat<Encoding>>::copy;
  else if constexpr (sizeof(Computed) > 1 && !std::is_same_v<Stored, int64_t>)
    routines.widenToFloat = convertRows<float, Stored, widenToFloat<Encoding>>;
  return routines;
}

void writePairs(float *HWY_RESTRICT to, const float *first, const float *second, int64_t count) {
#pragma clang loop vectorize(assume_safety) vectorize_width(8) interleave_count(2)
  for (int64_t index = 0; index < count; ++index) {
    to[2 * index] = first[index];
    to[2 * index + 1] = second[index];
  }
}

void chooseCopyRoutines(DType stored, CopyRoutines *routines) {
  *routines =
      withEncoding(stored, []<typename Encoding>(Encoding) { return routinesOf<Encoding>(); });
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseCopyRoutines);
HWY_EXPORT(chooseIntegerRoutines);
HWY_EXPORT(writePairs);

IntegerRoutines findIntegerRoutines() {
  IntegerRoutines routines{};
  HWY_DYNAMIC_DISPATCH(chooseIntegerRoutines)(&routines);
  return routines;
}

void interleave(float *to, const float *first, const float *second, int64_t count) {
  HWY_DYNAMIC_DISPATCH(writePairs)(to, first, second, count);
}

CopyRoutines findCopyRoutines(DType stored) {
  CopyRoutines routines{};
  HWY_DYNAMIC_DISPATCH(chooseCopyRoutines)(stored, &routines);
  return routines;
}

} // namespace sn::kernels
#endif
