#pragma once

#include "runtime/Base/TensorFiles.h"
#include "runtime/Program/Program.h"

namespace sn {

/// A file of outputs has the side outputs too.
std::vector<DeviceTensor> outputsInFiles(const Graph &graph);

/// The tensors of `--expect`: some or all of a graph's outputs.
class Expectation {
public:
  /// Throws if the file has a tensor that no output could equal.
  Expectation(const std::string &path, const Graph &graph);

  /// Prints the largest error of each output, then throws if any is past the tolerance.
  void check(const TensorFile &outputs, double tolerance) const;

private:
  std::string fileName;
  TensorFile expected;
};

} // namespace sn
