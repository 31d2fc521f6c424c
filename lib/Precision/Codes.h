// What the quantisation of weights, activations and caches shares.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "lib/Catalog/Compute.h"
#include "runtime/Base/Quantization.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Precision/Options.h"

namespace sn::precision {

/// Builds with the catalogue, with the location and the group of a neighbour.
class BuildSite {
public:
  BuildSite(const mlir::OpBuilder &at, mlir::Location location,
            llvm::ArrayRef<mlir::NamedAttribute> attributes = {})
      : builder(catalog::buildAt(at, location, attributes)), scope(builder) {}
  explicit BuildSite(mlir::Operation *before)
      : BuildSite(mlir::OpBuilder(before), before->getLoc(), graph::inheritedAttributes(before)) {}

  catalog::Value operator()(mlir::Value value) { return scope.wrap(catalog::wrap(value)); }

private:
  catalog::Builder builder;
  catalog::Scope scope;
};

inline mlir::Value unwrap(catalog::Value value) { return catalog::unwrap(value.tensor()); }

/// A tensor's codes. Without `scales`, they all have `fixedScale`.
struct Coded {
  mlir::Value codes;
  mlir::Value scales;
  double fixedScale = 0;
};

/// With one scale along `dims`, unless `fixedScale` is other than 0.
Coded encode(catalog::Value x, const Shape &dims, DType type, double fixedScale);
mlir::Value decode(BuildSite &site, const Coded &coded, DType type);

/// Makes the parameter hold codes, and gives it scales. Its readers are left with the wrong type.
Coded storeAsCodes(graph::ParameterOp parameter, DType type, const Quantization &groups);
/// Inserts where both the codes and their scales are defined.
mlir::OpBuilder after(const Coded &coded);

/// Whether `op` is a view, or a cast of floats.
bool isPassedOn(mlir::Operation *op);

/// Reports the value's largest size as a further result of its function, for a calibration.
void measure(mlir::Value value, mlir::Operation *reader, const std::string &key);
/// 0 if the calibration has not seen `key`.
double fixedScaleOf(const Calibration &calibration, const std::string &key, DType type);

} // namespace sn::precision
