#include "runtime/Base/Error.h"
#include "runtime/Kernels/DecodeRoutines.h"
#include "runtime/Kernels/PackedWeight.h"
#include "test/unit/Kernels/RandomProblem.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

namespace sn::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Runs each test on the best instruction set of this processor, on AVX2, and on the portable one.
class HostKernels : public testing::TestWithParam<int64_t> {
protected:
  void SetUp() override { hwy::DisableTargets(GetParam()); }
  void TearDown() override { hwy::DisableTargets(0); }
};

// Better targets have lower bits.
INSTANTIATE_TEST_SUITE_P(Targets, HostKernels, testing::Values(0, HWY_AVX2 - 1, HWY_EMU128 - 1));

bool sameBits(const std::vector<Array> &left, const std::vector<Array> &right) {
  return std::ranges::equal(left, right, {}, &Array::bytes, &Array::bytes);
}

Loop parallel(int64_t size) { return {.size = size, .block = size}; }
Loop reduced(int64_t size) { return {.size = size, .block = size, .reduced = true}; }

Problem problemOf(Kernel kernel, std::vector<Array> inputs, std::vector<Array> outputs) {
  Problem problem{std::move(kernel), std::move(inputs), std::move(outputs)};
  Random random(1);
  problem.allocate(random);
  return problem;
}

/// Makes the result depend on the order of the sums.
void useFractions(Problem &problem, Random &random) {
  for (Array &input : problem.inputs)
    for (int64_t index = 0; isFloat(input.type) && index < input.size(); ++index)
      input.set(index, Scalar::ofReal(static_cast<float>(random.between(-999, 999)) / 997));
}

Problem linear(int64_t m, int64_t n, int64_t k, bool weightByRows, DType type = DType::F32) {
  return problemOf({.kind = KernelKind::Contract, .loops = {parallel(m), parallel(n), reduced(k)}},
                   {{type, {k, 0, 1}}, {type, weightByRows ? Shape{0, k, 1} : Shape{0, 1, n}}},
                   {{DType::F32, {n, 1, 0}}});
}

/// Two images of `side` by `side` results, with their channels last. Loops: image, row, column,
/// output channel, tap row, tap column, input channel. Without input channels it is depthwise.
Problem convolution(int64_t side, int64_t from, int64_t to, int64_t step = 1) {
  const int64_t pixel = from > 0 ? from : to;
  const int64_t line = (step * (side - 1) + 3) * pixel;
  const int64_t depth = std::max<int64_t>(from, 1);
  return problemOf(
      {.kind = KernelKind::Contract,
       .loops = {parallel(2), parallel(side), parallel(side), parallel(to), reduced(3), reduced(3),
                 reduced(depth)}},
      {{DType::F32,
        {line * line / pixel, step * line, step * pixel, from > 0 ? 0 : 1, line, pixel, 1}},
       {DType::F32, {0, 0, 0, 9 * depth, 3, 1, 9}}},
      {{DType::F32, {side * side * to, side * to, to, 1, 0, 0, 0}}});
}

/// Gives the contraction some steps, on constants and on inputs that use any of its parallel loops.
void addEpilogue(Problem &problem, Random &random) {
  using enum Opcode;
  for (int64_t steps = random.between(1, 4); steps > 0; --steps) {
    EpilogueStep &step = problem.epilogue.emplace_back(
        EpilogueStep{random.pick({Add, Sub, Mul, Div, Min, Max}), random.oneIn(2), {}, 3});
    if (random.oneIn(4))
      continue;
    step.input = problem.inputs.size();
    Shape &strides =
        problem.inputs.emplace_back(Array{DType::F32, problem.outputs[0].strides}).strides;
    const int64_t scale = random.pick({1, 1, 2});
    for (int64_t &stride : strides)
      stride *= random.oneIn(3) ? 0 : scale;
  }
  problem.allocate(random);
}

/// NaNs and infinities must be in the same places.
void expectNear(const Array &got, const Array &want, float margin) {
  for (int64_t index = 0; index < want.size(); ++index)
    ASSERT_THAT(got.get(index).real, testing::NanSensitiveDoubleNear(want.get(index).real, margin))
        << "at " << index;
}

/// Applies one instruction to every element of `operands`, which all have one length.
Array applyToAll(const Instruction &instruction, const std::vector<DType> &types,
                 const std::vector<std::vector<Scalar>> &operands, DType stored) {
  std::vector<Array> inputs;
  for (const DType type : types)
    inputs.push_back({type, {1}});
  Problem problem = problemOf(
      {.loops = {parallel(std::ssize(operands[0]))}, .body = singleInstruction(instruction, types)},
      inputs, {{stored, {1}}});
  for (size_t which = 0; which < types.size(); ++which)
    for (int64_t index = 0; index < std::ssize(operands[which]); ++index)
      problem.inputs[which].set(index, operands[which][index]);
  return problem.run(1)[0];
}

