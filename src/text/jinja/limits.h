#pragma once

#include <cstddef>

// A template arrives in a downloaded file, so everything that it can consume is bounded.
namespace rondo::jinja {

inline constexpr size_t kMaxSourceBytes = 1 << 20;
// Of blocks, of expressions, and of lists and dicts.
inline constexpr int kMaxNesting = 200;
// Blocks and expressions in progress at once, through every macro call.
inline constexpr int kMaxRecursion = 1000;
// Of any string, and of the output.
inline constexpr size_t kMaxTextBytes = 32 << 20;
// As in Jinja2's sandbox.
inline constexpr size_t kMaxRange = 100'000;
// A step evaluates one node, or handles one item or kBytesPerStep of text. This bounds both time and memory.
inline constexpr size_t kMaxSteps = 20'000'000;
inline constexpr size_t kBytesPerStep = 32;

// While one lives, `charge` on its thread throws Error past kMaxSteps.
class StepBudget {
 public:
  StepBudget();
  ~StepBudget();
  StepBudget(const StepBudget&) = delete;
  StepBudget& operator=(const StepBudget&) = delete;
};

void charge(size_t steps);
inline void charge_bytes(size_t bytes) { charge(1 + bytes / kBytesPerStep); }

// Adds one to `depth` while it lives.
class DepthGuard {
 public:
  explicit DepthGuard(int& depth) : depth_(depth) { ++depth_; }
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace rondo::jinja
