#include "runtime/Node/Launchers.h"

#include "runtime/Base/Text.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <mutex>

namespace sn {
namespace {

/// `arguments` hold no user's text, so the shell has nothing to expand.
std::string askScontrol(const std::string &arguments) {
  // NOLINTNEXTLINE(bugprone-command-processor)
  std::FILE *pipe = popen(fmt::format("scontrol {} 2>&1 </dev/null", arguments).c_str(), "re");
  if (!pipe)
    fail("scontrol cannot be started");
  std::string output;
  std::array<char, 4096> block;
  while (std::feof(pipe) == 0 && (std::ferror(pipe) == 0 || errno == EINTR)) {
    std::clearerr(pipe);
    output.append(block.data(), std::fread(block.data(), 1, block.size(), pipe));
  }
  // The status is -1 in a process that ignores SIGCHLD.
  if (pclose(pipe) > 0)
    fail("'scontrol {}' says {}", arguments, quote(output.substr(0, output.find('\n'))));
  return output;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; (start = text.find_first_not_of(separators, start)) != text.npos;) {
    parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += parts.back().size();
  }
  return parts;
}

/// Of `rdu(CNT:2)`, `rdu:sn30(CNT:2)`, or with device files `rdu:sn30:2(IDX:0-1)`.
int64_t rdusIn(std::string_view resource) {
  const std::vector<std::string_view> words = split(resource, ":()");
  if (words.size() < 3 || words.front() != "rdu")
    return 0;
  const std::string_view count = words.end()[-2] == "CNT" ? words.back() : words.end()[-3];
  return parseInteger(count).value_or(0);
}

bool schedulesRdus(std::string_view configuration) {
  return std::ranges::any_of(split(configuration, "\n"), [](std::string_view line) {
    return line.starts_with("GresTypes") && std::ranges::count(split(line, " =,"), "rdu") > 0;
  });
}

std::optional<SlurmJob> lookUpJob(int64_t id) {
  const int64_t rdus = parseGrantedRdus(askScontrol(fmt::format("--details show job {}", id)));
  if (rdus == 0 && !schedulesRdus(askScontrol("show config")))
    return std::nullopt;
  return SlurmJob{id, rdus};
}

} // namespace

void SlurmJob::require(int64_t rdus) const {
  if (rdus > grantedRdus)
    throw GrantExceeded(fmt::format(
        "SLURM job {} was granted {}, but its processes on this node need at least {}; submit it "
        "with --gres=rdu:{}",
        id, countOf(grantedRdus, "RDU"), rdus, rdus));
}

std::optional<SlurmJob> currentSlurmJob(const Warn &warn) {
  const int64_t id = parseInteger(environmentValue("SLURM_JOB_ID")).value_or(0);
  if (id <= 0)
    return std::nullopt;
  static std::mutex mutex;
  static std::map<int64_t, std::optional<SlurmJob>> known;
  try {
    const std::scoped_lock guard(mutex);
    const auto [entry, isNew] = known.try_emplace(id);
    if (isNew)
      entry->second = lookUpJob(id);
    return entry->second;
  } catch (const Error &error) {
    warn(fmt::format("the RDUs granted to SLURM job {} are not known, and so are no limit: {}", id,
                     error.what()));
    return std::nullopt;
  }
}

int64_t parseGrantedRdus(std::string_view jobDetails) {
  constexpr std::string_view key = "GRES=";
  int64_t most = 0;
  // There is a line such as `Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=rdu(CNT:2)` per group of nodes.
  for (const std::string_view line : split(jobDetails, "\n")) {
    const std::vector<std::string_view> fields = split(line, " ");
    if (fields.empty() || !fields.front().starts_with("Nodes=") || !fields.back().starts_with(key))
      continue;
    int64_t rdus = 0;
    for (const std::string_view resource : split(fields.back().substr(key.size()), ","))
      rdus += rdusIn(resource);
    most = std::max(most, rdus);
  }
  return most;
}

int64_t localRankCount() {
  for (const char *name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"})
    if (const int64_t count = parseInteger(environmentValue(name)).value_or(0); count > 0)
      return count;
  return 1;
}

} // namespace sn
