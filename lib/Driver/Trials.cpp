#include "lib/Driver/Trials.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/TensorFiles.h"
#include "runtime/Base/Text.h"
#include "sn/Emit/Emit.h"

#include <cmath>
#include <limits>

namespace sn {
namespace {

double elementOf(const TensorView &tensor, int64_t position) {
  const Scalar value = loadScalar(tensor.type, &tensor.bytes[position * byteWidth(tensor.type)]);
  return value.asDouble(tensor.type);
}

Shape indexAt(int64_t position, const Shape &shape) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
    index[dim] = position % shape[dim];
  return index;
}

} // namespace

void Sample::add(const std::string &name, const Tensor &tensor) {
  storage.push_back(tensor);
  views[name] = {tensor.type(), tensor.shape(), tensor.bytes()};
}

Sample readSample(const std::string &path) {
  Sample sample{path};
  const TensorFile file = readTensorFile(path);
  for (const auto &[name, tensor] : file.tensors) {
    // The trials outlast any check of the file.
    sample.add(name, Tensor::copyOf(tensor.type(), tensor.shape(), tensor.bytes()));
    file.requireUnchanged();
    if (const std::optional<int64_t> position =
            findElement(sample.views[name], [](double value) { return std::isnan(value); }))
      fail("{}: input {} has a NaN at {}; errors can only be measured on numbers", path,
           quote(name), formatShape(indexAt(*position, tensor.shape())));
  }
  return sample;
}

std::vector<TensorView> runStep(Session &session, const Sample &sample) {
  try {
    session.setInputs(sample.views);
    session.run();
  } catch (const FailedCheck &failure) {
    throw FailedCheck(fmt::format("{}: {}", sample.origin, failure.what()));
  } catch (const Error &error) {
    fail("{}: {}", sample.origin, error.what());
  }
  std::vector<TensorView> outputs;
  for (const DeviceTensor &output : session.graph().outputs)
    outputs.push_back(session.output(output.name));
  return outputs;
}

double relativeError(const TensorView &actual, const TensorView &expected) {
  double difference = 0;
  double size = 0;
  for (int64_t position = 0, count = elementCount(expected.shape); position < count; ++position) {
    const double got = elementOf(actual, position);
    const double want = elementOf(expected, position);
    if (std::isfinite(got) && std::isfinite(want)) {
      difference += (got - want) * (got - want);
      size += want * want;
    } else if (got != want && !(std::isnan(got) && std::isnan(want))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

std::optional<int64_t> findElement(const TensorView &tensor, bool (*test)(double)) {
  for (int64_t position = 0, count = elementCount(tensor.shape); position < count; ++position)
    if (test(elementOf(tensor, position)))
      return position;
  return std::nullopt;
}

LoadedTrial Trials::load(mlir::OwningOpRef<mlir::ModuleOp> module, const CompileOptions &options) {
  lower(module, options);
  mlir::FailureOr<Program> program = buildProgram(*module, "trial");
  if (mlir::failed(program))
    fail("{}: a variant of the model did not compile", options.model);
  const ResidentWriter write = residentWriter(*module, *program);
  std::vector<std::vector<std::byte>> constants;
  std::vector<Bytes> values;
  for (const auto &[index, resident] : llvm::enumerate(program->residents)) {
    const DeviceTensor &tensor = resident.tensor;
    if (!resident.hasValues)
      fail("{}: {} is on the meta device, and errors can only be measured with real weights",
           options.model, quote(tensor.name));
    std::vector<std::byte> &bytes =
        resident.role == Resident::Role::Parameter && !tensor.name.ends_with(scalesSuffix)
            ? weights[{tensor.name, tensor.type, resident.storedBytes()}]
            : constants.emplace_back();
    if (bytes.empty() && resident.isStored()) {
      bytes.reserve(resident.storedBytes());
      write(index, [&](Bytes piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
    }
    values.emplace_back(bytes);
  }
  return {std::move(constants), Session(std::move(*program), values)};
}

CompileOptions withoutRounding(CompileOptions options) {
  options.precision = {};
  if (options.training)
    options.training->narrowGradients = false;
  return options;
}

} // namespace sn
