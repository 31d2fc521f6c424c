#include "lib/Import/Problems.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

namespace sn {

void Problems::add(const catalog::Origin &origin, std::string_view message) {
  const std::string text = origin.file.empty()
                               ? std::string(message)
                               : fmt::format("{}:{}: {}", origin.file, origin.line, message);
  const auto [entry, isNew] = indexByText.emplace(text, lines.size());
  if (isNew)
    lines.push_back({text, origin.module});
  ++lines[entry->second].count;
}

void Problems::raise(std::string_view file) const {
  if (lines.empty())
    return;
  std::string list;
  for (const auto &[text, module, count] : lines) {
    std::vector<std::string> notes;
    if (!module.empty())
      notes.push_back("in " + quote(module));
    if (count > 1)
      notes.push_back(fmt::format("{} times", count));
    list +=
        notes.empty() ? fmt::format("\n  {}", text) : fmt::format("\n  {} ({})", text, join(notes));
  }
  fail("{}: the model uses what cannot be compiled; rewrite these lines with other operators, or "
       "see docs/internals/contributing.md:{}",
       file, list);
}

} // namespace sn
