#include "dialects/Flow/KernelAttrs.h"

#include "dialects/Graph/ScalarRegion.h"

using namespace mlir;

llvm::hash_code sn::hash_value(const Kernel &kernel) {
  llvm::hash_code hash = llvm::hash_value(kernel.kind);
  for (const Loop &loop : kernel.loops)
    hash = llvm::hash_combine(hash, loop.size, loop.block);
  for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
    for (const Access &access : *accesses)
      for (const Affine &index : access.indices)
        hash = llvm::hash_combine(hash, access.type, index.offset,
                                  llvm::hash_combine_range(index.coefficients));
  return hash;
}

namespace sn::flow {

KernelAttr kernelAttrOf(MLIRContext *context, Kernel kernel) {
  kernel.body = {};
  kernel.combiner = {};
  return KernelAttr::get(context, std::move(kernel));
}

void buildPrograms(const Kernel &kernel, Region &body, Region &combiner, Location location) {
  if (!kernel.body.empty())
    graph::buildScalarRegion(body, kernel.body, location);
  if (!kernel.combiner.empty())
    graph::buildScalarRegion(combiner, kernel.combiner, location);
}

Kernel assembleKernel(KernelAttr attr, Region &body, Region &combiner) {
  Kernel kernel = attr.getValue();
  kernel.body = graph::programOf(body);
  kernel.combiner = graph::programOf(combiner);
  return kernel;
}

LogicalResult verifyKernel(Operation *op, KernelAttr attr, Region &body, Region &combiner) {
  if (failed(graph::readScalarProgram(body)) || failed(graph::readScalarProgram(combiner)))
    return failure();
  if (const std::optional<std::string> defect = findDefect(assembleKernel(attr, body, combiner)))
    return op->emitOpError() << "has an ill-formed kernel: " << *defect;
  return success();
}

LogicalResult verifySplit(Operation *op, const Kernel &kernel, ArrayRef<int64_t> split) {
  if (split.size() != kernel.loops.size())
    return op->emitOpError() << "splits " << split.size() << " loops, but has "
                             << kernel.loops.size();
  for (auto [parts, loop] : llvm::zip_equal(split, kernel.loops))
    if (parts < 1 || parts > loop.block)
      return op->emitOpError() << "cannot split a block of " << loop.block << " into " << parts;
  return success();
}

void printPrograms(OpAsmPrinter &printer, Operation *op, Region &body, Region &combiner) {
  graph::printBody(printer, op, body);
  if (!combiner.empty())
    printer << " combiner";
  graph::printBody(printer, op, combiner);
}

ParseResult parsePrograms(OpAsmParser &parser, Region &body, Region &combiner) {
  if (graph::parseBody(parser, body))
    return failure();
  return succeeded(parser.parseOptionalKeyword("combiner")) ? graph::parseBody(parser, combiner)
                                                            : success();
}

} // namespace sn::flow
