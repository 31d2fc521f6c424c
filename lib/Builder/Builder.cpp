// The catalogue's builder, on MLIR. Each operation is verified before it joins the function, so a
// failed call leaves nothing behind.

#include "dialects/Graph/GraphOps.h"
#include "dialects/Graph/Origin.h"
#include "dialects/Graph/Results.h"
#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/IrBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace sn::graph;

namespace sn::catalog {
namespace {

/// One operator can unroll into many, and a model's loops multiply that.
constexpr int64_t maxOperations = int64_t{1} << 22;

} // namespace

struct Builder::State {
  /// Where the operations of the function or of an open composite go.
  struct Scope {
    OpBuilder at;
    Location location;
    SmallVector<NamedAttribute> attributes;
    bool isComposite = false;
    /// For the composite itself.
    SmallVector<NamedAttribute> notes;
  };

  Scope scope;
  /// Nothing if composites keep the scope's location.
  std::optional<int64_t> nextOrdinal;
  Tally tally;

  MLIRContext *context() const { return scope.at.getContext(); }

  RankedTensorType tensorType(DType type, const Shape &shape) const {
    const RankedTensorType result = tensorTypeOf(context(), type, shape);
    if (!isGraphTensor(result))
      fail("a tensor of shape {} is not supported: sizes must not be negative, and the limits are "
           "{} dimensions and 2^48 elements",
           llvm::interleaved_array(shape).str(), maxRank);
    return result;
  }

  /// Of each tensor's compute type.
  SmallVector<Type> accumulatorTypes(const Tensors &tensors, const Shape &shape) const {
    return llvm::map_to_vector(tensors, [&](Tensor tensor) -> Type {
      return tensorType(computeType(tensor.type()), shape);
    });
  }

  ArrayAttr initialValues(const Tensors &tensors, const std::vector<Scalar> &initial) const {
    if (initial.size() != tensors.size())
      fail("{} accumulators cannot start from {} values", tensors.size(), initial.size());
    SmallVector<Attribute> attributes;
    for (auto [tensor, value] : llvm::zip_equal(tensors, initial))
      attributes.push_back(attrOf(context(), tensor.type(), value));
    return ArrayAttr::get(context(), attributes);
  }

  Value use(Tensor tensor) const {
    Value value = present(tensor);
    if (scope.isComposite && value.getParentBlock() != scope.at.getInsertionBlock())
      fail("an operator uses a tensor that is not among its operands");
    return value;
  }

  SmallVector<Value> use(const Tensors &tensors) const {
    return llvm::map_to_vector(tensors, [&](Tensor tensor) { return use(tensor); });
  }

  static Value present(Tensor tensor) {
    if (!tensor)
      fail("a tensor is missing");
    return unwrap(tensor);
  }

  /// An operation that is in no block yet.
  template <typename Op, typename... Arguments>
  OwningOpRef<Op> make(Arguments &&...arguments) const {
    OpBuilder nowhere(context());
    return Op::create(nowhere, scope.location, std::forward<Arguments>(arguments)...);
  }

  void verify(Operation *op) const {
    std::string message;
    const ScopedDiagnosticHandler handler(context(), [&](Diagnostic &diagnostic) {
      message = diagnostic.str();
      return success();
    });
    if (failed(op->getName().verifyInvariants(op)) ||
        failed(op->getName().verifyRegionInvariants(op)))
      throw Error(message);
  }

  void count(Operation *op) {
    if (++tally.operations > maxOperations)
      fail("the model unrolls into more than {} primitives; shorten its loops and sequences",
           maxOperations);
    for (Value result : op->getResults())
      tally.elements =
          std::min(tally.elements + llvm::cast<ShapedType>(result.getType()).getNumElements(),
                   int64_t{1} << 62);
  }

  Tensors insert(OwningOpRef<Operation *> op) {
    verify(*op);
    count(*op);
    for (NamedAttribute attribute : scope.attributes)
      op->setDiscardableAttr(attribute.getName(), attribute.getValue());
    return wrap(scope.at.insert(op.release())->getResults());
  }

  template <typename Op, typename... Arguments>
  Tensors add(Arguments &&...arguments) {
    return insert(make<Op>(std::forward<Arguments>(arguments)...));
  }

  /// An operation with a scalar region.
  template <typename Op, typename... Arguments>
  Tensors addWith(const ScalarProgram &program, Arguments &&...arguments) {
    if (const std::optional<std::string> defect = findDefect(program))
      fail("the scalar program of '{}' is ill-formed: {}", Op::getOperationName().str(), *defect);
    OwningOpRef<Op> op = make<Op>(std::forward<Arguments>(arguments)...);
    if (!program.empty())
      buildScalarRegion(op->getRegion(), program, scope.location);
    return insert(std::move(op));
  }

