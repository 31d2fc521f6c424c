#include "runtime/Kernels/Operand.h"

#include <algorithm>
#include <cstdlib>

namespace sn::kernels {
namespace {

/// The floats of a zero or a scale over a box: where they lie, or else in `staged`.
Place placeOf(const Operand::Decoding::Term &term, const Box &box, std::vector<float> &staged,
              LocalAffine &layout) {
  if (term.operand != nullptr && term.operand->isPlainFloat() && term.operand->guards.empty())
    return term.operand->place();
  Box distinct = box;
  std::array<int64_t, maxLoops> used;
  size_t count = 0;
  for (int64_t dim = 0; dim < box.rank; ++dim)
    if (term.operand != nullptr && box.sizes[dim] > 1 && term.operand->uses(dim))
      used[count++] = dim;
    else
      distinct.sizes[dim] = 1;
  // In the operand's own order, which makes the copy a plain one.
  std::ranges::sort(std::span(used).first(count), {},
                    [&](int64_t dim) { return std::abs(term.operand->address.coefficients[dim]); });
  for (int64_t stride = 1; const int64_t dim : std::span(used).first(count)) {
    layout.coefficients[dim] = stride;
    layout.offset -= stride * box.starts[dim];
    stride *= box.sizes[dim];
  }
  staged.resize(std::max(staged.size(), static_cast<size_t>(distinct.volume())));
  if (term.operand != nullptr)
    term.operand->read(distinct, staged.data(), layout);
  else
    staged[0] = term.constant;
  return {reinterpret_cast<std::byte *>(staged.data()), sizeof(float), &layout};
}

bool runTogether(const Box &box, const LocalAffine &one, const LocalAffine &other) {
  for (int64_t dim = 0; dim < box.rank; ++dim)
    if (box.sizes[dim] > 1 && one.coefficients[dim] == 1 && other.coefficients[dim] == 1)
      return true;
  return false;
}

void decodeBox(const Box &box, Place to, Place codes, const Operand::Decoding &decoding,
               DecodeRoutine routine) {
  thread_local std::array<std::vector<float>, 2> staged;
  std::array<LocalAffine, 2> layouts{};
  const Planes<4> planes(box, {to, codes, placeOf(decoding.zero, box, staged[0], layouts[0]),
                               placeOf(decoding.scale, box, staged[1], layouts[1])});
  const Plane plane = planes.plane();
  planes.forEach([&](const auto &firsts) {
    const auto terms = [&](size_t place) {
      return PlaneTerms{reinterpret_cast<const float *>(firsts[place]),
                        planes.rows().strides[place], planes.columns().strides[place]};
    };
    routine(reinterpret_cast<float *>(firsts[0]), firsts[1], plane, terms(2), terms(3));
  });
}

} // namespace

void copyBox(const Box &box, Place to, Place from, CopyRoutine routine) {
  const Planes<2> planes(box, {to, from});
  const Plane plane = planes.plane();
  planes.forEach([&](const auto &firsts) { routine(firsts[0], firsts[1], plane); });
}

Element::Element(DType type, Scalar value) : bytes(byteWidth(type)) {
  storeScalar(type, value, &bits);
}

Place Element::everywhere() const {
  static constexpr LocalAffine zero;
  return {reinterpret_cast<std::byte *>(&bits), bytes, &zero};
}

Operand::Operand(const Access &access)
    : type(access.type), fill(access.fill), storedBytes(byteWidth(type)),
      computeBytes(byteWidth(computeType(type))), widen(findCopyRoutines(type).widen),
      narrow(findCopyRoutines(type).narrow), copyStored(findCopyRoutines(type).copy),
      copyComputed(findCopyRoutines(computeType(type)).copy), storedFill(type, access.fill),
      computedFill(computeType(type), access.fill) {}

void Operand::readAs(DType compute) {
  if (byteWidth(compute) == computeBytes)
    return;
  const bool asFloat = compute == DType::F32;
  computeBytes = byteWidth(compute);
  widen = asFloat ? findCopyRoutines(type).widenToFloat : findCopyRoutines(type).widen;
  copyComputed = findCopyRoutines(compute).copy;
  computedFill = {
      compute, asFloat && !isFloat(type) ? Scalar::ofReal(static_cast<float>(fill.integer)) : fill};
}

bool Operand::uses(int64_t dim) const {
  if (decoding)
    for (const Operand *term : {decoding->zero.operand, decoding->scale.operand})
      if (term != nullptr && term->uses(dim))
        return true;
  return address.coefficients[dim] != 0 || std::ranges::any_of(guards, [&](const Bound &guard) {
           return guard.index.coefficients[dim] != 0;
         });
}

std::byte *Operand::inPlace(const Box &box) const {
  const bool usable = isStoredAsComputed() && box.flatStride(address, box.dims()) == 1 &&
                      box.coverage(guards) == Coverage::All;
  return usable ? place().first(box) : nullptr;
}

void Operand::read(Box &box, void *buffer, const LocalAffine &layout) const {
  const Place to{static_cast<std::byte *>(buffer), computeBytes, &layout};
  const bool isWhole = box.coverage(guards) == Coverage::All;
  // Widening alone is the faster where it must transpose.
  if (isWhole && decoding && decoding->ofCodes != nullptr && runTogether(box, layout, address))
    return decodeBox(box, to, place(), *decoding, decoding->ofCodes);
  if (!isWhole)
    copyBox(box, to, computedFill.everywhere(), copyComputed);
  box.forEachPassing(guards, [&] { copyBox(box, to, place(), widen); });
  if (decoding)
    decodeBox(box, to, to, *decoding, decoding->ofFloats);
}

void Operand::readStored(Box &box, Place to) const {
  if (box.coverage(guards) != Coverage::All)
    copyBox(box, to, storedFill.everywhere(), copyStored);
  box.forEachPassing(guards, [&] { copyBox(box, to, place(), copyStored); });
}

void Operand::write(Box &box, void *buffer, const LocalAffine &layout) const {
  const Place from{static_cast<std::byte *>(buffer), computeBytes, &layout};
  box.forEachPassing(guards, [&] { copyBox(box, place(), from, narrow); });
}

} // namespace sn::kernels
