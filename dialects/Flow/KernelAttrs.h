// For operations that hold a kernel as a `#flow.kernel` and two regions, the body and the combiner.

#pragma once

#include "dialects/Flow/FlowOps.h"

namespace sn::flow {

/// Leaves the scalar programs out.
KernelAttr kernelAttrOf(mlir::MLIRContext *context, Kernel kernel);
/// Fills the empty regions with the kernel's programs, where it has them.
void buildPrograms(const Kernel &kernel, mlir::Region &body, mlir::Region &combiner,
                   mlir::Location location);
/// For an operation that has been verified.
Kernel assembleKernel(KernelAttr attr, mlir::Region &body, mlir::Region &combiner);
mlir::LogicalResult verifyKernel(mlir::Operation *op, KernelAttr attr, mlir::Region &body,
                                 mlir::Region &combiner);
/// `split` has the parts of each loop's block.
mlir::LogicalResult verifySplit(mlir::Operation *op, const Kernel &kernel,
                                llvm::ArrayRef<int64_t> split);

/// `custom<Programs>($body, $combiner)` in a format.
void printPrograms(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::Region &body,
                   mlir::Region &combiner);
mlir::ParseResult parsePrograms(mlir::OpAsmParser &parser, mlir::Region &body,
                                mlir::Region &combiner);

} // namespace sn::flow