  /// An operation on one tensor, or that tensor if `keepsOrder` and the type stays.
  template <typename Op, typename... Arguments>
  Tensor addUnlessIdentity(Tensor operand, Type type, bool keepsOrder, Arguments &&...arguments) {
    OwningOpRef<Op> op = make<Op>(type, use(operand), std::forward<Arguments>(arguments)...);
    if (!keepsOrder || type != unwrap(operand).getType())
      return insert(std::move(op)).front();
    verify(*op);
    return operand;
  }

  func::FuncOp function() const {
    auto function = dyn_cast_or_null<func::FuncOp>(scope.at.getInsertionBlock()->getParentOp());
    if (!function)
      fail("inputs and outputs cannot be added inside an operator");
    return function;
  }

  DictionaryAttr labelled(StringRef key, const std::string &text) const {
    return DictionaryAttr::get(context(), NamedAttribute(key, StringAttr::get(context(), text)));
  }

  /// The attributes of a new argument or result, whose siblings have `others`.
  DictionaryAttr named(const std::string &name, std::string_view what, ArrayAttr others) const {
    const DictionaryAttr attributes = labelled(nameAttrName, name);
    for (Attribute other : others ? others.getValue() : ArrayRef<Attribute>())
      if (llvm::cast<DictionaryAttr>(other).get(nameAttrName) == attributes.get(nameAttrName))
        fail("more than one {} is named '{}'", what, name);
    return attributes;
  }

  void addResult(Tensor value, DictionaryAttr attributes) const {
    func::FuncOp parent = function();
    const Value result = use(value);
    (void)parent.insertResult(parent.getNumResults(), result.getType(), attributes);
    Operation *terminator = parent.front().getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), result);
  }
};

DType Tensor::type() const { return dtypeOf(Builder::State::present(*this)); }
Shape Tensor::shape() const { return shapeOf(Builder::State::present(*this)); }
int64_t Tensor::rank() const { return std::ssize(sizesOf(Builder::State::present(*this))); }

int64_t Tensor::size(int64_t dim) const {
  if (dim < 0 || dim >= rank())
    fail("a tensor of rank {} has no dimension {}", rank(), dim);
  return sizesOf(unwrap(*this))[dim];
}

Tensors wrap(ValueRange values) {
  Tensors tensors;
  for (Value value : values)
    tensors.push_back(wrap(value));
  return tensors;
}

SmallVector<Value> unwrap(const Tensors &tensors) {
  return llvm::map_to_vector(tensors, [](Tensor tensor) { return unwrap(tensor); });
}

Builder buildFunction(ModuleOp module, StringRef name) {
  module.getContext()->loadDialect<GraphDialect>();
  const Location location = module.getLoc();
  auto at = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(at, location, name, at.getFunctionType({}, {}));
  at.setInsertionPointToEnd(function.addEntryBlock());
  at.setInsertionPoint(func::ReturnOp::create(at, location));
  return Builder(std::make_unique<Builder::State>(Builder::State{{at, location}, 0}));
}

Builder buildAt(const OpBuilder &at, Location location, ArrayRef<NamedAttribute> attributes) {
  return Builder(std::make_unique<Builder::State>(
      Builder::State{{at, location, llvm::to_vector(attributes)}}));
}

Builder::Builder(std::unique_ptr<State> state) : state(std::move(state)) {}
Builder::~Builder() = default;

Builder::Tally Builder::tally() const { return state->tally; }

Tensor Builder::input(const std::string &name, DType type, const Shape &shape) {
  func::FuncOp function = state->function();
  const DictionaryAttr attributes = state->named(name, "input", function.getAllArgAttrs());
  // Only a function type that cannot be extended makes this fail, and the builtin one can.
  (void)function.insertArgument(function.getNumArguments(), state->tensorType(type, shape),
                                attributes, state->scope.location);
  return wrap(function.getArguments().back());
}

void Builder::output(const std::string &name, Tensor value) {
  state->addResult(value, state->named(name, "output", state->function().getAllResultAttrs()));
}

void Builder::check(Tensor holds, const std::string &message) {
  state->addResult(holds, state->labelled(checkAttrName, message));
}

void Builder::sideOutput(const std::string &name, Tensor value) {
  output(name, value);
  func::FuncOp function = state->function();
  function.setResultAttr(function.getNumResults() - 1, sideOutputAttrName,
                         UnitAttr::get(state->context()));
}

