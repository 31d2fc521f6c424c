#include "runtime/Tune/Measurement.h"

#include "runtime/Base/Error.h"
#include "runtime/Profile/ReportFile.h"

namespace sn {

Measurement Measurement::read(const Path &report, const Path &summary) {
  return {parseReport(JsonDocument::read(report).root()), JsonDocument::read(summary)};
}

JsonView Measurement::graph() const {
  for (const JsonView &each : summary.root()["graphs"].elements())
    if (each["name"].string() == report.graph)
      return each;
  return summary.root();
}

int64_t Measurement::samples() const {
  const JsonView inputs = graph()["inputs"];
  if (inputs.size() == 0 || inputs.at(0)["shape"].size() == 0)
    return 1;
  return inputs.at(0)["shape"].at(0).integer();
}

std::string describe(const Operator &each) {
  return each.module.empty() ? each.type : fmt::format("{} in {}", each.type, each.module);
}

std::vector<std::string> nodeNames(const SectionReport &section, const StageReport &stage) {
  std::vector<std::string> names;
  for (int64_t index : stage.operators)
    names.push_back(describe(section.operators[index]));
  return names;
}

} // namespace sn