/// Infinities, NaNs and zeros must be just right; other floats may be `ulps` off.
bool agree(Scalar got, Scalar want, int ulps, DType type = DType::F32) {
  if (std::isnan(want.real) || std::isnan(got.real))
    return std::isnan(want.real) && std::isnan(got.real);
  if (std::isinf(want.real) || want.real == 0)
    return got == want;
  if (type == DType::F64)
    return std::abs(got.real / want.real - 1) <= ulps * std::numeric_limits<double>::epsilon();
  return std::abs(int64_t{std::bit_cast<int32_t>(got.asFloat())} -
                  std::bit_cast<int32_t>(want.asFloat())) <= ulps;
}

std::vector<Scalar> specialValues(DType type) {
  std::vector<Scalar> values;
  if (type == DType::Bool)
    return {Scalar::ofInteger(0), Scalar::ofInteger(1)};
  if (type == DType::I64) {
    for (const int64_t value : Shape{0, 1, 2, 7, 63, 64, 200, 70000, INT64_MAX})
      values.insert(values.end(), {Scalar::ofInteger(value), Scalar::ofInteger(~value)});
    return values;
  }
  // 1 + 2^-8 and 1 + 3 * 2^-8 are ties in BF16, and 65520 is F16's first infinity.
  for (const float value : {0.0F, 1e-45F, 1e-39F, 0.3F, 0.5F, 1.0F, 0x1.01p0F, 0x1.03p0F, 2.5F,
                            88.7F, 100.0F, 65520.0F, 0x1p63F, 3.4e38F, infinity, NAN})
    values.insert(values.end(), {Scalar::ofReal(value), Scalar::ofReal(-value)});
  return values;
}

void expectRightOnSpecialValues(const Instruction &instruction, const std::vector<DType> &types) {
  std::vector<std::vector<Scalar>> operands(3);
  for (const Scalar first : specialValues(types.front()))
    for (const Scalar second : specialValues(types.back())) {
      operands[0].push_back(first);
      operands[1].push_back(second);
      operands[2].push_back(specialValues(types.back())[1]);
    }
  const Array got = applyToAll(instruction, types, operands, instruction.type);
  const int ulps = instruction.opcode >= Opcode::Rsqrt ? 4 : 0;
  for (int64_t index = 0; index < got.size(); ++index) {
    const std::array given = {operands[0][index], operands[1][index], operands[2][index]};
    ASSERT_TRUE(
        agree(got.get(index), evaluate(instruction, types.front(), given), ulps, instruction.type))
        << nameOf(instruction.opcode) << " of " << nameOf(types.back()) << ", case " << index;
  }
}

TEST_P(HostKernels, RandomKernelsMatchThePlainLoop) {
  for (int kind = 0; kind <= static_cast<int>(KernelKind::Scatter); ++kind)
    for (uint64_t seed = 0; seed < 300; ++seed) {
      Random random(seed + static_cast<uint64_t>(GetParam()));
      Problem problem =
          randomProblem(static_cast<KernelKind>(kind), seed % 8 == 0 ? 60'000 : 4'000, random);
      ASSERT_TRUE(sameBits(problem.run(seed % 16 == 0 ? 3 : 1), problem.runPlainLoop()))
          << nameOf(problem.kernel.kind) << ", seed " << seed;
    }
}

TEST_P(HostKernels, LinearLayersMatchThePlainLoop) {
  for (const auto [m, n, k] : {std::array{1, 4200, 19},
                               {1, 5, 7000},
                               {5, 70, 300},
                               {8, 530, 33},
                               {20, 45, 520},
                               {53, 270, 18},
                               {1030, 17, 20}})
    for (const bool weightByRows : {false, true})
      for (const DType type : {DType::F32, DType::BF16}) {
        Problem problem = linear(m, n, k, weightByRows, type);
        problem.accumulate = type == DType::BF16;
        ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop()))
            << m << "x" << n << "x" << k << " " << weightByRows << " " << nameOf(type);
      }
}

TEST_P(HostKernels, CodesWithScalesInGroupsMatchThePlainLoop) {
  // Loops: row, column, group, place in the group.
  constexpr int64_t groups = 5;
  for (const auto [m, n, size] : {std::array<int64_t, 3>{1, 70, 32}, {3, 17, 21}, {9, 19, 32}})
    for (const DType type : {DType::I8, DType::I4, DType::U2, DType::F8E4M3FN, DType::F4E2M1})
      for (const DType rounded : {DType::F32, DType::BF16, DType::F16})
        for (const int64_t depth = groups * size;
             const Shape &strides : {Shape{0, depth, size, 1}, Shape{0, 1, size * n, n}}) {
          ScalarProgram body{{DType::F32, computeType(type), DType::F32, DType::F32}};
          int weight = isFloat(type) ? 1 : body.append({Opcode::Convert, DType::F32, {1}});
          weight = body.append({Opcode::Sub, DType::F32, {weight, 2}});
          weight = body.append({Opcode::Mul, DType::F32, {weight, 3}});
          if (rounded != DType::F32)
            weight = body.append({Opcode::Round, DType::F32, {weight}, {}, rounded});
          body.results = {0, weight};
          Problem problem =
              problemOf({.kind = KernelKind::Contract,
                         .loops = {parallel(m), parallel(n), reduced(groups), reduced(size)},
                         .body = body},
                        {{DType::F32, {depth, 0, size, 1}},
                         {type, strides},
                         {DType::BF16, {0, 0, 1, 0}},
                         {DType::F32, {0, groups, 1, 0}}},
                        {{DType::F32, {n, 1, 0, 0}}});
          ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop()))
              << m << " " << nameOf(type) << " " << nameOf(rounded);
        }
}

