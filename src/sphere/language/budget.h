#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "rondo/sphere.h"

// All that a file can consume is bounded. docs/sphere-language.md lists these limits.
namespace rondo::sphere::language {

constexpr size_t kMostFileBytes = 1 << 20;
constexpr size_t kLongestName = 63;  // As in MATLAB.
// Of brackets and blocks in the text, and of calls in progress.
constexpr int kMostNesting = 100;
// Operations that lie within each other, as the terms of a sum do. Through calls, twice as many.
constexpr int kMostDepth = 250;

// Counts the work of one call of `init`, `step` or `shape` on this thread, while it lives. Passing a limit
// throws Error. Those on the host's work grow with the grid.
class Budget {
 public:
  explicit Budget(const Grid& grid);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void count_evaluation();  // Of a statement, or a part of an expression.
  static void count_planned_operation();
  static void count_elements(int64_t elements);  // Computed on the host.
  // The number of elements of an array that is within the limit.
  static int64_t checked_size(int64_t rows, int64_t columns);

  // "3x1", or "2x2080 (a spectrum)".
  static std::string size_text(int64_t rows, int64_t columns);

 private:
  Budget* outer_;
  int64_t npts_;
  int64_t nlm_;
  int64_t evaluations_ = 0;
  int64_t planned_operations_ = 0;
  int64_t elements_ = 0;
};

// Adds one to `depth` while it lives.
class Deeper {
 public:
  explicit Deeper(int& depth) : depth_(depth) { ++depth_; }
  ~Deeper() { --depth_; }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;

 private:
  int& depth_;
};

}  // namespace rondo::sphere::language
