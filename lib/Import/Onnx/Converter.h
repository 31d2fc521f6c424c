// Turns one node into a composite, or into constants if all its inputs are known.

#pragma once

#include "lib/Import/Onnx/Items.h"
#include "sn/Import/Onnx.h"

namespace sn::onnx {

class Converter {
public:
  Converter(catalog::Builder &builder, const ConstantEvaluator &evaluate)
      : builder(builder), evaluate(evaluate) {}

  /// The operator must be in `allConversions`. `origin` gets its type here.
  Items convert(const Operation &operation, int64_t opset, catalog::Origin origin, Items inputs);
  catalog::Tensor tensorOf(Item &item);

private:
  struct Job;

  Items run(const Job &job);
  /// Empty if a result is too large.
  Items fold(const Job &job);
  Items emit(const Job &job);
  ItemRef deferLinear(catalog::Origin origin, const ItemRef &x, const ItemRef &weight);

  catalog::Builder &builder;
  const ConstantEvaluator &evaluate;
};

} // namespace sn::onnx
