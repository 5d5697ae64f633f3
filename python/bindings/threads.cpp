#include "bindings/threads.h"

#include <Python.h>

#include <atomic>
#include <thread>
#include <vector>

namespace rondo::python {
namespace {

// Threads wait in line, or one that replays in a loop would keep the others out. The GIL guards all but
// `called`, which they sleep on without it.
struct Claims {
  std::thread::id owner;
  int depth = 0;
  uint32_t first_ticket = 1;  // Of those who wait.
  uint32_t next_ticket = 1;
  std::atomic<uint32_t> called = 0;
  std::vector<std::shared_ptr<void>> discarded;
};

Claims& claims() {
  static auto* const instance = new Claims;
  return *instance;
}

void call_next_in_line() {
  Claims& state = claims();
  if (state.first_ticket == state.next_ticket) return;
  state.called = state.first_ticket;
  state.called.notify_all();
}

// No claim begins while a thread waits, so there is none when this returns.
void wait_in_line() {
  Claims& state = claims();
  const uint32_t ticket = state.next_ticket++;
  PyThreadState* const thread = PyEval_SaveThread();
  for (uint32_t seen = state.called; seen != ticket; seen = state.called) state.called.wait(seen);
  PyEval_RestoreThread(thread);
  ++state.first_ticket;
}

}  // namespace

bool claimed_by_other_thread() noexcept {
  return claims().depth > 0 && claims().owner != std::this_thread::get_id();
}

void destroy_later(std::shared_ptr<void> object) { claims().discarded.push_back(std::move(object)); }

void enter_runtime() noexcept {
  if (!claimed_by_other_thread()) return;
  wait_in_line();
  call_next_in_line();
}

Claim::Claim() {
  Claims& state = claims();
  if (state.depth > 0 ? claimed_by_other_thread() : state.first_ticket != state.next_ticket) wait_in_line();
  state.owner = std::this_thread::get_id();
  ++state.depth;
}

Claim::~Claim() {
  // Destructors may run Python code, and so let other threads discard more.
  while (claims().depth == 1 && !claims().discarded.empty()) std::exchange(claims().discarded, {});
  if (--claims().depth == 0) call_next_in_line();
}

Waiting::Waiting() : thread_state_(PyEval_SaveThread()) {}
Waiting::~Waiting() { PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_)); }

}  // namespace rondo::python
