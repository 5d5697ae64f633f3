#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace rondo::cli {

// A line on standard error, if that is a terminal. Quick jobs show none, and it is erased at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(int64_t done, int64_t total, std::string_view text);

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  Clock::time_point next_draw_ = Clock::now() + 3 * kInterval;
  bool drawn_ = false;
};

}  // namespace rondo::cli
