// The parts of an ONNX file that the importer uses. Text and weights are views of the file's bytes.

#pragma once

#include "runtime/Base/DType.h"
#include "runtime/Base/Shape.h"

#include <map>
#include <memory>
#include <string>

namespace sn::onnx {

inline constexpr int64_t newestIrVersion = 14;
inline constexpr int64_t newestOpset = 29;
/// Of graphs inside nodes, and of calls of functions.
inline constexpr int deepestNesting = 32;
/// After functions are inlined and loops unrolled. A node counts once for each of its results.
inline constexpr int64_t maxNodes = int64_t{1} << 18;

using Names = std::vector<std::string_view>;
using Properties = std::map<std::string_view, std::string_view>;

struct StoredTensor {
  std::string_view name;
  int64_t typeCode = 0;
  Shape shape;
  /// The elements are in one of these three, unless they are in another file.
  std::string_view raw;
  std::string unpackedReals;
  std::vector<int64_t> integers;
  bool isExternal = false;
  Properties external;
};

struct Graph;

/// A single number or string is a list of one.
struct Attribute {
  std::vector<int64_t> integers;
  std::vector<double> reals;
  Names texts;
  std::shared_ptr<StoredTensor> tensor;
  std::shared_ptr<Graph> graph;
  /// In a function: the caller's attribute that this one stands for.
  std::string_view reference;
};

using Attributes = std::map<std::string_view, std::shared_ptr<const Attribute>>;

struct Operation {
  std::string_view name;
  /// With its domain and overload, if it has them: `com.example::Op:overload`.
  std::string type;
  /// An empty name stands for one that is left out.
  Names inputs;
  Names outputs;
  Attributes attributes;
  Properties metadata;
};

struct Declaration {
  struct Dimension {
    /// Negative if it is dynamic.
    int64_t size = -1;
    std::string_view name;
  };

  std::string_view name;
  /// 0 if it is not a tensor, or its type is not given.
  int64_t typeCode = 0;
  std::optional<std::vector<Dimension>> shape;
  Properties metadata;
};

struct Graph {
  std::vector<Operation> operations;
  std::vector<StoredTensor> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  /// What the exporter says of the values between the nodes, if anything.
  std::map<std::string_view, Declaration> annotations;
};

struct Function {
  Graph body;
  Attributes defaults;
  /// Of the standard operators; 0 if it is not given.
  int64_t opset = 0;
};

struct Model {
  Graph graph;
  int64_t opset = 0;
  /// By `Operation::type`.
  std::map<std::string, Function> functions;
};

/// Throws `Error` if the bytes are not a whole model of a version that we know.
Model parseModel(std::string_view bytes);
/// Throws `Error` if the RDU has no such type.
DType typeOfCode(int64_t code);

} // namespace sn::onnx