Tensor Builder::parameter(const ParameterSource &source) {
  static_assert(static_cast<Role>(ParameterSource::Role::Parameter) == Role::Parameter &&
                static_cast<Role>(ParameterSource::Role::Buffer) == Role::Buffer);
  OpBuilder &at = state->scope.at;
  const RankedTensorType type = state->tensorType(source.type, source.shape);
  SourceAttr stored;
  if (!source.file.empty())
    stored = SourceAttr::get(at.getContext(), source.file, source.offsetBytes,
                             at.getDenseI64ArrayAttr(source.strides), type.getElementType());
  const ArrayAttr names = at.getStrArrayAttr(llvm::to_vector_of<StringRef>(source.names));
  const TypedAttr fill = source.zeros ? attrOf(at.getContext(), source.type, {}) : TypedAttr();
  return state->add<ParameterOp>(type, names, static_cast<Role>(source.role), source.trainable,
                                 stored, fill)[0];
}

void Builder::assign(Tensor parameter, Tensor value) {
  state->add<AssignOp>(state->use(parameter), state->use(value));
}

Tensors Builder::composite(const Origin &origin, const Tensors &operands,
                           const std::function<Tensors(const Tensors &)> &body) {
  const SmallVector<Value> inputs = state->use(operands);
  const bool isNewOperator = state->nextOrdinal && !state->scope.isComposite;
  const Location location =
      isNewOperator
          ? operatorLocation(state->context(), {*state->nextOrdinal, origin.type, origin.module,
                                                origin.file, origin.line, origin.checkpoint})
          : state->scope.location;

  auto block = std::make_unique<Block>();
  for (Value input : inputs)
    block->addArgument(input.getType(), location);
  OpBuilder inside(state->context());
  inside.setInsertionPointToEnd(block.get());
  SmallVector<Value> results;
  SmallVector<NamedAttribute> notes;
  {
    const llvm::SaveAndRestore opened(state->scope, {inside, location, {}, /*isComposite=*/true});
    results = state->use(body(wrap(block->getArguments())));
    notes = state->scope.notes;
  }
  YieldOp::create(inside, location, results);

  OwningOpRef<CompositeOp> op = state->make<CompositeOp>(ValueRange(results).getTypes(), inputs,
                                                         origin.type, IntegerAttr(), StringAttr());
  (*op)->setLoc(location);
  (*op)->setDiscardableAttrs(notes);
  op->getBody().push_back(block.release());
  if (isNewOperator)
    ++*state->nextOrdinal;
  return state->insert(std::move(op));
}

void Builder::note(const std::string &name, int64_t value) {
  OpBuilder &at = state->scope.at;
  state->scope.notes.push_back(at.getNamedAttr(name, at.getI64IntegerAttr(value)));
}

Tensor Builder::splat(DType type, const Shape &shape, Scalar value) {
  const RankedTensorType tensor = state->tensorType(type, shape);
  return state->add<ConstantOp>(tensor, splatOf(tensor, value))[0];
}

Tensor Builder::constant(DType type, const Shape &shape, std::span<const std::byte> data) {
  const RankedTensorType tensor = state->tensorType(type, shape);
  if (const int64_t bytes = elementCount(shape) * byteWidth(type); bytes != std::ssize(data))
    fail("a constant of {} bytes was given {}", bytes, data.size());
  return state->add<ConstantOp>(tensor, elementsOf(tensor, data))[0];
}

Tensor Builder::iota(const Shape &shape, int64_t dim) {
  return state->add<IotaOp>(state->tensorType(DType::I64, shape), dim)[0];
}

Tensor Builder::random(Tensor seed, int64_t stream, const Shape &shape) {
  return state->add<RandomOp>(state->tensorType(DType::F32, shape), state->use(seed), stream)[0];
}

Tensors Builder::map(const Tensors &operands, const ScalarProgram &body,
                     const std::vector<DType> &types) {
  const Shape shape = operands.empty() ? Shape() : operands.front().shape();
  const auto results = llvm::map_to_vector(
      types, [&](DType type) -> Type { return state->tensorType(type, shape); });
  return state->addWith<MapOp>(body, TypeRange(results), ValueRange(state->use(operands)));
}

Tensor Builder::cast(Tensor operand, DType type) {
  return state->addUnlessIdentity<CastOp>(operand, state->tensorType(type, operand.shape()), true);
}

Tensors Builder::reduce(const Tensors &operands, const Shape &dims, const ScalarProgram &combiner,
                        const std::vector<Scalar> &initial) {
  const Shape shape = operands.empty() ? Shape() : reducedShape(operands.front().shape(), dims);
  return state->addWith<ReduceOp>(combiner, state->accumulatorTypes(operands, shape),
                                  state->use(operands), dims,
                                  state->initialValues(operands, initial));
}

