// Reads the archives that `torch.export.save` writes.

#pragma once

#include "sn/Catalog/Builder.h"

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace sn {

struct ImportOptions {
  /// Sizes of dynamic dimensions, by name.
  std::map<std::string, int64_t> dims;
  /// The model will be differentiated.
  bool trains = false;
};

struct ImportResult {
  std::vector<std::string> warnings;
};

/// Builds the gradients of the operator that was added last, as `pullBackOperator` does.
using PullBack = std::function<catalog::Tensors(const catalog::Tensors &results,
                                                const catalog::Tensors &gradients,
                                                const catalog::Tensors &operands)>;

/// Builds the model's graph, one composite per traced operator. The weights stay in the file.
/// Without `pullBack`, the gradient operators of the `torch.compile` back end are not supported.
/// Throws `Error` if the file is not such an archive, is damaged, or uses what is not supported.
ImportResult importPt2(const std::filesystem::path &path, const ImportOptions &options,
                       catalog::Builder &builder, const PullBack &pullBack = {});

} // namespace sn