TEST_P(HostKernels, EveryCodeOfOneByteIsDecodedAsItIsLoaded) {
  std::array<uint8_t, 256> codes{};
  std::iota(codes.begin(), codes.end(), 0);
  const float zero = 0;
  const float scale = 2;
  for (const DType type : {DType::I8, DType::U8, DType::I4, DType::U4, DType::I2, DType::F8E4M3FN,
                           DType::F8E4M3FNUZ, DType::F8E5M2, DType::F4E2M1}) {
    std::array<float, codes.size()> decoded{};
    kernels::findDecodeRoutine(type, {})(decoded.data(), codes.data(), {.columns = codes.size()},
                                         {&zero}, {&scale});
    for (const uint8_t &code : codes) {
      const double expected = loadScalar(type, &code).asDouble(type);
      EXPECT_THAT(double{decoded[code]}, testing::NanSensitiveDoubleEq(scale * expected))
          << nameOf(type) << " " << int{code};
    }
  }
}

TEST_P(HostKernels, AScaleThatIsNanSurvivesRounding) {
  const std::array<int8_t, 32> codes{1};
  const float zero = 0;
  const auto scale = std::bit_cast<float>(0x7FFFFFFF);
  std::array<float, codes.size()> decoded{};
  kernels::findDecodeRoutine(DType::I8, DType::BF16)(decoded.data(), codes.data(),
                                                     {.columns = codes.size()}, {&zero}, {&scale});
  EXPECT_THAT(decoded, testing::Each(testing::IsNan()));
}

TEST_P(HostKernels, LongIntegerProductsAreExact) {
  for (const int64_t rows : {1, 20}) {
    Problem problem = linear(rows, 20, 3001, true, DType::U8);
    problem.outputs[0].type = DType::I64;
    Random random(1);
    problem.allocate(random);
    for (Array &input : problem.inputs)
      std::ranges::fill(input.bytes, std::byte{255});
    EXPECT_EQ(problem.run(2)[0].get(7).integer, 3001 * 255 * 255);
  }
}

TEST_P(HostKernels, PaddedConvolutionsMatchThePlainLoop) {
  // Loops: image, group, output channel, row, column, input channel, tap row, tap column.
  for (const auto [groups, channels, taps, stride] :
       {std::array<int64_t, 4>{1, 10, 3, 1}, {1, 3, 7, 2}, {1, 12, 1, 2}, {6, 1, 3, 1}}) {
    const int64_t side = 19;
    const int64_t out = (side - 1) / stride + 1;
    const int64_t plane = side * side;
    const int64_t filter = channels * taps * taps;
    Array image{
        DType::F32,
        {groups * channels * plane, channels * plane, 0, stride * side, stride, plane, side, 1},
        {{{-taps / 2, {0, 0, 0, stride, 0, 0, 1, 0}}, side},
         {{-taps / 2, {0, 0, 0, 0, stride, 0, 0, 1}}, side}}};
    Problem problem = problemOf(
        {.kind = KernelKind::Contract,
         .loops = {parallel(2), parallel(groups), parallel(channels), parallel(out), parallel(out),
                   reduced(channels), reduced(taps), reduced(taps)}},
        {image, {DType::F32, {0, channels * filter, filter, 0, 0, taps * taps, taps, 1}}},
        {{DType::F32,
          {groups * channels * out * out, channels * out * out, out * out, out, 1, 0, 0, 0}}});
    ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop())) << taps << " taps";
  }
}

TEST_P(HostKernels, ConvolutionsWithChannelsLastMatchThePlainLoop) {
  // The first would suit Winograd's transforms, but for its integers.
  for (const auto [side, from, to, step] : {std::array<int64_t, 4>{8, 32, 32, 1},
                                            {5, 100, 19, 2},
                                            {9, 3, 24, 2},
                                            {7, 0, 45, 1},
                                            {6, 0, 24, 2}}) {
    Problem problem = convolution(side, from, to, step);
    // Sums of the transforms would be too long for a float.
    problem.inputs[0].set(problem.inputs[0].size() / 3, Scalar::ofReal(0x1p21F + 1));
    ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop())) << from << " to " << to;
  }
}

