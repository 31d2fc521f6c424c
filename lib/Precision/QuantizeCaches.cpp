#include "lib/Precision/QuantizeCaches.h"

#include "lib/Precision/Codes.h"
#include "sn/Precision/Operators.h"

using namespace mlir;

namespace sn::precision {
namespace {

using graph::dtypeOf;
using graph::ParameterOp;

/// Rewrites the reads and writes of one cache in one function.
class CacheRewriter {
public:
  CacheRewriter(ParameterOp cache, DType type, double fixedScale)
      : cache(cache), wide(dtypeOf(cache)), type(type), fixedScale(fixedScale) {}

  /// The scatter that gives the value, if it replaces whole rows.
  static graph::ScatterOp rowWriteOf(Value value) {
    auto scatter = value.getDefiningOp<graph::ScatterOp>();
    return scatter && scatter.getCombiner().empty() &&
                   scatter.getIndices().size() < graph::sizesOf(value).size()
               ? scatter
               : nullptr;
  }

  /// The state that the value is, but for rows that have been replaced and a transposition that
  /// keeps rows whole; or null.
  static Value previousOf(Value value) {
    if (graph::ScatterOp scatter = rowWriteOf(value))
      return scatter.getTable();
    auto transpose = value.getDefiningOp<graph::TransposeOp>();
    return transpose &&
                   transpose.getPermutation().back() + 1 == std::ssize(transpose.getPermutation())
               ? transpose.getInput()
               : Value();
  }

  void run() {
    const int64_t rank = cache.getType().getRank();
    const auto assigns = llvm::filter_to_vector(cache->getUsers(), [&](Operation *user) {
      return isa<graph::AssignOp>(user) && user->getOperand(0) == cache;
    });
    auto readers = llvm::to_vector(llvm::make_pointer_range(cache->getUses()));
    const Coded stored = known[cache] =
        storeAsCodes(cache, type, {rank - 1, rank, graph::sizesOf(cache).back(), fixedScale});
    BuildSite site(after(stored), cache.getLoc());
    const Value decoded = decode(site, stored, wide);
    known[decoded] = stored;
    for (OpOperand *reader : readers)
      reader->set(decoded);
    for (Operation *assign : assigns) {
      const Coded next = codesOf(assign->getOperand(1), assign);
      assign->setOperands({stored.codes, next.codes});
      if (next.scales)
        OpBuilder(assign).clone(*assign)->setOperands({stored.scales, next.scales});
    }
  }

private:
  bool followsFromCache(Value value) const {
    return value && (known.contains(value) || followsFromCache(previousOf(value)));
  }

  Coded encodeRows(Value rows, Operation *reader) const {
    BuildSite site(reader);
    return encode(site(rows), {-1}, type, fixedScale);
  }

  /// Other readers of a changed state then see it through its codes too.
  Coded codesOf(Value value, Operation *reader) {
    if (known.contains(value))
      return known.at(value);
    if (!followsFromCache(value))
      return encodeRows(value, reader);
    Operation *op = value.getDefiningOp();
    const Coded before = codesOf(previousOf(value), op);
    const Coded rows = rowWriteOf(value) ? encodeRows(op->getOperands().back(), op) : Coded();
    const auto repeatOn = [&](Value state, Value updates) {
      Operation *copy = OpBuilder(op).clone(*op);
      copy->setOperand(0, state);
      if (updates)
        copy->setOperand(copy->getNumOperands() - 1, updates);
      Shape shape = graph::shapeOf(value);
      shape.back() = graph::sizesOf(state).back();
      copy->getResult(0).setType(graph::tensorTypeOf(op->getContext(), dtypeOf(state), shape));
      return copy->getResult(0);
    };
    const Coded next{repeatOn(before.codes, rows.codes),
                     before.scales ? repeatOn(before.scales, rows.scales) : Value(), fixedScale};
    BuildSite site(op);
    const Value decoded = decode(site, next, wide);
    value.replaceAllUsesWith(decoded);
    return known[decoded] = next;
  }

  ParameterOp cache;
  DType wide;
  DType type;
  double fixedScale;
  DenseMap<Value, Coded> known;
};

/// Whether a contraction reads the value, as it is or moved about.
bool reachesProduct(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    const bool movesIt = isPassedOn(user) || (use.getOperandNumber() == 0 &&
                                              isa<graph::GatherOp, graph::ScatterOp>(user));
    return isa<graph::ContractOp>(user) || (movesIt && reachesProduct(user->getResult(0)));
  });
}

/// The rows that the assignment puts into its parameter.
SmallVector<Value> rowsWrittenBy(graph::AssignOp assign) {
  SmallVector<Value> rows;
  for (Value state = assign.getValue(); state; state = CacheRewriter::previousOf(state)) {
    if (graph::ScatterOp scatter = CacheRewriter::rowWriteOf(state))
      rows.push_back(scatter.getUpdates());
    if (state == assign.getParameter())
      return rows;
  }
  return {};
}

} // namespace

void quantizeCaches(ModuleOp module, DType type, const Calibration &calibration) {
  DenseSet<Attribute> written;
  DenseSet<Attribute> read;
  module.walk([&](graph::AssignOp assign) {
    if (!rowsWrittenBy(assign).empty())
      written.insert(assign.getParameter().getDefiningOp<ParameterOp>().getNames());
  });
  SmallVector<ParameterOp> caches;
  module.walk([&](ParameterOp buffer) {
    if (buffer.getRole() != graph::Role::Buffer || !holdsFloats(buffer) ||
        !written.contains(buffer.getNames()))
      return;
    caches.push_back(buffer);
    if (reachesProduct(buffer))
      read.insert(buffer.getNames());
  });
  if (read.empty())
    emitWarning(module.getLoc()) << "--cache-type has no effect: the model has no buffer of floats "
                                    "that it writes rows of, as by index_copy_, and multiplies by";
  for (ParameterOp cache : caches) {
    const std::string key = cache.getFirstName().str();
    if (read.contains(cache.getNames()) && !calibration.measures)
      CacheRewriter(cache, type, fixedScaleOf(calibration, key, type)).run();
    for (Operation *user : cache->getUsers())
      if (auto assign = dyn_cast<graph::AssignOp>(user); assign && calibration.measures)
        for (const Value rows : rowsWrittenBy(assign))
          measure(rows, assign, key);
  }
}

} // namespace sn::precision
