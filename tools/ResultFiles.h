// The files that a command line asks a tool to write.

#pragma once

#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Files.h"

#include <filesystem>
#include <initializer_list>
#include <map>

namespace sn {

struct FileArgument {
  std::string_view option;
  /// Empty if the option was not given.
  std::string_view path;
};

/// Refuses a command line on which one result would replace another, or a file that is read.
inline void requireDistinctFiles(std::initializer_list<FileArgument> read,
                                 std::initializer_list<FileArgument> written) {
  namespace fs = std::filesystem;
  std::map<fs::path, std::string_view> optionByFile;
  auto claim = [&](const FileArgument &argument) {
    // Whoever opens a path that cannot be resolved has the better message.
    std::error_code error;
    fs::path file = fs::weakly_canonical(fs::absolute(argument.path, error), error);
    if (argument.path.empty() || error || fs::is_other(file, error))
      return argument.option;
    return optionByFile.emplace(file, argument.option).first->second;
  };
  for (const FileArgument &argument : read)
    claim(argument);
  for (const FileArgument &argument : written)
    if (std::string_view owner = claim(argument); owner != argument.option)
      throw UsageError(fmt::format("{} and {} are both {}; give {} a file of its own", owner,
                                   argument.option, argument.path, argument.option));
}

/// An optional result. It is opened at once, so that a bad path stops the tool before long work
/// and before any other result has been replaced.
class ResultFile {
public:
  explicit ResultFile(const std::string &pathOrEmpty) {
    if (!pathOrEmpty.empty())
      file.emplace(pathOrEmpty);
  }

  /// Calls `format` only if the file was asked for.
  void commit(const std::function<std::string()> &format) {
    if (!file)
      return;
    file->write(format());
    file->commit();
  }

private:
  std::optional<AtomicFile> file;
};

} // namespace sn
