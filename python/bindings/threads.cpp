#include "bindings/threads.h"

#include <Python.h>

#include <atomic>
#include <thread>
#include <vector>

namespace rondo::python {
namespace {

// The GIL guards all but the count of releases, which threads sleep on without it.
struct Claims {
  std::thread::id owner;
  int depth = 0;
  std::atomic<uint32_t> releases = 0;
  std::vector<std::shared_ptr<void>> discarded;
};

Claims& claims() {
  static auto* const instance = new Claims;
  return *instance;
}

}  // namespace

bool claimed_by_other_thread() noexcept {
  return claims().depth > 0 && claims().owner != std::this_thread::get_id();
}

void destroy_later(std::shared_ptr<void> object) { claims().discarded.push_back(std::move(object)); }

void enter_runtime() noexcept {
  while (claimed_by_other_thread()) {
    const uint32_t seen = claims().releases;
    PyThreadState* const state = PyEval_SaveThread();
    claims().releases.wait(seen);
    PyEval_RestoreThread(state);
  }
}

Claim::Claim() {
  enter_runtime();
  claims().owner = std::this_thread::get_id();
  ++claims().depth;
}

Claim::~Claim() {
  // Destructors may run Python code, and so let other threads discard more.
  while (claims().depth == 1 && !claims().discarded.empty()) std::exchange(claims().discarded, {});
  if (--claims().depth > 0) return;
  ++claims().releases;
  claims().releases.notify_all();
}

Waiting::Waiting() : thread_state_(PyEval_SaveThread()) {}
Waiting::~Waiting() { PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_)); }

}  // namespace rondo::python
