// Clean-ups that change no value: folding, merging of duplicates and removal of dead operations.

#include "dialects/Graph/RepeatOp.h"
#include "lib/Simplify/Rewriting.h"
#include "sn/Simplify/Passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_CANONICALIZE
#define GEN_PASS_DEF_ELIMINATEDUPLICATES
#include "sn/Simplify/Passes.h.inc"

namespace {

/// Each producer comes before its readers.
template <WalkOrder Order>
SmallVector<Operation *> tensorOperations(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk<Order>([&](Operation *op) {
    if (isa<graph::Primitive, graph::CompositeOp, graph::RepeatOp, graph::AssignOp>(op))
      ops.push_back(op);
  });
  return ops;
}

void eraseDeadOperations(Operation *root) {
  const SmallVector<Operation *> ops = tensorOperations<WalkOrder::PreOrder>(root);
  for (Operation *op : llvm::reverse(ops))
    if (isOpTriviallyDead(op))
      op->erase();
}

/// Attributes count, so operations of different groups are never equal.
struct SameComputation : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return llvm::hash_combine(
        op->getBlock(), OperationEquivalence::computeHash(op, OperationEquivalence::directHashValue,
                                                          OperationEquivalence::ignoreHashValue,
                                                          OperationEquivalence::IgnoreLocations));
  }

  static bool isEqual(Operation *lhs, Operation *rhs) {
    auto isMarker = [](Operation *op) { return op == getEmptyKey() || op == getTombstoneKey(); };
    if (lhs == rhs || isMarker(lhs) || isMarker(rhs))
      return lhs == rhs;
    return lhs->getBlock() == rhs->getBlock() &&
           OperationEquivalence::isEquivalentTo(lhs, rhs, OperationEquivalence::IgnoreLocations);
  }
};

/// Leaves each later duplicate without readers.
void redirectDuplicates(Operation *root) {
  llvm::DenseSet<Operation *, SameComputation> seen;
  // A body is cleaned before its composite is compared with others.
  root->walk([&](Operation *op) {
    if (!isa<graph::Primitive, graph::CompositeOp, graph::RepeatOp>(op) || !isMemoryEffectFree(op))
      return;
    if (const auto [first, isNew] = seen.insert(op); !isNew)
      op->replaceAllUsesWith(*first);
  });
}

struct EliminateDuplicates : impl::EliminateDuplicatesBase<EliminateDuplicates> {
  void runOnOperation() override { eliminateDuplicates(getOperation()); }
};

struct Canonicalize : impl::CanonicalizeBase<Canonicalize> {
  void runOnOperation() override { rewriteGraph(getOperation(), RewritePatternSet(&getContext())); }
};

} // namespace

void eliminateDuplicates(Operation *root) {
  // A dead operation must not stand in for a live one, and lend it its location.
  eraseDeadOperations(root);
  redirectDuplicates(root);
  eraseDeadOperations(root);
}

void rewriteGraph(Operation *root, RewritePatternSet patterns) {
  MLIRContext *context = root->getContext();
  RewritePatternSet all(context);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (isa<graph::GraphDialect>(name.getDialect()))
      name.getCanonicalizationPatterns(all, context);
  llvm::move(patterns.getNativePatterns(), std::back_inserter(all.getNativePatterns()));

  // Scalar operations are not listed, and are built without a listener, so the driver never sees
  // one. With no limit on rewrites, it cannot fail.
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
  (void)applyOpPatternsGreedily(tensorOperations<WalkOrder::PostOrder>(root), std::move(all),
                                config);
  eraseDeadOperations(root);
}

} // namespace sn
