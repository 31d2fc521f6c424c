#include "runtime/Base/Encoding.h"
#include "runtime/Base/Quantization.h"
#include "runtime/Base/ScalarProgram.h"

#include <gmock/gmock.h>

#include <cmath>

namespace sn::test {
namespace {

using testing::Each;
using testing::ElementsAre;

std::vector<DType> typesOfAtMost(int64_t bits) {
  std::vector<DType> types;
  for (int type = 1; type < dtypeCount; ++type)
    if (bitWidth(static_cast<DType>(type)) <= bits)
      types.push_back(static_cast<DType>(type));
  return types;
}

double valueOf(Scalar scalar) { return scalar.real + static_cast<double>(scalar.integer); }

Tensor floats(const Shape &shape, const std::vector<double> &values) {
  Tensor tensor = Tensor::zeros(DType::F32, shape);
  for (int64_t index = 0; index < tensor.elementCount(); ++index)
    tensor.set(index, Scalar::ofReal(values[index]));
  return tensor;
}

std::vector<double> valuesOf(const Tensor &tensor) {
  std::vector<double> values(tensor.elementCount());
  for (int64_t index = 0; index < tensor.elementCount(); ++index)
    values[index] = valueOf(tensor.at(index));
  return values;
}

TEST(Types, TheVectorisedAndThePlainDecodingAgreeOnEveryCode) {
  for (const DType type : typesOfAtMost(8))
    for (int code = 0; code < 1 << bitWidth(type); ++code) {
      const double fast = withEncoding(type, [&]<typename Encoding>(Encoding) {
        return static_cast<double>(Encoding::widen(static_cast<Encoding::Stored>(code)));
      });
      EXPECT_THAT(fast, testing::NanSensitiveDoubleEq(valueOf(loadScalar(type, &code))))
          << nameOf(type) << " " << code;
    }
}

TEST(Types, TheTableHasTheirTrueRangesAndInclusions) {
  for (const DType narrow : typesOfAtMost(8)) {
    std::vector<double> values(size_t{1} << bitWidth(narrow));
    for (size_t code = 0; code < values.size(); ++code)
      values[code] = valueOf(loadScalar(narrow, &code));
    for (const DType wide : typesOfAtMost(32))
      if (holdsAll(wide, narrow))
        for (const double value : values)
          EXPECT_THAT(valueOf(asStored(wide, {value, isFloat(wide) ? 0 : std::llround(value)})),
                      testing::NanSensitiveDoubleEq(value))
              << nameOf(narrow) << " in " << nameOf(wide);
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    EXPECT_EQ(std::ranges::min(values), rangeOf(narrow).least) << nameOf(narrow);
    EXPECT_EQ(std::ranges::max(values), rangeOf(narrow).greatest) << nameOf(narrow);
  }
}

TEST(Types, SmallElementsArePackedFromTheLowestBits) {
  const std::array elements = {std::byte{1}, std::byte{2}, std::byte{3}, std::byte{0},
                               std::byte{2}};
  std::array<std::byte, 3> packed{};
  packElements(DType::U4, elements, packed.data());
  EXPECT_THAT(packed, ElementsAre(std::byte{0x21}, std::byte{0x03}, std::byte{0x02}));
  packElements(DType::U2, elements, packed.data());
  EXPECT_EQ(packed[0], std::byte{0b00'11'10'01});
  std::array<std::byte, 3> some{};
  unpackElements(DType::U2, packed.data(), some, 2);
  EXPECT_THAT(some, ElementsAre(std::byte{3}, std::byte{0}, std::byte{2}));
}

TEST(Quantization, CodesRoundToEvenAndTheLastGroupMayBeShort) {
  const Quantization groups{1, 2, 3};
  const QuantizedTensor rows = quantize(floats({1, 5}, {14, 1, -5, 0, 0}), DType::I4, groups);
  EXPECT_THAT(valuesOf(rows.codes), ElementsAre(7, 0, -2, 0, 0));
  EXPECT_THAT(valuesOf(rows.scales), ElementsAre(2, 0));
  EXPECT_THAT(valuesOf(dequantize(rows, groups)), ElementsAre(14, 0, -4, 0, 0));
}

TEST(Quantization, GroupsMayRunDownColumns) {
  const Tensor values = floats({2, 2}, {127, -1, 2.5, 254});
  const QuantizedTensor columns = quantize(values, DType::I8, {0, 1, 2});
  EXPECT_THAT(valuesOf(columns.scales), ElementsAre(1, 2));
  EXPECT_THAT(valuesOf(columns.codes), ElementsAre(127, 0, 2, 127));
}

TEST(Quantization, MicroscalingTakesAPowerOfTwoAndSaturates) {
  const QuantizedTensor block = quantize(floats({4}, {15, 5, -0.6, 7}), DType::F4E2M1, {0, 1, 32});
  EXPECT_THAT(valuesOf(block.scales), ElementsAre(2));
  EXPECT_THAT(valuesOf(block.codes), ElementsAre(6, 2, -0.5, 4));
}

TEST(Quantization, ANanIsNotHidden) {
  for (const DType type : {DType::I8, DType::F8E4M3FN, DType::F4E2M1}) {
    const Quantization whole{0, 1, 2};
    EXPECT_THAT(valuesOf(dequantize(quantize(floats({2}, {1, NAN}), type, whole), whole)),
                Each(testing::IsNan()));
  }
}

TEST(ScalarProgram, DropsWhatNoResultDependsOn) {
  const auto unary = [](Opcode opcode, int operand) {
    return Instruction{opcode, DType::F32, {operand}};
  };
  ScalarProgram program{
      {DType::F32, DType::F32},
      {unary(Opcode::Neg, 0), unary(Opcode::Exp, 1), unary(Opcode::Sin, 2), unary(Opcode::Log, 3)},
      {5}};
  program.eraseDeadInstructions();
  EXPECT_EQ(program,
            (ScalarProgram{
                {DType::F32, DType::F32}, {unary(Opcode::Exp, 1), unary(Opcode::Log, 2)}, {3}}));
  EXPECT_THAT(program.eraseDeadRegisters(), ElementsAre(1U));
  EXPECT_EQ(program,
            (ScalarProgram{{DType::F32}, {unary(Opcode::Exp, 0), unary(Opcode::Log, 1)}, {2}}));
}

} // namespace
} // namespace sn::test
