#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Text.h"
#include "runtime/Node/Faults.h"
#include "runtime/Node/RuntimeLog.h"
#include "runtime/Profile/Statistics.h"
#include "runtime/Profile/Table.h"

#include <nlohmann/json.hpp>

#include <set>

using namespace sn;

namespace {

struct Options {
  std::string kind;
  bool withCleared = false;
  bool verbose = false;
  bool csv = false;
  std::vector<std::string> toClear;
};

std::string formatFaults(std::span<const Fault> faults, bool verbose) {
  const size_t columns = verbose ? 11 : 7;
  const auto shown = [&](std::vector<std::string> cells) {
    cells.resize(columns);
    return cells;
  };
  Table table(shown({">ID", "STATUS", "TIME", "RDU", "ERROR", "REPLAYED", "PROGRAM", ">STEP",
                     ">PID", "USER", "COMMAND"}));
  for (const Fault &fault : faults)
    table.addRow(shown({std::to_string(fault.id), std::string(fault.status()), fault.time,
                        fault.rdu.empty() ? "-" : fault.rdu, "uncorrectable " + fault.memory,
                        fault.wasReplayed ? "yes" : "no", fault.program, std::to_string(fault.step),
                        std::to_string(fault.pid), fault.user, fault.command}));
  return table.render();
}

void list(const NodeFolder &folder, const Options &options) {
  const std::vector<Fault> faults =
      options.withCleared ? readFaults(folder) : readActiveFaults(folder);
  if (options.csv) {
    fmt::print("{}", formatCsvHeader(toJson(Fault())));
    for (const Fault &fault : faults)
      fmt::print("{}", formatCsvRow(toJson(fault)));
  } else if (faults.empty()) {
    fmt::print("No {}faults\n", options.withCleared ? "" : "active ");
  } else {
    fmt::print("{}", formatFaults(faults, options.verbose));
  }
}

std::set<int64_t> idsOf(const NodeFolder &folder, const std::vector<std::string> &words) {
  std::set<int64_t> ids;
  for (const std::string &word : words) {
    if (const std::optional<int64_t> id = parseInteger(word))
      ids.insert(*id);
    else if (word == "all")
      for (const Fault &fault : readActiveFaults(folder))
        ids.insert(fault.id);
    else
      throw UsageError(fmt::format("--clear expects a fault's ID or all, but got {}", quote(word)));
  }
  return ids;
}

/// One fault that cannot be cleared does not keep the others.
void clear(const NodeFolder &folder, const std::vector<std::string> &words) {
  const RuntimeLog log(folder, warn);
  std::vector<std::string> problems;
  for (const int64_t id : idsOf(folder, words)) {
    try {
      clearFault(folder, id);
      log.write(LogLevel::Notice, fmt::format("cleared fault {}", id));
      fmt::print("Cleared fault {}\n", id);
    } catch (const Error &error) {
      problems.emplace_back(error.what());
    }
  }
  if (!problems.empty())
    throw Error(join(problems, "\n  "));
}

} // namespace

int main(int argc, char **argv) {
  CommandLine line("snfadm", "Lists and clears the faults of this computer's simulated node.",
                   {"snfadm -l fault", "snfadm -l fault --all-faults --csv", "snfadm --clear 3",
                    "snfadm --clear all"});
  Options options;
  line.choice("-l,--list", {"fault"}, options.kind, "List the faults that have not been cleared");
  line.flag("-a,--all-faults", options.withCleared, "Also list those that have been");
  line.flag("-v,--verbose", options.verbose, "Add the step, the process and its command");
  line.flag("--csv", options.csv, "Print every column as CSV");
  line.option("-c,--clear", "ID|all", options.toClear, "Clear a fault of your own; repeatable");
  return line.run(argc, argv, [&] {
    if (options.kind.empty() && options.toClear.empty())
      throw UsageError("either '-l fault' or --clear is needed");
    for (const char *flag : {"--all-faults", "--verbose", "--csv"})
      if (options.kind.empty() && line.given(flag))
        throw UsageError(fmt::format("{} needs '-l fault'", flag));
    const NodeFolder folder = NodeFolder::required();
    if (!options.toClear.empty())
      clear(folder, options.toClear);
    if (!options.kind.empty())
      list(folder, options);
  });
}
