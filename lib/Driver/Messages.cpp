#include "lib/Driver/Messages.h"

#include "dialects/Graph/Origin.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

using namespace mlir;

namespace sn {
namespace {

/// A remark or warning names its last operator, where its section ends; an error its first.
std::string placeOf(const Diagnostic &diagnostic) {
  const Location location = diagnostic.getLocation();
  const std::vector<graph::OperatorOrigin> origins = graph::collectOperators(location);
  if (origins.empty()) {
    auto place = location->findInstanceOf<FileLineColLoc>();
    if (!place || place.getLine() == 0)
      return "";
    return fmt::format("{}:{}:{}: ", place.getFilename().str(), place.getLine(), place.getColumn());
  }
  const graph::OperatorOrigin &origin =
      diagnostic.getSeverity() == DiagnosticSeverity::Error ? origins.front() : origins.back();
  const std::string line =
      origin.file.empty()
          ? ""
          : fmt::format("{}:{}: ", Path(origin.file).filename().string(), origin.line);
  return fmt::format("{}{}{}{}: ", line, origin.type, origin.module.empty() ? "" : " in ",
                     origin.module);
}

} // namespace

Messages::Messages(MLIRContext &context, const CompileListener &listener, bool explain)
    : listener(listener), explain(explain), handler(&context, [this](Diagnostic &diagnostic) {
        handle(diagnostic);
        return success();
      }) {}

void Messages::handle(Diagnostic &diagnostic) {
  const std::string message = placeOf(diagnostic) + diagnostic.str();
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error) {
    errors.push_back(message);
  } else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning) {
    warn(message);
  } else {
    note(message);
    if (explain && listener.onExplanation)
      listener.onExplanation(message);
  }
}

void Messages::warn(const std::string &message) {
  logText += "[warning] " + message + "\n";
  if (listener.onWarning)
    listener.onWarning(message);
}

void Messages::check(LogicalResult result) const {
  if (failed(result))
    fail("{}", join(errors, "\n"));
}

} // namespace sn