TEST_P(HostKernels, WinogradsTransformsKeepValuesAndInfinities) {
  Random random(4);
  for (const auto [side, from, to] : {std::array<int64_t, 3>{8, 32, 32}, {13, 19, 70}}) {
    Problem problem = convolution(side, from, to);
    problem.epilogue = {{Opcode::Max, false, {}, -2}};
    useFractions(problem, random);
    Array &image = problem.inputs[0];
    const std::vector<Array> plain = problem.run(1);
    expectNear(plain[0], problem.runPlainLoop()[0], 2e-5F);
    EXPECT_TRUE(sameBits(problem.run(3), plain));

    // The image's first pixel is in the first window alone, though in a patch with three more.
    image.set(0, Scalar::ofReal(1e30F));
    const Array huge = problem.run(1)[0];
    for (int64_t index = to; index < huge.size(); ++index)
      ASSERT_EQ(huge.get(index), plain[0].get(index));

    for (const float special : {infinity, NAN}) {
      image.set(0, {});
      image.set(image.size() / 3, Scalar::ofReal(special));
      const Array direct = problem.run(2)[0];
      expectNear(direct, problem.runPlainLoop()[0], 2e-5F);
      // Direct sums round otherwise, which shows that the transforms were in use.
      EXPECT_FALSE(std::ranges::equal(std::span(direct.bytes).last(256),
                                      std::span(plain[0].bytes).last(256)));
    }
  }
}

TEST_P(HostKernels, EpiloguesMatchThePlainLoop) {
  Random random(5);
  for (int round = 0; round < 60; ++round) {
    Problem problem = round % 3 == 0 ? convolution(random.between(2, 5), random.pick({0, 5}),
                                                   random.between(1, 40))
                                     : linear(random.between(1, 40), random.between(1, 70),
                                              random.pick({1, 7, 800}), random.oneIn(2));
    if (round % 3 == 1)
      problem.outputs[0].strides = {1, problem.kernel.loops[0].size, 0};
    addEpilogue(problem, random);
    SCOPED_TRACE(round);
    expectNear(problem.run(2)[0], problem.runPlainLoop()[0], 0);
  }
}

TEST(HostKernel, AnEpilogueMayReadWhatItOverwrites) {
  std::vector<float> ones(32 * size_t{32}, 1);
  std::vector<float> state(ones.size(), 100);
  const auto operandOf = [](std::vector<float> &array, const LocalAffine &address) {
    return HostOperand{reinterpret_cast<std::byte *>(array.data()), address};
  };
  const HostOperand updated = operandOf(state, {0, {32, 1, 0}});
  const Kernel kernel{.kind = KernelKind::Contract,
                      .loops = {parallel(32), parallel(32), reduced(32)},
                      .inputs = {{}, {}, {}},
                      .outputs = {{}}};
  Workers workers(1);
  makeContraction(kernel, {{Opcode::Sub, true, 2}})
      ->run({{32, 32, 32},
             {operandOf(ones, {0, {32, 0, 1}}), operandOf(ones, {0, {0, 1, 32}}), updated},
             {updated}},
            workers);
  EXPECT_THAT(state, testing::Each(68));
}

TEST_P(HostKernels, APackedWeightTakesTheWeightsPlace) {
  Random random(6);
  for (Problem problem : {linear(20, 210, 900, true), linear(20, 210, 900, false, DType::BF16),
                          convolution(8, 32, 40), convolution(4, 100, 40), convolution(4, 0, 40)}) {
    useFractions(problem, random);
    const std::vector<Array> unpacked = problem.run(1);
    Bytes &weight = problem.inputs[1].bytes;
    PackedWeight keeper(std::ssize(weight), [&] { std::ranges::fill(weight, std::byte{0x3F}); });
    problem.keeper = &keeper;
    EXPECT_TRUE(sameBits(problem.run(1), unpacked));
    Bytes memory(keeper.wantedBytes());
    keeper.provide(memory.data());
    for (const int threads : {2, 3})
      EXPECT_TRUE(sameBits(problem.run(threads), unpacked));
    EXPECT_THAT(weight, testing::Each(std::byte{0x3F}));
  }
}

TEST(HostKernel, AWeightThatIsReadInTwoWaysIsNotKept) {
  for (const bool streams : {false, true}) {
    Problem problem = linear(40, 64, 64, true);
    PackedWeight keeper(std::ssize(problem.inputs[1].bytes), [] {});
    problem.keeper = &keeper;
    problem.run(1);
    EXPECT_TRUE(keeper.isOffered());
    if (streams)
      problem.kernel.loops[0] = parallel(1);
    else
      problem.inputs[1].strides = {0, 1, 64};
    problem.run(1);
    EXPECT_FALSE(keeper.isOffered());
  }
}

