#pragma once

#include "sn/Driver/Compiler.h"

#include "mlir/IR/Diagnostics.h"

namespace sn {

/// Turns the context's diagnostics into messages that start with the user's file and line, and
/// keeps them for the log.
class Messages {
public:
  Messages(mlir::MLIRContext &context, const CompileListener &listener, bool explain);

  void warn(const std::string &message);
  /// Only for the log.
  void note(const std::string &message) { logText += "[info] " + message + "\n"; }
  /// Throws the errors that were reported since `clearErrors`, if `result` is a failure.
  void check(mlir::LogicalResult result) const;
  void clearErrors() { errors.clear(); }
  const std::string &log() const { return logText; }

private:
  void handle(mlir::Diagnostic &diagnostic);

  const CompileListener &listener;
  bool explain;
  std::vector<std::string> errors;
  std::string logText;
  mlir::ScopedDiagnosticHandler handler;
};

} // namespace sn
