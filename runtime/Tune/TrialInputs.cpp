#include "runtime/Tune/TrialInputs.h"

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Error.h"
#include "runtime/Tune/Flags.h"

#include <algorithm>

namespace sn {
namespace {

std::vector<Path> existingFiles(const TrialInputs &inputs) {
  std::vector<Path> paths(inputs.files.begin(), inputs.files.end());
  for (const Words &command : inputs.commands)
    for (const std::string &word : command)
      // A file may also follow an `=`, as in `--graph decode=decode.pt2`.
      paths.insert(paths.end(), {word, word.substr(word.find('=') + 1)});
  std::error_code ignored;
  std::erase_if(paths, [&](const Path &path) { return !is_regular_file(path, ignored); });
  return paths;
}

std::string describeChip(const std::string &nameOrFile) {
  try {
    return printArch(loadArch(nameOrFile));
  } catch (const Error &error) {
    return error.what();
  }
}

} // namespace

TrialInputs TrialInputs::parse(const JsonView &json) {
  TrialInputs inputs{json["files"].strings()};
  for (const JsonView &command : json["commands"].elements())
    inputs.commands.push_back(command.strings());
  return inputs;
}

std::string TrialInputs::fingerprint() const {
  std::string text;
  for (const Path &path : existingFiles(*this)) {
    const FileStamp stamp = FileStamp::of(path);
    text += fmt::format("{} {} {} {} {}\n", path.string(), stamp.inode, stamp.bytes, stamp.seconds,
                        stamp.nanoseconds);
  }
  for (const Words &command : commands)
    if (const std::optional<std::string> chip = valueOfFlag(command, {"arch"}))
      text += describeChip(*chip);
  return fmt::format("{:016x}", std::hash<std::string>{}(text));
}

bool TrialInputs::anyWrittenSince(std::filesystem::file_time_type time) const {
  const auto now = std::filesystem::file_time_type::clock::now();
  return std::ranges::any_of(existingFiles(*this), [&](const Path &path) {
    std::error_code ignored;
    const auto written = last_write_time(path, ignored);
    return time <= written && written <= now;
  });
}

} // namespace sn