TEST_P(HostKernels, SlidingWindowsMatchThePlainLoop) {
  // Loops: plane, row, column, tap row, tap column.
  for (const int64_t columns : {3, 4, 7, 8, 21, 8194})
    for (const int64_t step : {1, 2}) {
      const int64_t width = columns * step + 2;
      const std::vector loops = {parallel(2), parallel(3), parallel(columns), reduced(2),
                                 reduced(3)};
      const Array image{DType::F32, {8 * width, step * width, step, width, 1}};
      const Array out{DType::F32, {3 * columns, columns, 1, 0, 0}};
      std::vector<Problem> problems;
      for (const Shape &weights :
           {Shape{6, 0, 0, 3, 1}, {0, 6, 0, 3, 1}, {0, 0, 1, 3 * columns, columns}})
        problems.push_back(problemOf({.kind = KernelKind::Contract, .loops = loops},
                                     {image, {DType::F32, weights}}, {out}));
      for (const auto &[opcode, initial] :
           {std::pair(Opcode::Add, 0.0F), {Opcode::Max, -infinity}, {Opcode::Min, infinity}})
        problems.push_back(
            problemOf({.kind = KernelKind::Reduce,
                       .loops = loops,
                       .body = {{DType::F32}, {}, {0}},
                       .combiner = singleInstruction({opcode}, {DType::F32, DType::F32}),
                       .initial = {Scalar::ofReal(initial)}},
                      {image}, {out}));
      for (Problem &problem : problems) {
        problem.inputs[0].set(width + 1, Scalar::ofReal(NAN));
        ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop())) << columns << " by " << step;
      }
    }
}

TEST_P(HostKernels, FiltersOfSeveralRowsMatchThePlainLoop) {
  // Loops: plane, row, column, tap row, tap column.
  for (const int64_t side : {3, 5, 7})
    for (const auto [rows, columns] : {std::array<int64_t, 2>{4, 16}, {7, 37}}) {
      const int64_t width = columns + side - 1;
      Problem problem = problemOf(
          {.kind = KernelKind::Contract,
           .loops = {parallel(9), parallel(rows), parallel(columns), reduced(side), reduced(side)}},
          {{DType::F32, {(rows + side) * width, width, 1, width, 1}},
           {DType::F32, {side * side, 0, 0, side, 1}}},
          {{DType::F32, {rows * columns, columns, 1, 0, 0}}});
      ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop())) << side << ", " << columns;
    }
}

Kernel sumOver(std::vector<Loop> loops, ScalarProgram body) {
  return {.kind = KernelKind::Reduce,
          .loops = std::move(loops),
          .body = std::move(body),
          .combiner = singleInstruction({Opcode::Add}, {DType::F32, DType::F32}),
          .initial = {Scalar()}};
}

TEST_P(HostKernels, OverlappingWindowsAddUpAsInThePlainLoop) {
  // Loops: row, column, phase, tap. Tap `t` of a column comes from the window `t` columns before.
  for (const int64_t phases : {1, 2})
    for (const float fill : {0.0F, 5.0F}) {
      const int64_t plane = int64_t{130} * 33;
      Problem problem =
          problemOf(sumOver({parallel(130), parallel(35), parallel(phases), reduced(3)},
                            {{DType::F32}, {}, {0}}),
                    {{DType::F32,
                      {33, 1, plane, phases * plane - 1},
                      {{{0, {0, 1, 0, -1}}, 33}},
                      Scalar::ofReal(fill)}},
                    {{DType::F32, {35 * phases, phases, 1, 0}}});
      ASSERT_TRUE(sameBits(problem.run(2), problem.runPlainLoop())) << phases << ", " << fill;
    }
}

TEST_P(HostKernels, SumsOfProductsAndCountsMatchThePlainLoop) {
  for (const Opcode opcode : {Opcode::Mul, Opcode::Less, Opcode::LessEqual})
    for (const auto [left, right] : {std::array<int64_t, 2>{1, 1}, {1, 0}, {0, 1}})
      for (const int64_t columns : {19, 75, 4101}) {
        const DType type = opcode == Opcode::Mul ? DType::F32 : DType::Bool;
        ScalarProgram body = singleInstruction({opcode, type}, {DType::F32, DType::F32});
        if (type == DType::Bool)
          body.results = {body.append({Opcode::Convert, DType::F32, {2}})};
        Problem problem = problemOf(sumOver({parallel(5), reduced(columns)}, body),
                                    {{DType::F32, {columns, left}}, {DType::F32, {columns, right}}},
                                    {{DType::F32, {1, 0}}});
        ASSERT_TRUE(sameBits(problem.run(1), problem.runPlainLoop())) << nameOf(opcode);
      }
}

