#include "runtime/Node/Claims.h"

#include "runtime/Base/Text.h"
#include "runtime/Node/Host.h"
#include "runtime/Profile/Analysis.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <random>

namespace sn {
namespace {

constexpr std::string_view prefix = "claim-";
constexpr int64_t formatVersion = 1;
constexpr int64_t maxFileBytes = int64_t{8} << 20;
constexpr size_t maxCommandBytes = 1024;
constexpr size_t maxHoldersListed = 8;

/// The tiles and the command follow. The file is rewritten twice a step and never leaves this
/// computer, so it is the structures' own bytes.
struct Header {
  int64_t version = formatVersion;
  Claim::Status status;
  size_t tileCount = 0;
  size_t commandBytes = 0;
};

bool isLocked(const Descriptor &file) {
  flock probe{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  return fcntl(*file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

/// By Ctrl-Z, or in a debugger.
bool isSuspended(int64_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("State:"))
      return line.find("stop") != std::string::npos;
  return false;
}

/// A suspended process cannot say that its step stands still.
void idleIfSuspended(Claim &claim) {
  if (claim.status.runningSteps == 0 || !isSuspended(claim.status.pid))
    return;
  claim.status.runningSteps = 0;
  for (HeldTile &tile : claim.tiles)
    tile.rates = {};
}

/// The holder may be writing meanwhile, and must not have to wait for a reader.
std::string readSettled(const Descriptor &file) {
  std::string bytes = file.read(maxFileBytes);
  for (int attempt = 0; attempt < 4; ++attempt)
    if (const std::string before = std::exchange(bytes, file.read(maxFileBytes)); before == bytes)
      break;
  return bytes;
}

std::optional<Claim> parseClaim(std::string_view bytes) {
  Header header;
  if (bytes.size() < sizeof header)
    return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  if (header.version != formatVersion || header.tileCount == 0 ||
      header.tileCount > bytes.size() / sizeof(HeldTile) || !std::isfinite(header.status.claimedAt))
    return std::nullopt;
  Claim claim{.status = header.status, .tiles = std::vector<HeldTile>(header.tileCount)};
  const size_t tileBytes = header.tileCount * sizeof(HeldTile);
  std::memcpy(claim.tiles.data(), bytes.data(), tileBytes);
  claim.command = bytes.substr(tileBytes, std::min(header.commandBytes, maxCommandBytes));
  return claim;
}

} // namespace

BusyStates Claim::busySeconds(const HeldTile &tile, double now) const {
  BusyStates total = tile.seconds;
  for (size_t state = 0; state < total.size(); ++state)
    total[state] += tile.rates[state] * (now - status.updatedAt);
  return total;
}

ClaimFile::ClaimFile(const NodeFolder &folder)
    : folder(folder), fileName(fmt::format("{}{}-{:x}", prefix, getpid(), std::random_device()())),
      file(folder.create(fileName)) {
  // Unlike a classic record lock, this one survives when the process reads its own file.
  flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(*file, F_OFD_SETLK, &lock) != 0)
    folder.failTo("lock a file in");
}

ClaimFile::~ClaimFile() {
  if (file)
    folder.discard(fileName);
}

bool ClaimFile::exists() const {
  struct stat status{};
  return fstat(*file, &status) == 0 && status.st_nlink > 0;
}

bool ClaimFile::write(const Claim &claim) {
  const std::string_view command = std::string_view(claim.command).substr(0, maxCommandBytes);
  const Header header{
      .status = claim.status, .tileCount = claim.tiles.size(), .commandBytes = command.size()};
  buffer = asText(std::as_bytes(std::span(&header, 1)));
  buffer += asText(std::as_bytes(std::span(claim.tiles)));
  buffer += command;
  return file.write(asBytes(buffer));
}

std::vector<Claim> readClaims(const NodeFolder &folder) {
  std::vector<Claim> claims;
  for (const std::string &name : folder.list(prefix)) {
    const Descriptor file = folder.open(name, O_RDONLY);
    struct stat status{};
    if (!file || !isLocked(file) || fstat(*file, &status) != 0)
      continue;
    if (std::optional<Claim> claim = parseClaim(readSettled(file))) {
      claim->name = name;
      claim->user = status.st_uid;
      idleIfSuspended(*claim);
      claims.push_back(std::move(*claim));
    }
  }
  std::ranges::sort(claims, {}, [](const Claim &claim) { return claim.status.claimedAt; });
  return claims;
}

void sweepClaims(const NodeFolder &folder) {
  for (const std::string &name : folder.list(prefix))
    if (const Descriptor file = folder.open(name, O_RDONLY); file && !isLocked(file))
      folder.discard(name);
}

std::string describeHolders(std::span<const Claim> claims) {
  std::vector<std::string> holders;
  for (const Claim &claim : claims.first(std::min(claims.size(), maxHoldersListed)))
    holders.push_back(fmt::format("PID {} ({})", claim.status.pid, userName(claim.user)));
  const size_t more = claims.size() - holders.size();
  return join(holders) + (more > 0 ? fmt::format(" and {} more", more) : "");
}

std::string describeTiles(std::span<const HeldTile> tiles) {
  std::vector<std::string> rdus;
  for (const HeldTile &tile : tiles)
    if (std::string name = rduName(tile.id.rdu); rdus.empty() || rdus.back() != name)
      rdus.push_back(std::move(name));
  return fmt::format("{} of {}", countOf(std::ssize(tiles), "tile"), join(rdus));
}

} // namespace sn
