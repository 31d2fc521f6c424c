// The builder, the graph dialect's C++ interfaces, and the interpreter's state.

#include "dialects/Graph/GraphOps.h"
#include "dialects/Graph/Origin.h"
#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"
#include "runtime/Base/Random.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Eval/Eval.h"
#include "sn/Simplify/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <numeric>
#include <set>

namespace sn {
namespace {

using catalog::Tensors;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::array computeTypes = {DType::F32, DType::I64, DType::Bool};

ScalarProgram addition() {
  return {{DType::F32, DType::F32}, {{Opcode::Add, DType::F32, {0, 1}}}, {2}};
}

std::vector<float> realsOf(const Tensor &tensor) {
  std::vector<float> values(tensor.elementCount());
  for (int64_t index = 0; index < tensor.elementCount(); ++index)
    values[index] = tensor.at(index).real;
  return values;
}

/// As in `_a b -> a | a=2 b=4!`: `_` is a dimension that stays whole, and `!` a reduced factor.
std::string factorsOf(catalog::Tensor result) {
  const graph::Factors factors =
      catalog::unwrap(result).getDefiningOp<graph::Primitive>().getFactors();
  auto letter = [](size_t factor) { return static_cast<char>('a' + factor); };
  std::string text;
  auto append = [&](llvm::ArrayRef<graph::DimFactors> tensors, const char *end) {
    for (const graph::DimFactors &dims : tensors) {
      for (std::optional<size_t> factor : dims)
        text += factor ? letter(*factor) : '_';
      text += ' ';
    }
    text += end;
  };
  append(factors.operands, "-> ");
  append(factors.results, "|");
  for (auto [index, factor] : llvm::enumerate(factors.factors))
    text += fmt::format(" {}={}{}", letter(index), factor.size, factor.reduced ? "!" : "");
  return text;
}

class Graph : public testing::Test {
protected:
  mlir::func::FuncOp function() { return *module->getOps<mlir::func::FuncOp>().begin(); }
  size_t operationCount() { return function().front().getOperations().size() - 1; }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  catalog::Builder builder = catalog::buildFunction(*module);
};

TEST_F(Graph, IdentityViewsBuildNothing) {
  const auto x = builder.input("x", DType::F32, {2, 2});
  EXPECT_THAT((Tensors{builder.reshape(x, {2, 2}), builder.transpose(x, {0, 1}),
                       builder.broadcast(x, {2, 2}), builder.slice(x, 1, 0, 2),
                       builder.pad(x, {0, 0}, {0, 0}, {}), builder.concat({x}, 0),
                       builder.cast(x, DType::F32)}),
              testing::Each(x));
  EXPECT_EQ(operationCount(), 0U);
  EXPECT_NE(builder.transpose(x, {1, 0}), x);
  EXPECT_NE(builder.slice(x, 1, 1, 2, -1), x);
}

TEST_F(Graph, UnfitArgumentsThrowAndLeaveNothing) {
  const auto x = builder.input("x", DType::F32, {2, 3});
  auto refuses = [](const std::function<void()> &call, const char *reason) {
    EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr(reason)));
  };
  refuses([&] { builder.reshape(x, {5}); }, "changes the number of elements");
  refuses([&] { builder.reshape(x, {-1}); }, "must not be negative");
  refuses([&] { builder.slice(x, 1, 1, 3); }, "out of a dimension of size 3");
  refuses([&] { builder.slice(x, 7, 0, 1); }, "names dimension 7");
  refuses([&] { builder.window(x, 0, 2, 0, 1); }, "positive window size");
  refuses([&] { builder.contract(x, {0}, x, {0, 1, 2}, {2}); }, "1 labels");
  refuses([&] { builder.map({x}, addition(), {DType::F32}); }, "needs a region of type");
  refuses([&] { builder.map({x}, {}, {DType::F32}); }, "failed to verify constraint");
  refuses([&] { builder.gather(x, {catalog::Tensor()}); }, "missing");
  refuses([&] { builder.constant(DType::F32, {2}, {}); }, "8 bytes");
  refuses([&] { builder.input("x", DType::F32, {}); }, "more than one input");
  refuses(
      [&] {
        builder.composite({"add"}, {x}, [&](const Tensors &inner) {
          return builder.map({builder.slice(inner[0], 0, 1, 2, -1), x}, addition(), {DType::F32});
        });
      },
      "not among its operands");
  EXPECT_EQ(operationCount(), 0U);

  builder.output("y", builder.reshape(x, {6}));
  EXPECT_TRUE(mlir::succeeded(mlir::verify(*module)));
}

TEST_F(Graph, FusedLocationsListEachOperatorOnce) {
  const Tensors x = {builder.input("x", DType::F32, {2})};
  std::vector<mlir::Location> inside;
  auto body = [&](const Tensors &operands) {
    const Tensors sum = builder.map({operands[0], operands[0]}, addition(), {DType::F32});
    inside.push_back(catalog::unwrap(sum[0]).getLoc());
    return Tensors{sum[0]};
  };
  builder.composite({"add", "block", "model.py", 12}, x, body);
  builder.composite({"mul", "", "", 0}, x, [&](const Tensors &operands) {
    return builder.composite({"nested", "", "other.py", 1}, operands, body);
  });
  const mlir::Location fused = mlir::FusedLoc::get(&context, {inside[1], inside[0]});
  EXPECT_THAT(graph::collectOperators({fused, inside[0]}),
              ElementsAre(graph::OperatorOrigin{0, "add", "block", "model.py", 12},
                          graph::OperatorOrigin{1, "mul"}));
}