TEST_P(HostKernels, PowersOfTwoAreExactForIntegers) {
  const ScalarProgram body{
      {DType::F32}, {{.constant = Scalar::ofReal(2)}, {Opcode::Pow, DType::F32, {1, 0}}}, {2}};
  std::vector<Scalar> exponents = specialValues(DType::F32);
  for (int step = -160 * 37; step < 140 * 37; ++step)
    exponents.push_back(Scalar::ofReal(static_cast<float>(step) / 37));
  Problem problem = problemOf({.loops = {parallel(std::ssize(exponents))}, .body = body},
                              {{DType::F32, {1}}}, {{DType::F32, {1}}});
  for (int64_t index = 0; const Scalar exponent : exponents)
    problem.inputs[0].set(index++, exponent);
  const Array got = problem.run(1)[0];
  for (int64_t index = 0; const Scalar exponent : exponents) {
    const float x = exponent.real;
    ASSERT_TRUE(agree(got.get(index++), Scalar::ofReal(std::exp2(x)), std::trunc(x) == x ? 0 : 2))
        << x;
  }
}

TEST(HostKernel, AMapMayOverwriteWhatItStillNeeds) {
  // After the negation, the second result is the input itself, or its product with the first.
  for (const int second : {0, 2})
    for (const int64_t size : {32, 205, 1030}) {
      const Access line{.shape = {size}, .indices = {{0, {1}}}};
      const Kernel kernel{
          .loops = {parallel(size)},
          .inputs = {line},
          .outputs = {line, line},
          .body = {{DType::F32},
                   {{Opcode::Neg, DType::F32, {0}}, {Opcode::Mul, DType::F32, {0, 1}}},
                   {1, second}}};
      std::vector<float> state(size, 3);
      std::vector<float> other(size);
      const auto operandOf = [](std::vector<float> &array) {
        return HostOperand{reinterpret_cast<std::byte *>(array.data()), {0, {1}}};
      };
      Workers workers(1);
      makeHostKernel(kernel)->run(
          {{size}, {operandOf(state)}, {operandOf(state), operandOf(other)}}, workers);
      EXPECT_THAT(state, testing::Each(-3));
      EXPECT_THAT(other, testing::Each(second == 0 ? 3 : -9));
    }
}

TEST_P(HostKernels, EveryInstructionIsRightOnSpecialValues) {
  const std::array computeTypes = {DType::F32, DType::F64, DType::I64, DType::Bool};
  for (int code = 1; code < opcodeCount; ++code) {
    const auto opcode = static_cast<Opcode>(code);
    int signatures = 0;
    for (const DType operand : computeTypes)
      for (const DType result : computeTypes)
        for (int stored = 0; stored < (opcode == Opcode::Round ? dtypeCount : 1); ++stored) {
          std::vector types(operandCount(opcode), operand);
          if (opcode == Opcode::Select)
            types[0] = DType::Bool;
          const Instruction instruction{opcode, result, {}, {}, static_cast<DType>(stored)};
          if (findDefect(singleInstruction(instruction, types)))
            continue;
          ++signatures;
          expectRightOnSpecialValues(instruction, types);
        }
    EXPECT_GT(signatures, 0) << nameOf(opcode);
  }
}

TEST_P(HostKernels, ElementaryFunctionsAreWithinFourUlps) {
  std::vector<Scalar> values;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 40'009)
    values.push_back(Scalar::ofReal(std::bit_cast<float>(static_cast<uint32_t>(bits))));
  // Sines and cosines lose most near their zeros.
  for (int quarters = 1; quarters < 6000; ++quarters)
    values.push_back(Scalar::ofReal(static_cast<float>(quarters * std::numbers::pi / 2)));
  for (const Opcode opcode :
       {Opcode::Exp, Opcode::Log, Opcode::Tanh, Opcode::Erf, Opcode::Expm1, Opcode::Log1p,
        Opcode::Sin, Opcode::Cos, Opcode::Tan, Opcode::Asin, Opcode::Acos, Opcode::Atan}) {
    const Array got = applyToAll({opcode}, {DType::F32}, {values}, DType::F32);
    for (int64_t index = 0; index < got.size(); ++index)
      ASSERT_TRUE(agree(got.get(index), evaluate({opcode}, DType::F32, {values[index]}), 4))
          << nameOf(opcode) << "(" << values[index].real << ") = " << got.get(index).real;
  }
}

