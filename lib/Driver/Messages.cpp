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
  const DiagnosticSeverity severity = diagnostic.getSeverity();
  const Entry::Kind lesser =
      severity == DiagnosticSeverity::Warning ? Entry::Kind::Warning : Entry::Kind::Explanation;
  std::string text = placeOf(diagnostic) + diagnostic.str();
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n  " + placeOf(note) + note.str();
  add({severity == DiagnosticSeverity::Error ? Entry::Kind::Error : lesser, text});
}

void Messages::add(const Entry &entry) {
  if (entry.kind == Entry::Kind::Error)
    return errors.push_back(entry.text);
  said.push_back(entry);
  if (entry.kind == Entry::Kind::Warning && listener.onWarning)
    listener.onWarning(entry.text);
  if (entry.kind == Entry::Kind::Explanation && explain && listener.onExplanation)
    listener.onExplanation(entry.text);
}

void Messages::replay(const std::vector<Entry> &entries) {
  for (const Entry &entry : entries)
    add(entry);
}

std::string Messages::log() const {
  std::string text;
  for (const Entry &entry : said)
    text += (entry.kind == Entry::Kind::Warning ? "[warning] " : "[info] ") + entry.text + "\n";
  return text;
}

void Messages::check(LogicalResult result) const {
  if (failed(result))
    fail("{}", join(errors, "\n"));
}

} // namespace sn