Tensor Builder::contract(Tensor lhs, const Shape &lhsLabels, Tensor rhs, const Shape &rhsLabels,
                         const Shape &resultLabels) {
  const Shape shape = contractedShape(lhs.shape(), lhsLabels, rhs.shape(), rhsLabels, resultLabels);
  return state->add<ContractOp>(state->tensorType(computeType(lhs.type()), shape), state->use(lhs),
                                state->use(rhs), lhsLabels, rhsLabels, resultLabels)[0];
}

Tensors Builder::scan(const Tensors &operands, int64_t dim, const ScalarProgram &combiner,
                      const std::vector<Scalar> &initial) {
  const Shape shape = operands.empty() ? Shape() : operands.front().shape();
  return state->addWith<ScanOp>(combiner, state->accumulatorTypes(operands, shape),
                                state->use(operands), dim, state->initialValues(operands, initial));
}

Tensors Builder::sort(Tensor operand, int64_t dim, bool descending) {
  const Value input = state->use(operand);
  return state->add<SortOp>(input.getType(), state->tensorType(DType::I64, operand.shape()), input,
                            dim, descending);
}

Tensor Builder::reshape(Tensor operand, const Shape &shape) {
  const Type type = state->tensorType(operand.type(), shape);
  return state->addUnlessIdentity<ReshapeOp>(operand, type, true);
}

Tensor Builder::transpose(Tensor operand, const Shape &permutation) {
  const Type type =
      state->tensorType(operand.type(), transposedShape(operand.shape(), permutation));
  return state->addUnlessIdentity<TransposeOp>(operand, type, llvm::is_sorted(permutation),
                                               permutation);
}

Tensor Builder::broadcast(Tensor operand, const Shape &shape) {
  const Type type = state->tensorType(operand.type(), shape);
  return state->addUnlessIdentity<BroadcastOp>(operand, type, true);
}

Tensor Builder::spread(Tensor operand, const Shape &places, const Shape &shape) {
  Shape order(places.size());
  std::iota(order.begin(), order.end(), 0);
  llvm::stable_sort(order, [&](int64_t lhs, int64_t rhs) { return places[lhs] < places[rhs]; });
  Shape sparse(shape.size(), 1);
  for (auto [place, size] : llvm::zip_equal(places, operand.shape()))
    if (size != 1)
      sparse[place] = size;
  return broadcast(reshape(transpose(operand, order), sparse), shape);
}

Tensor Builder::slice(Tensor operand, int64_t dim, int64_t start, int64_t size, int64_t step) {
  const Type type = state->tensorType(operand.type(), withSize(operand.shape(), dim, size));
  return state->addUnlessIdentity<SliceOp>(operand, type, step == 1 || size <= 1, dim, start, step);
}

Tensor Builder::pad(Tensor operand, const Shape &low, const Shape &high, Scalar fill) {
  const Type type = state->tensorType(operand.type(), paddedShape(operand.shape(), low, high));
  return state->addUnlessIdentity<PadOp>(operand, type, true, low, high,
                                         attrOf(state->context(), operand.type(), fill));
}

Tensor Builder::concat(const Tensors &operands, int64_t dim) {
  if (operands.empty())
    fail("there are no tensors to concatenate");
  const SmallVector<Value> inputs = state->use(operands);
  const Type type = state->tensorType(operands.front().type(), concatenatedShape(inputs, dim));
  if (operands.size() == 1)
    return state->addUnlessIdentity<ConcatOp>(operands.front(), type, true, dim);
  return state->add<ConcatOp>(type, inputs, dim)[0];
}

Tensor Builder::window(Tensor operand, int64_t dim, int64_t size, int64_t stride,
                       int64_t dilation) {
  const Shape shape = windowedShape(operand.shape(), dim, size, stride, dilation);
  return state->add<WindowOp>(state->tensorType(operand.type(), shape), state->use(operand), dim,
                              stride, dilation)[0];
}

Tensor Builder::unwindow(Tensor operand, int64_t dim, int64_t length, int64_t stride,
                         int64_t dilation) {
  const Shape shape = unwindowedShape(operand.shape(), dim, length);
  return state->add<UnwindowOp>(state->tensorType(computeType(operand.type()), shape),
                                state->use(operand), dim, stride, dilation)[0];
}

Tensor Builder::gather(Tensor table, const Tensors &indices) {
  const SmallVector<Value> values = state->use(indices);
  const Type type = state->tensorType(table.type(), gatheredShape(table.shape(), values));
  return state->add<GatherOp>(type, state->use(table), values)[0];
}

Tensor Builder::scatter(Tensor table, const Tensors &indices, Tensor updates,
                        const ScalarProgram &combiner) {
  const Value old = state->use(table);
  return state->addWith<ScatterOp>(combiner, old.getType(), old, state->use(indices),
                                   state->use(updates))[0];
}

} // namespace sn::catalog