TEST_P(HostKernels, FunctionsOfTwoFloatsAreRightOnOrdinaryValues) {
  Random random(4);
  std::vector<std::vector<Scalar>> operands(2);
  for (int index = 0; index < 20'000; ++index) {
    const auto draw = [&](int octaves) {
      return std::ldexp(static_cast<float>(random.between(1 - (1 << 24), 1 << 24)),
                        static_cast<int>(random.between(-octaves, octaves)) - 24);
    };
    // Whole exponents, bases near 1 with large ones, and any.
    const int kind = index / 1024 % 4;
    operands[0].push_back(Scalar::ofReal(kind == 1 ? 1 + draw(2) / 64 : draw(kind == 2 ? 120 : 8)));
    operands[1].push_back(
        Scalar::ofReal(kind == 0 ? std::round(draw(5)) : draw(kind == 1 ? 12 : 4)));
  }
  for (const auto &[opcode, ulps] :
       {std::pair(Opcode::Pow, 1), {Opcode::Atan2, 4}, {Opcode::Rem, 0}}) {
    const Array got = applyToAll({opcode}, {DType::F32, DType::F32}, operands, DType::F32);
    for (int64_t index = 0; index < got.size(); ++index) {
      const std::array<Scalar, 3> given = {operands[0][index], operands[1][index]};
      ASSERT_TRUE(agree(got.get(index), evaluate({opcode}, DType::F32, given), ulps))
          << nameOf(opcode) << "(" << given[0].real << ", " << given[1].real << ")";
    }
  }
}

TEST_P(HostKernels, IntegersAroundThirtyTwoBitsDivideAndConvertExactly) {
  Random random(5);
  for (const int64_t most : Shape{9, INT32_MAX, int64_t{INT32_MAX} + 1, int64_t{1} << 33}) {
    std::vector<std::vector<Scalar>> operands(2);
    for (int index = 0; index < 1000; ++index) {
      operands[0].push_back(
          Scalar::ofInteger(random.pick({most, -most, random.between(-most, most)})));
      operands[1].push_back(Scalar::ofInteger(random.pick<int64_t>({-1, 7, most - 1, -most})));
    }
    for (const Instruction &instruction :
         {Instruction{Opcode::Div, DType::I64}, {Opcode::Rem, DType::I64}, {Opcode::Convert}}) {
      const std::vector types(operandCount(instruction.opcode), DType::I64);
      const Array got = applyToAll(instruction, types, operands, instruction.type);
      for (int64_t index = 0; index < got.size(); ++index)
        ASSERT_EQ(got.get(index),
                  evaluate(instruction, DType::I64, {operands[0][index], operands[1][index]}));
    }
  }
}

TEST_P(HostKernels, CountersCompareExactlyWhetherOrNotFloatsHoldThem) {
  // counter + 1 == the row's integer, and the sum as a float.
  ScalarProgram body{{DType::I64, DType::I64}};
  const int one = body.append({.type = DType::I64, .constant = Scalar::ofInteger(1)});
  const int next = body.append({Opcode::Add, DType::I64, {1, one}});
  body.results = {body.append({Opcode::Equal, DType::Bool, {next, 0}}),
                  body.append({Opcode::Convert, DType::F32, {next}})};
  for (const int64_t start : Shape{-7, (1 << 21) - 200, (1 << 24) - 100, int64_t{1} << 40}) {
    Problem problem = problemOf(
        {.loops = {parallel(3), parallel(200)}, .counters = {{start, {0, 1}}}, .body = body},
        {{DType::I64, {1, 0}}}, {{DType::Bool, {200, 1}}, {DType::F32, {200, 1}}});
    for (int64_t row = 0; const int64_t wanted : {start + 151, (int64_t{1} << 24) + 1, INT64_MAX})
      problem.inputs[0].set(row++, Scalar::ofInteger(wanted));
    EXPECT_TRUE(sameBits(problem.run(1), problem.runPlainLoop())) << start;
  }
}

TEST_P(HostKernels, NarrowStoresRoundAsStoreScalarDoes) {
  std::vector<Scalar> values = specialValues(DType::F32);
  // Every tie of the small floats is among these, with its neighbours.
  for (uint32_t high = 0; high < 1 << 14; ++high)
    for (const int step : {-1, 0, 1})
      values.push_back(Scalar::ofReal(std::bit_cast<float>((high << 18) + step)));
  std::erase_if(values, [](Scalar value) { return std::isnan(value.real); });
  values.push_back(Scalar::ofReal(NAN));
  for (const DType type : {DType::BF16, DType::F16, DType::F8E4M3FN, DType::F8E4M3FNUZ,
                           DType::F8E5M2, DType::F8E5M2FNUZ, DType::F8E8M0, DType::F4E2M1}) {
    const Array got = applyToAll({Opcode::Convert}, {DType::F32}, {values}, type);
    Array want = got;
    for (int64_t index = 0; index < want.size(); ++index)
      want.set(index, values[index]);
    EXPECT_EQ(got.bytes, want.bytes) << nameOf(type);
  }
}

TEST_P(HostKernels, EachInstructionRoundsByItself) {
  // x^3 + x, with the cube multiplied out as PyTorch does.
  ScalarProgram body{{DType::F32}};
  const int three = body.append({.constant = Scalar::ofReal(3)});
  const int cube = body.append({Opcode::Pow, DType::F32, {0, three}});
  body.results = {body.append({Opcode::Add, DType::F32, {cube, 0}})};
  Problem problem =
      problemOf({.loops = {parallel(101)}, .body = body}, {{DType::F32, {1}}}, {{DType::F32, {1}}});
  Random random(2);
  useFractions(problem, random);
  const Array got = problem.run(1)[0];
  for (int64_t index = 0; index < got.size(); ++index) {
    const float x = problem.inputs[0].get(index).asFloat();
    const float product = x * x * x;
    EXPECT_EQ(got.get(index).real, product + x);
  }
}

