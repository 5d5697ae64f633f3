#pragma once

#include <cstdint>
#include <memory>

namespace rondo {

// A value on the host that a compiled function may branch on, such as whether a module is training. A program
// keeps a plan for each combination of the modes that its function read, and a replay sets those that the
// function set. Copies share the value.
class Mode {
 public:
  explicit Mode(int64_t value = 0) : value_(std::make_shared<int64_t>(value)) {}

  int64_t get() const;
  void set(int64_t value) const;

 private:
  std::shared_ptr<int64_t> value_;
};

}  // namespace rondo
