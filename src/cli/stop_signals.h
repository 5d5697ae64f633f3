#pragma once

#include <array>
#include <csignal>

namespace rondo::cli {

// While one lives, Ctrl-C, a scheduler's SIGTERM or a lost terminal asks a long job to stop, so that it can
// save or tidy up. Ctrl-C or SIGTERM again ends the process. One that was ignored, as under nohup, stays so.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  static bool received();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  std::array<struct sigaction, kSignals.size()> before_;
};

}  // namespace rondo::cli
