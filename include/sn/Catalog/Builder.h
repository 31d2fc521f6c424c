// Builds the `graph` dialect's primitives without MLIR's headers.

#pragma once

#include "runtime/Base/ScalarProgram.h"
#include "runtime/Base/Shape.h"

#include <cstddef>
#include <functional>
#include <memory>

namespace sn::catalog {

/// A value of the graph.
class Tensor {
public:
  Tensor() = default;
  explicit Tensor(void *value) : value(value) {}

  DType type() const;
  Shape shape() const;
  int64_t rank() const;
  int64_t size(int64_t dim) const;

  void *opaque() const { return value; }
  explicit operator bool() const { return value != nullptr; }
  bool operator==(const Tensor &) const = default;

private:
  void *value = nullptr;
};

using Tensors = std::vector<Tensor>;

/// An operator as the user wrote it.
struct Origin {
  /// The traced name, such as `linear`.
  std::string type;
  std::string module;
  std::string file;
  int64_t line = 0;
  /// Names the call of `torch.utils.checkpoint` that it ran in, if any.
  std::string checkpoint;
};

/// A weight or buffer, whose values stay in the model's file.
struct ParameterSource {
  enum class Role : uint8_t { Constant, Parameter, Buffer };

  /// Its `state_dict` names; a tied weight has several.
  std::vector<std::string> names;
  Role role = Role::Constant;
  bool trainable = false;
  DType type = DType::F32;
  Shape shape;
  /// Empty for a weight on the meta device.
  std::string file;
  int64_t offsetBytes = 0;
  /// In elements.
  Shape strides;
  /// It starts as all zeros, and has no `file`.
  bool zeros = false;
};

/// Appends to one function. Dimensions are never negative, and nothing broadcasts or converts by
/// itself. A method whose arguments do not fit throws `Error`, as all do once the function is too
/// large to compile.
class Builder {
public:
  struct State;
  explicit Builder(std::unique_ptr<State> state);
  ~Builder();

  /// All that has been built, even inside composites that then failed.
  struct Tally {
    int64_t operations = 0;
    /// Of the results. It stops growing at 2^62.
    int64_t elements = 0;
  };
  Tally tally() const;

  Tensor input(const std::string &name, DType type, const Shape &shape);
  void output(const std::string &name, Tensor value);
  /// These two come after all outputs. The host reads a side output only by its name.
  void sideOutput(const std::string &name, Tensor value);
  /// A step fails with `message` if `holds`, which is one element, is zero.
  void check(Tensor holds, const std::string &message);
  Tensor parameter(const ParameterSource &source);
  /// At the end of each step, `parameter` takes `value`.
  void assign(Tensor parameter, Tensor value);

  /// Wraps what `body` builds in a `graph.composite`. `body` gets stand-ins for `operands`, and may
  /// use no other outer value. If it throws, nothing of the composite is left.
  Tensors composite(const Origin &origin, const Tensors &operands,
                    const std::function<Tensors(const Tensors &)> &body);
  /// Gives the open composite one of the attributes of Notes.h.
  void note(const std::string &name, int64_t value);

  Tensor splat(DType type, const Shape &shape, Scalar value);
  /// Row-major stored elements, kept in the IR.
  Tensor constant(DType type, const Shape &shape, std::span<const std::byte> data);
  /// Each element's index along `dim`, as `I64`.
  Tensor iota(const Shape &shape, int64_t dim);
  /// `F32`, uniform in [0, 1): a function of the rank-0 `I64` `seed`, `stream` and the position.
  Tensor random(Tensor seed, int64_t stream, const Shape &shape);

  /// One or more operands of one shape. Each result is stored as its entry of `types`, whose
  /// compute type is that of the body's result.
  Tensors map(const Tensors &operands, const ScalarProgram &body, const std::vector<DType> &types);
  Tensor cast(Tensor operand, DType type);
  /// Removes `dims`. Operands have one shape, and results have their compute types. The combiner
  /// takes the accumulators, then the new values; `initial` is its identity.
  Tensors reduce(const Tensors &operands, const Shape &dims, const ScalarProgram &combiner,
                 const std::vector<Scalar> &initial);
  /// Einstein summation: each dimension has a label, none twice in one list, and a label that is
  /// not in `result` is in both operands and is summed. The result has the operands' compute type.
  Tensor contract(Tensor lhs, const Shape &lhsLabels, Tensor rhs, const Shape &rhsLabels,
                  const Shape &resultLabels);
  /// Inclusive. The combiner need not be commutative.
  Tensors scan(const Tensors &operands, int64_t dim, const ScalarProgram &combiner,
               const std::vector<Scalar> &initial);
  /// Stable, with NaN as the largest value. Gives the sorted values and their `I64` positions.
  Tensors sort(Tensor operand, int64_t dim, bool descending);

  Tensor reshape(Tensor operand, const Shape &shape);
  /// Dimension `i` of the result is dimension `permutation[i]` of the operand.
  Tensor transpose(Tensor operand, const Shape &permutation);
  /// To a shape of the same rank; only dimensions of size 1 grow.
  Tensor broadcast(Tensor operand, const Shape &shape);
  /// A view of `shape`, in which dimension `i` of the operand is dimension `places[i]`. It repeats
  /// along the others. The places of dimensions of size 1 are ignored.
  Tensor spread(Tensor operand, const Shape &places, const Shape &shape);
  /// Element `i` along `dim` is the operand's `start + i * step`. The step may be negative.
  Tensor slice(Tensor operand, int64_t dim, int64_t start, int64_t size, int64_t step = 1);
  /// By amounts that are not negative.
  Tensor pad(Tensor operand, const Shape &low, const Shape &high, Scalar fill);
  Tensor concat(const Tensors &operands, int64_t dim);
  /// Sliding windows. `dim` comes to count the windows that fit, and a new last dimension runs
  /// through each: `result[.., w, .., k] = operand[.., w * stride + k * dilation, ..]`.
  Tensor window(Tensor operand, int64_t dim, int64_t size, int64_t stride, int64_t dilation);
  /// The adjoint of `window`: adds the windows up into `length` elements along `dim`. The result
  /// has the operand's compute type.
  Tensor unwindow(Tensor operand, int64_t dim, int64_t length, int64_t stride, int64_t dilation);

  /// `result[i.., j..] = table[indices[0][i..], indices[1][i..], .., j..]`, for one or more integer
  /// tensors of one shape. An index outside its dimension, or negative, fails the run.
  Tensor gather(Tensor table, const Tensors &indices);
  /// A copy of `table` in which the elements that `gather` would read are `combiner(old, update)`,
  /// or the update if the combiner is empty.
  Tensor scatter(Tensor table, const Tensors &indices, Tensor updates,
                 const ScalarProgram &combiner);

private:
  std::unique_ptr<State> state;
};

} // namespace sn::catalog