TEST_P(HostKernels, CoupledAccumulatorsFindTheFirstMaximum) {
  ScalarProgram pick{{DType::F32, DType::I64, DType::F32, DType::I64}};
  const int less = pick.append({Opcode::Less, DType::Bool, {0, 2}});
  const int tie = pick.append({Opcode::Equal, DType::Bool, {0, 2}});
  const int first = pick.append({Opcode::Min, DType::I64, {1, 3}});
  const int winner = pick.append({Opcode::Select, DType::I64, {less, 3, 1}});
  pick.results = {pick.append({Opcode::Max, DType::F32, {0, 2}}),
                  pick.append({Opcode::Select, DType::I64, {tie, first, winner}})};
  for (const int64_t length : {5, 37, 2500})
    for (const Shape &strides : {Shape{length, 1}, Shape{1, 21}}) {
      Problem problem =
          problemOf({.kind = KernelKind::Reduce,
                     .loops = {parallel(21), reduced(length)},
                     .counters = {{0, {0, 1}}},
                     .body = {{DType::F32, DType::I64}, {}, {0, 1}},
                     .combiner = pick,
                     .initial = {Scalar::ofReal(-infinity), Scalar::ofInteger(INT64_MAX)}},
                    {{DType::F32, strides}}, {{DType::F32, {1, 0}}, {DType::I64, {1, 0}}});
      EXPECT_TRUE(sameBits(problem.run(1), problem.runPlainLoop())) << length;
    }
}

TEST_P(HostKernels, LongSumsStayAccurate) {
  // A single running sum of 100000 tenths is off by 1.4e-4 of its value.
  constexpr int64_t length = 100'000;
  auto sum = [&](Shape strides) {
    return problemOf({.kind = KernelKind::Reduce,
                      .loops = {parallel(16), reduced(length)},
                      .body = {{DType::F32}, {}, {0}},
                      .combiner = singleInstruction({Opcode::Add}, {DType::F32, DType::F32}),
                      .initial = {Scalar()}},
                     {{DType::F32, std::move(strides)}}, {{DType::F32, {1, 0}}});
  };
  for (Problem problem : {sum({1, 1}), sum({1, 0}), linear(1, 2, length, true),
                          linear(1, 16, length, false), linear(9, 9, length, true)}) {
    for (Array &input : problem.inputs)
      for (int64_t index = 0; index < input.size(); ++index)
        input.set(index, Scalar::ofReal(&input == problem.inputs.data() ? 0.1F : 1));
    EXPECT_NEAR(problem.run(1)[0].get(0).real, 10'000, 0.1);
  }
}

TEST(HostKernel, ThreadsChangeNoBit) {
  Random random(3);
  std::vector problems = {linear(1, 1000, 700, true), linear(3, 1000, 700, false),
                          linear(130, 200, 600, true), linear(700, 50, 300, false)};
  for (int count = 0; count < 30; ++count)
    for (const KernelKind kind : {KernelKind::Map, KernelKind::Reduce, KernelKind::Contract})
      problems.push_back(randomProblem(kind, 500'000, random));
  for (size_t index = 0; index < problems.size(); ++index) {
    useFractions(problems[index], random);
    const std::vector<Array> alone = problems[index].run(1);
    for (const int threads : {2, 5})
      ASSERT_TRUE(sameBits(problems[index].run(threads), alone)) << "problem " << index;
  }
}

TEST(HostKernel, TheFirstIndexOutOfRangeIsReported) {
  for (const KernelKind kind : {KernelKind::Gather, KernelKind::Scatter})
    for (const int64_t wrong : {987654, 10, -1}) {
      const Array table{.strides = {0, 1}, .extraElements = 9 * int64_t{64}};
      const Array rows{.strides = {64, 1}};
      const bool gathers = kind == KernelKind::Gather;
      Problem problem = problemOf(
          {.kind = kind, .loops = {parallel(4000), parallel(64)}, .indirections = {{10, 64}}},
          {gathers ? table : rows, {DType::I64, {1, 0}}}, {gathers ? rows : table});
      for (int64_t row = 0; row < 4000; ++row)
        problem.inputs[1].set(row, Scalar::ofInteger(row < 2100 ? row % 10 : wrong * (row - 2099)));
      EXPECT_THAT([&] { problem.run(3); },
                  testing::ThrowsMessage<Error>(
                      fmt::format("index {} is out of range for a dimension of size 10", wrong)));
    }
}

} // namespace
} // namespace sn::test
