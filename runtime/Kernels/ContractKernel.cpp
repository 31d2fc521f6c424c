#include "runtime/Kernels/ContractMethods.h"
#include "runtime/Kernels/KernelKinds.h"
#include "runtime/Kernels/WorkerPool.h"
#include "runtime/Program/Widening.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace kernels {
namespace {

/// The same contraction as a sum of products.
Kernel asReduction(Kernel kernel) {
  const DType type = kernel.outputs[0].type;
  if (kernel.body.empty())
    kernel.body = {.arguments = {type, type}, .results = {0, 1}};
  ScalarProgram &body = kernel.body;
  body.results = {body.append({Opcode::Mul, type, {body.results[0], body.results[1]}})};
  kernel.kind = KernelKind::Reduce;
  kernel.combiner = {{type, type}, {{Opcode::Add, type, {0, 1}}}, {2}};
  kernel.initial = {Scalar()};
  return kernel;
}

/// No integer that the factor gives is larger.
double sizeOf(const Kernel &kernel, const Widening &factor) {
  const FiniteRange codes = rangeOf(kernel.inputs[factor.codes].type);
  FiniteRange zero;
  if (factor.zero)
    zero = factor.zero->input ? rangeOf(kernel.inputs[*factor.zero->input].type)
                              : FiniteRange{factor.zero->constant, factor.zero->constant};
  return factor.scale || factor.rounded
             ? HUGE_VAL
             : std::max(codes.greatest - zero.least, zero.greatest - codes.least);
}

/// As `Contraction::maxDepth`, or 0 if floats cannot do the work.
int64_t findMaxDepth(const Kernel &kernel) {
  constexpr double leastDepth = 32;
  const DType sum = kernel.outputs[0].type;
  const auto [left, right] = factorsOf(kernel);
  if (sum == DType::F32) {
    const auto inputs =
        std::span(kernel.inputs).first(std::max<size_t>(kernel.body.arguments.size(), 2));
    return std::ranges::count(inputs, DType::I64, &Access::type) > 0 ? 0 : INT64_MAX;
  }
  const double depth = 0x1p24 / (sizeOf(kernel, left) * sizeOf(kernel, right));
  return sum == DType::I64 && depth >= leastDepth ? static_cast<int64_t>(depth) : 0;
}

/// Has the factors read as the floats that they stand for.
void prepareFactors(const Kernel &kernel, LoopNest &nest) {
  const auto termOf = [&](const Widening::Term &term) {
    Operand *operand = term.input ? &nest.inputs[*term.input] : nullptr;
    if (operand != nullptr)
      operand->readAs(DType::F32);
    return Operand::Decoding::Term{operand, static_cast<float>(term.constant)};
  };
  for (const Widening &factor : factorsOf(kernel)) {
    Operand &codes = nest.inputs[factor.codes];
    codes.readAs(DType::F32);
    if (factor.zero || factor.scale || factor.rounded)
      codes.decoding = {termOf(factor.zero.value_or(Widening::Term{.constant = 0})),
                        termOf(factor.scale.value_or(Widening::Term{.constant = 1})),
                        findDecodeRoutine(codes.type, factor.rounded),
                        findDecodeRoutine(DType::F32, factor.rounded)};
  }
}

bool isKeptPacked(const HostOperand &factor) {
  return factor.keeper != nullptr && factor.keeper->isOffered();
}

class ContractKernel final : public HostKernel {
public:
  ContractKernel(const Kernel &kernel, Epilogue steps)
      : nest(kernel), epilogue(std::move(steps)), routines(findProductRoutines()),
        reduction(epilogue.empty() ? makeReduceKernel(asReduction(kernel)) : nullptr),
        maxDepth(findMaxDepth(kernel)) {
    prepareFactors(kernel, nest);
  }

  void run(const HostCall &call, Workers &workers) override {
    nest.load(call);
    Contraction contraction{nest,     groupDims(nest), call,    epilogue,
                            routines, workers.state(), maxDepth};
    if (tryWinograd(contraction))
      return;
    const ContractPlan &plan = contraction.plan = planContraction(
        nest, !epilogue.empty(), {isKeptPacked(call.inputs[0]), isKeptPacked(call.inputs[1])});
    contraction.readsInPlace(plan.left);
    if (plan.isInTiles())
      return multiplyInTiles(contraction);
    contraction.readsInPlace(plan.right);
    if (plan.method == ContractMethod::Elementwise)
      reduction->run(call, workers);
    else
      multiplyStreaming(contraction);
  }

private:
  LoopNest nest;
  Epilogue epilogue;
  ProductRoutines routines;
  std::unique_ptr<HostKernel> reduction;
  int64_t maxDepth;
};

} // namespace

void Contraction::readsInPlace(const Operand *factor) const {
  if (PackedWeight *keeper = keeperOf(factor))
    keeper->decline();
}

bool Contraction::overwritesInput() const {
  return std::ranges::count(std::span(nest.inputs).subspan(2), nest.outputs[0].base,
                            &Operand::base) > 0;
}

PackedWeight::Request Contraction::requestFor(const Tiling &tiling, int64_t variant,
                                              int64_t packedBytes) const {
  const Operand &right = *plan.right;
  PackedWeight::Request request{
      .form = {reinterpret_cast<intptr_t>(right.place().first(nest.box)), variant,
               static_cast<int64_t>(right.type), plan.columns.size(), plan.depth.size()},
      .sourceBytes = right.storedBytes * (nest.box.volume() / nest.box.volume(plan.rows)),
      .packedBytes = packedBytes};
  size_t next = 5;
  for (const Range dims : {plan.columns, plan.depth, plan.batch})
    for (int64_t dim = dims.begin; dim < dims.end; ++dim)
      for (const int64_t fact :
           {nest.box.sizes[dim], tiling.extent(dim), right.address.coefficients[dim]})
        request.form[next++] = fact;
  return request;
}

int64_t Contraction::parts() const {
  // About 16 multiply-adds a cycle, and half a cycle to fetch each element of `right`.
  const int64_t volume = nest.box.volume();
  return nest.partsFor(volume / 16 + volume / nest.box.volume(plan.rows) / 2, pool.threads());
}

int64_t Contraction::threads() const { return std::min(parts(), pool.threads()); }

std::unique_ptr<HostKernel> makeContractKernel(const Kernel &kernel) {
  return findMaxDepth(kernel) > 0 ? makeContraction(kernel, {})
                                  : makeReduceKernel(asReduction(kernel));
}

} // namespace kernels

bool runsInTiles(const Kernel &contraction, const HostCall &call) {
  if (kernels::findMaxDepth(contraction) == 0)
    return false;
  kernels::LoopNest nest(contraction);
  kernels::prepareFactors(contraction, nest);
  nest.load(call);
  kernels::groupDims(nest);
  return kernels::planContraction(nest, /*mustTile=*/false).isInTiles();
}

std::unique_ptr<HostKernel> makeContraction(const Kernel &contraction, Epilogue epilogue) {
  return std::make_unique<kernels::ContractKernel>(contraction, std::move(epilogue));
}

} // namespace sn
