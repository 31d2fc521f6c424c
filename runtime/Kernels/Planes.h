// Walks a box plane by plane, for routines that work on two dimensions of several places at once.

#pragma once

#include "runtime/Kernels/Box.h"
#include "runtime/Kernels/CopyRoutines.h"

#include <algorithm>
#include <cstdlib>

namespace sn::kernels {

/// Where each iteration of a box has its element.
struct Place {
  std::byte *base;
  int64_t elementBytes;
  const LocalAffine *address;

  std::byte *first(const Box &box) const { return base + box.first(*address) * elementBytes; }
};

/// The first place is written, and the second is the one whose order matters most in reading.
template <size_t Places>
class Planes {
public:
  /// A dimension of the box, with a stride in elements for each place.
  struct Walk {
    int64_t size;
    std::array<int64_t, Places> strides;
  };

  Planes(const Box &box, const std::array<Place, Places> &places) : box(box), places(places) {
    sortWalks();
    mergeWalks();
    chooseRows();
  }

  const Walk &columns() const { return walks[0]; }
  const Walk &rows() const { return walks[1]; }
  Plane plane() const {
    return {rows().size,          columns().size,    rows().strides[0],
            columns().strides[0], rows().strides[1], columns().strides[1]};
  }

  /// Gives `visit` the first element of each plane, in each place.
  template <typename Visit>
  void forEach(Visit visit) const {
    std::array<std::byte *, Places> firsts;
    for (size_t place = 0; place < Places; ++place)
      firsts[place] = places[place].first(box);
    PerDim position;
    std::fill_n(position.begin(), count, 0);
    for (int64_t index = 0; index < count;) {
      visit(firsts);
      for (index = 2; index < count; ++index) {
        const int64_t steps = position[index] + 1 < walks[index].size ? 1 : -position[index];
        position[index] += steps;
        for (size_t place = 0; place < Places; ++place)
          firsts[place] += steps * walks[index].strides[place] * places[place].elementBytes;
        if (steps == 1)
          break;
      }
    }
  }

private:
  /// In the order of the place that is written.
  void sortWalks() {
    for (int64_t dim = 0; dim < box.rank; ++dim) {
      if (box.sizes[dim] == 1)
        continue;
      Walk walk{box.sizes[dim]};
      for (size_t place = 0; place < Places; ++place)
        walk.strides[place] = places[place].address->coefficients[dim];
      int64_t slot = count++;
      for (; slot > 0 && std::abs(walks[slot - 1].strides[0]) > std::abs(walk.strides[0]); --slot)
        walks[slot] = walks[slot - 1];
      walks[slot] = walk;
    }
  }

  /// Leaves at least two.
  void mergeWalks() {
    int64_t kept = std::min<int64_t>(count, 1);
    for (int64_t index = 1; index < count; ++index) {
      Walk &last = walks[kept - 1];
      if (std::ranges::equal(walks[index].strides, last.strides,
                             [&](int64_t next, int64_t own) { return next == own * last.size; }))
        last.size *= walks[index].size;
      else
        walks[kept++] = walks[index];
    }
    for (; kept < 2; ++kept)
      walks[kept] = {1, {}};
    count = kept;
  }

  /// The best rows let the plane be transposed, or else are enough to pay for the call.
  void chooseRows() {
    const auto transposes = [&](const Walk &walk) {
      return std::abs(columns().strides[1]) > 2 && std::abs(walk.strides[1]) == 1 &&
             walk.size >= transposeSide;
    };
    for (int64_t index = 2; index < count && !transposes(rows()); ++index)
      if (transposes(walks[index]) ||
          (rows().size < transposeSide && walks[index].size > rows().size))
        std::swap(walks[1], walks[index]);
  }

  const Box &box;
  std::array<Place, Places> places;
  std::array<Walk, maxLoops> walks;
  int64_t count = 0;
};

} // namespace sn::kernels
