#include "cli/stop_signals.h"

#include <atomic>

namespace rondo::cli {
namespace {

std::atomic<bool> stop_received = false;

}  // namespace

StopSignals::StopSignals() {
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { stop_received = true; };
  for (size_t i = 0; i < kSignals.size(); ++i) {
    // A terminal that closes sends SIGHUP twice: from the shell, and then from the kernel.
    action.sa_flags = static_cast<int>(kSignals[i] == SIGHUP ? SA_RESTART : SA_RESTART | SA_RESETHAND);
    sigaction(kSignals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

StopSignals::~StopSignals() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
}

bool StopSignals::received() { return stop_received; }

}  // namespace rondo::cli
