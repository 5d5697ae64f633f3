#include "cli/progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace rondo::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1B[K";

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::update(int64_t done, int64_t total, std::string_view text) {
  if (Clock::now() < next_draw_ || isatty(STDERR_FILENO) == 0) return;
  next_draw_ = Clock::now() + kInterval;
  drawn_ = true;

  constexpr size_t kCells = 20;
  const double share =
      total > 0 ? std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0) : 0;
  const std::string bar(static_cast<size_t>(share * kCells), '#');
  std::string line = fmt::format("[{:<{}}] {:3}%  {}", bar, kCells, static_cast<int>(share * 100), text);
  // A line that wrapped could not be erased. With ASCII alone, a byte is a column.
  std::replace_if(
      line.begin(), line.end(), [](char byte) { return byte < ' ' || byte > '~'; }, '?');
  line.resize(std::min(line.size(), terminal_columns() - 1));
  std::fputs((kEraseLine + line).c_str(), stderr);
}

}  // namespace rondo::cli
