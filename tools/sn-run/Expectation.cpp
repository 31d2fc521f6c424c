#include "tools/sn-run/Expectation.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Comparison.h"
#include "runtime/Profile/Table.h"

#include <algorithm>

namespace sn {
namespace {

std::string formatElement(const Tensor &tensor, int64_t position) {
  Scalar value = tensor.at(position);
  return isFloat(tensor.type()) ? fmt::format("{}", value.real) : std::to_string(value.integer);
}

std::string describeMismatch(const std::string &name, const Tensor &actual, const Tensor &expected,
                             int64_t position) {
  Shape indices = rowMajorStrides(actual.shape());
  for (size_t dim = 0; dim < indices.size(); ++dim)
    indices[dim] = position / indices[dim] % actual.shape()[dim];
  return fmt::format("{} has {} at {} instead of {}", quote(name), formatElement(actual, position),
                     formatShape(indices), formatElement(expected, position));
}

} // namespace

std::vector<DeviceTensor> outputsInFiles(const Graph &graph) {
  std::vector<DeviceTensor> outputs = graph.outputs;
  outputs.insert(outputs.end(), graph.sideOutputs.begin(), graph.sideOutputs.end());
  return outputs;
}

Expectation::Expectation(const std::string &path, const Graph &graph)
    : fileName(path), expected(readTensorFile(path)) {
  const std::vector<DeviceTensor> outputs = outputsInFiles(graph);
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (const DeviceTensor &output : outputs)
    names.push_back(quote(output.name));
  if (expected.tensors.empty())
    fail("{}: there is no tensor to compare with; the outputs are {}", path, join(names));

  for (const auto &[name, tensor] : expected.tensors) {
    auto output = std::ranges::find(outputs, name, &DeviceTensor::name);
    if (output == outputs.end())
      fail("{}: {} is not an output; the outputs are {}", path, quote(name), join(names));
    // The stored types may differ, since `.npz` holds bfloat16 as float32.
    if (tensor.shape() != output->shape || computeType(tensor.type()) != computeType(output->type))
      fail("{}: {} is {}, but that output is {}", path, quote(name),
           formatTensorType(tensor.type(), tensor.shape()),
           formatTensorType(output->type, output->shape));
  }
}

void Expectation::check(const TensorFile &outputs, double tolerance) const {
  Table table({"OUTPUT", "TYPE", ">LARGEST ERROR", ">ALLOWED", "RESULT"});
  std::vector<std::string> mismatches;
  for (const auto &[name, actual] : outputs.tensors) {
    std::string type = formatTensorType(actual.type(), actual.shape());
    auto reference = expected.tensors.find(name);
    if (reference == expected.tensors.end()) {
      table.addRow({name, type, "-", "-", "not in the file"});
      continue;
    }
    Comparison comparison = compareTensors(actual, reference->second, tolerance);
    table.addRow({name, type, fmt::format("{:.2g}", comparison.largestError),
                  fmt::format("{:.2g}", comparison.allowedError),
                  comparison.matches() ? "matches" : "differs"});
    if (!comparison.matches())
      mismatches.push_back(describeMismatch(name, actual, reference->second, comparison.position));
  }
  outputs.requireUnchanged();
  expected.requireUnchanged();
  fmt::print("Outputs against {}\n{}\n", printable(fileName), table.render());
  if (!mismatches.empty())
    fail("{}: the outputs differ by more than --tolerance {}: {}", fileName, tolerance,
         join(mismatches, "; "));
}

} // namespace sn