TEST_F(Graph, EveryWellTypedInstructionSurvivesARegion) {
  std::set<Opcode> seen;
  for (int index = 0; index < opcodeCount; ++index) {
    for (DType from : computeTypes) {
      for (DType to : computeTypes) {
        Instruction instruction{static_cast<Opcode>(index), to};
        const int count = operandCount(instruction.opcode);
        std::iota(instruction.operands.begin(), instruction.operands.begin() + count, 3 - count);
        const ScalarProgram program{{DType::Bool, from, from}, {instruction}, {3}};
        if (findDefect(program))
          continue;
        seen.insert(instruction.opcode);
        const Tensors inputs = {builder.splat(DType::Bool, {}, {}), builder.splat(from, {}, {}),
                                builder.splat(from, {}, {})};
        auto map = catalog::unwrap(builder.map(inputs, program, {to})[0]).getDefiningOp();
        const bool isRespelt =
            instruction.opcode == Opcode::Convert && (from == to || to == DType::Bool);
        EXPECT_EQ(graph::programOf(map->getRegion(0)) == program, !isRespelt)
            << nameOf(instruction.opcode);
      }
    }
  }
  EXPECT_EQ(std::ssize(seen), opcodeCount);
}

TEST_F(Graph, FactorsSayWhatMovesTogether) {
  const auto x = builder.input("x", DType::F32, {6, 4});
  const auto ids = builder.input("ids", DType::I64, {5});
  const auto rows = builder.gather(x, {ids});
  EXPECT_EQ(factorsOf(rows), "_b a -> ab | a=5 b=4");
  EXPECT_EQ(factorsOf(builder.scatter(x, {ids}, rows, {})), "_a _ _a -> _a | a=4");
  EXPECT_EQ(factorsOf(builder.contract(x, {0, 2}, rows, {1, 2}, {1, 0})),
            "bc ac -> ab | a=5 b=6 c=4!");
  EXPECT_EQ(factorsOf(builder.reduce({x}, {0}, addition(), {{}})[0]), "ba -> a | a=4 b=6!");
  EXPECT_EQ(factorsOf(builder.transpose(x, {1, 0})), "ba -> ab | a=4 b=6");
  EXPECT_EQ(factorsOf(builder.reshape(x, {1, 2, 3, 2, 2})), "ab -> _a_b_ | a=2 b=2");
  EXPECT_EQ(factorsOf(builder.reshape(x, {8, 3})), "a_ -> a_ | a=2");
  EXPECT_EQ(factorsOf(builder.broadcast(builder.slice(x, 0, 0, 1), {3, 4})), "_b -> ab | a=3 b=4");
  EXPECT_EQ(factorsOf(builder.pad(x, {1, 0}, {0, 0}, {})), "_a -> _a | a=4");
  EXPECT_EQ(factorsOf(builder.window(x, 0, 3, 1, 1)), "_a -> _a_ | a=4");
  EXPECT_EQ(factorsOf(builder.sort(x, 1, false)[0]), "a_ -> a_ a_ | a=6");
}

TEST_F(Graph, StateComesFromTheFileAndChangesBetweenSteps) {
  const std::array<float, 5> stored = {-1, 1, 2, 3, 4};
  const std::string file = testing::TempDir() + "graph-test-" + std::to_string(getpid());
  writeFile(file, asText(std::as_bytes(std::span(stored))));
  const auto w = builder.parameter(
      {.names = {"w"}, .shape = {2, 2}, .file = file, .offsetBytes = 4, .strides = {1, 2}});
  builder.assign(w, builder.map({w, w}, addition(), {DType::F32})[0]);
  builder.output("before", w);

  eval::State state;
  EXPECT_THAT(realsOf(eval::evaluate(function(), {}, state)->at(0)), ElementsAre(1, 3, 2, 4));
  std::filesystem::remove(file);
  EXPECT_THAT(realsOf(eval::evaluate(function(), {}, state)->at(0)), ElementsAre(2, 6, 4, 8));
  EXPECT_THAT(realsOf(state.at("w")), ElementsAre(4, 12, 8, 16));
}

TEST_F(Graph, SortingNetworksMatchTheInterpreter) {
  constexpr std::array types = {DType::F32, DType::BF16, DType::I64, DType::U8, DType::Bool};
  using Real = std::numeric_limits<float>;
  using Integer = std::numeric_limits<int64_t>;
  // Few values, so that there are ties; and the extremes, which tie with the padding.
  const std::array<Scalar, 6> values = {{{Real::quiet_NaN(), Integer::max()},
                                         {-Real::infinity(), Integer::min()},
                                         {Real::infinity(), -1},
                                         {0.0F, 0},
                                         {-0.0F, 1},
                                         {2.5F, 7}}};
  Random random(1);
  for (int64_t length = 1; length <= 35; ++length) {
    Tensor data = Tensor::zeros(types[length % types.size()], {2, length, 2});
    for (int64_t index = 0; index < data.elementCount(); ++index)
      data.set(index, values[random.below(values.size())]);
    const Tensors sorted = builder.sort(builder.constant(data.type(), data.shape(), data.bytes()),
                                        1, random.below(2) == 0);
    builder.output(fmt::format("values{}", length), sorted[0]);
    builder.output(fmt::format("positions{}", length), sorted[1]);
  }
  const std::vector<Tensor> expected = *eval::evaluate(function(), {});

  mlir::PassManager passes(&context);
  passes.addPass(createExpandPrimitives());
  ASSERT_TRUE(mlir::succeeded(passes.run(*module)));
  ASSERT_TRUE(function().getOps<graph::SortOp>().empty());
  const std::vector<Tensor> actual = *eval::evaluate(function(), {});
  for (size_t index = 0; index < expected.size(); ++index)
    EXPECT_EQ(asText(actual[index].bytes()), asText(expected[index].bytes())) << "output " << index;
}

} // namespace
} // namespace sn
