#include "runtime/Base/FileAccess.h"
#include "runtime/Base/Text.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace sn {
namespace {

std::string readBytes(const Path &path, int64_t limitBytes) {
  const InputFile file(path, 0);
  std::error_code notRegular;
  const uintmax_t fileBytes = std::filesystem::file_size(path, notRegular);
  const int64_t knownBytes = notRegular ? 0 : static_cast<int64_t>(fileBytes);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (true) {
    if (std::max(knownBytes, std::ssize(text)) > limitBytes)
      fail("{}: the file is larger than the limit of {}", path.string(), formatBytes(limitBytes));
    const ssize_t count = read(file.descriptor, chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      failTo("read", path.string());
    text.append(chunk.data(), static_cast<size_t>(count));
    // Binary data is refused whatever follows it.
    if (count == 0 || std::memchr(chunk.data(), 0, static_cast<size_t>(count)) != nullptr)
      return text;
  }
}

} // namespace

std::string readTextFile(const Path &path, int64_t limitBytes) {
  std::string text = readBytes(path, limitBytes);
  size_t kept = 0;
  for (size_t at = utf8::starts_with_bom(text) ? sizeof utf8::bom : 0; at < text.size(); ++at)
    if (text[at] != '\r' || text[at + 1] != '\n')
      text[kept++] = text[at] == '\r' ? '\n' : text[at];
  text.resize(kept);
  if (const size_t at = std::min(utf8::find_invalid(text), text.find('\0')); at < text.size())
    fail("{}:{}: this is not UTF-8 text; save the file as UTF-8", path.string(),
         std::ranges::count(std::string_view(text).substr(0, at), '\n') + 1);
  return text;
}

} // namespace sn
