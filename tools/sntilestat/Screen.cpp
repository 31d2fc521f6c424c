// The interactive view.

#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Text.h"
#include "runtime/Node/Faults.h"
#include "runtime/Node/Host.h"
#include "runtime/Node/Monitor.h"
#include "runtime/Profile/Statistics.h"
#include "tools/sntilestat/Live.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <set>
#include <sstream>

// Its macros have names such as `erase` and `move`.
#define NCURSES_NOMACROS
#include <curses.h>

namespace sn {
namespace {

/// The summary, the table's heading and the keys.
constexpr int fixedLines = 3;
constexpr int keyWaitMilliseconds = 50;

/// Curses has the terminal for as long as this lives.
class Terminal {
public:
  Terminal() {
    if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
      throw UsageError("--interactive needs a terminal; --count 0 prints interval after interval");
    std::setlocale(LC_CTYPE, "");
    if (!newterm(nullptr, stdout, stdin))
      fail("the terminal type {} is not known; try TERM=xterm", quote(environmentValue("TERM")));
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    wtimeout(stdscr, keyWaitMilliseconds);
  }
  Terminal(const Terminal &) = delete;
  Terminal &operator=(const Terminal &) = delete;
  ~Terminal() { endwin(); }

  static bool hasHungUp() {
    pollfd input{.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
  }

  /// Cut at the right edge.
  static void print(int line, std::string text, attr_t style) {
    text.resize(std::max<size_t>(text.size(), COLS), ' ');
    wattrset(stdscr, static_cast<int>(style));
    mvwinsstr(stdscr, line, 0, text.c_str());
  }
};

class View {
public:
  View(NodeFolder nodeFolder, const Options &options)
      : folder(std::move(nodeFolder)), filter(options.filter),
        intervalSeconds(options.intervalSeconds), latest(sampleNode(folder)) {
    measure();
  }

  bool isDue() const { return !isPaused && monotonicSeconds() >= latest.time + intervalSeconds; }

  void measure() {
    const NodeSample earlier = std::exchange(latest, sampleNode(folder));
    tiles = measureTiles(earlier, latest);
    time = timestamp("%T");
    activeFaults = std::ssize(readActiveFaults(folder));
  }

  void press(int key) {
    if (key == 'i')
      filter.skipIdle = !filter.skipIdle;
    else if (key == 'u')
      chooseNextUser();
    else if (key == ' ')
      isPaused = !isPaused;
    else if (key == '+' || key == '-')
      intervalSeconds = std::clamp(intervalSeconds * (key == '+' ? 2 : 0.5),
                                   shortestIntervalSeconds, longestIntervalSeconds);
    else if (key == KEY_DOWN || key == KEY_UP)
      firstRow += key == KEY_DOWN ? 1 : -1;
    else if (key == KEY_NPAGE || key == KEY_PPAGE)
      firstRow += key == KEY_NPAGE ? pageRows() : -pageRows();
  }

  void draw() {
    std::vector<TileUse> shown = tiles;
    filter.apply(shown);
    const int64_t rows = std::min(pageRows(), std::ssize(shown));
    firstRow = std::clamp<int64_t>(firstRow, 0, std::ssize(shown) - rows);
    const std::span<const TileUse> page = std::span(shown).subspan(firstRow, rows);

    werase(stdscr);
    Terminal::print(0, summary(), A_BOLD);
    std::istringstream table(formatTileTable(page));
    std::string text;
    for (int line = 1; std::getline(table, text); ++line)
      Terminal::print(line, text, line == 1 ? A_REVERSE : A_NORMAL);
    Terminal::print(LINES - 1,
                    fmt::format("{}-{}/{}  q quit  i idle  u user  +/- interval  space pause  "
                                "arrows scroll",
                                std::min(firstRow + 1, rows + firstRow), firstRow + rows,
                                shown.size()),
                    A_REVERSE);
    wrefresh(stdscr);
  }

private:
  static int64_t pageRows() { return std::max(LINES - fixedLines, 0); }

  std::string summary() const {
    return printable(fmt::format("{}  {}  {} of {} held  {}  {}{}", latest.node.platformName(),
                                 time, countHeld(tiles), countOf(std::ssize(tiles), "tile"),
                                 countOf(activeFaults, "fault"),
                                 isPaused ? "paused" : fmt::format("every {:g} s", intervalSeconds),
                                 filter.users.empty() ? "" : "  user " + join(filter.users)));
  }

  /// Each holder in turn, and then all again.
  void chooseNextUser() {
    std::set<std::string> users;
    for (const TileUse &tile : tiles)
      if (tile.owner)
        users.insert(tile.owner->user);
    const auto next = filter.users.empty() ? users.begin() : users.upper_bound(filter.users.back());
    filter.users.clear();
    if (next != users.end())
      filter.users.push_back(*next);
  }

  NodeFolder folder;
  TileFilter filter;
  double intervalSeconds;
  bool isPaused = false;
  int64_t firstRow = 0;

  NodeSample latest;
  std::vector<TileUse> tiles;
  std::string time;
  int64_t activeFaults = 0;
};

} // namespace

void showNodeInteractively(const Options &options) {
  View view(NodeFolder::required(), options);
  catchStopRequests();
  const Terminal terminal;
  view.draw();
  while (!isStopRequested() && !Terminal::hasHungUp()) {
    const int key = wgetch(stdscr);
    if (key == 'q')
      return;
    view.press(key);
    const bool isDue = view.isDue();
    if (isDue)
      view.measure();
    if (isDue || key != ERR)
      view.draw();
  }
}

} // namespace sn
