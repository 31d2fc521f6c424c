#include "dialects/Graph/GraphOps.h"
#include "sn/Eval/Eval.h"
#include "sn/Eval/Passes.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_EVALUATE
#include "sn/Eval/Passes.h.inc"

namespace {

void replaceBody(func::FuncOp function, ArrayRef<Tensor> results) {
  function.front().clear();
  auto builder = OpBuilder::atBlockEnd(&function.front());
  SmallVector<Value> constants;
  for (const Tensor &result : results) {
    const auto type = graph::tensorTypeOf(builder.getContext(), result.type(), result.shape());
    constants.push_back(graph::ConstantOp::create(builder, function.getLoc(), type,
                                                  graph::elementsOf(type, result.bytes())));
  }
  func::ReturnOp::create(builder, function.getLoc(), constants);
}

struct Evaluate : impl::EvaluateBase<Evaluate> {
  void runOnOperation() override {
    getOperation()->walk([&](func::FuncOp function) {
      if (function.isExternal() || function.getNumArguments() > 0)
        return;
      const FailureOr<std::vector<Tensor>> results = eval::evaluate(function, {});
      if (failed(results))
        return signalPassFailure();
      replaceBody(function, *results);
    });
  }
};

} // namespace
} // namespace sn
