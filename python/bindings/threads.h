#pragma once

#include <memory>
#include <utility>

// One thread at a time may use the runtime. The GIL sees to that, except while a thread has given it up in
// the middle of a call: to wait, or to run Python code. Such a thread claims the runtime first.
//
// All of this is called with the GIL held.
namespace rondo::python {

// Returns once no other thread has a claim. Converting a tensor or a device from Python does this.
void enter_runtime() noexcept;

// For nb::call_guard, on a function that uses the runtime but takes no tensor or device.
struct Enter {
  Enter() { enter_runtime(); }
};

// Keeps other threads out of the runtime. For nb::call_guard, on a function that calls back into Python.
class Claim {
 public:
  Claim();
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
};

// A claim, with the GIL released. For nb::call_guard, on a function that waits for a device or a compiler.
class Waiting {
 public:
  Waiting();
  ~Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Claim claim_;
  void* thread_state_;
};

bool claimed_by_other_thread() noexcept;
// Keeps the object until the present claim ends.
void destroy_later(std::shared_ptr<void> object);

// Bind this in place of a class that holds tensors. Its destructor never waits, since the garbage collector
// may run it under any lock.
template <typename T>
struct Guarded : T {
  using T::T;
  explicit Guarded(T value) : T(std::move(value)) {}
  Guarded(Guarded&&) noexcept = default;
  ~Guarded() {
    if (claimed_by_other_thread()) destroy_later(std::make_shared<T>(std::move(static_cast<T&>(*this))));
  }
};

}  // namespace rondo::python
