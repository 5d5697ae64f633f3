#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/arithmetic.h"
#include "cpu/interpreter.h"
#include "plan/step.h"

namespace rondo::cpu {

constexpr int64_t kMaxZipped = 2;

// Which matrix of its stack each index of a Choice names.
class ChosenIndices {
 public:
  ChosenIndices(const Matrix& matrix, const Context& context)
      : indices_(matrix.choice ? context.address<int32_t>(matrix.choice->indices) : nullptr),
        height_(matrix.view.shape[0]) {}

  explicit operator bool() const { return indices_ != nullptr; }
  bool skips(int64_t i) const { return indices_ != nullptr && (indices_[i] < 0 || indices_[i] >= height_); }
  int64_t operator[](int64_t i) const { return std::clamp<int64_t>(indices_[i], 0, height_ - 1); }

 private:
  const int32_t* indices_;
  int64_t height_;
};

// The columns of a product's segments, laid end to end in groups of `width`.
template <typename Weights>
class Segments {
 public:
  struct Bound {
    std::vector<Weights> matrices;
    int64_t outputs;
    Interpreter after;
  };

  Segments(const ProductStep& step, int64_t width, Context& context) : width_(width) {
    for (const Segment& segment : step.segments) {
      Bound& bound = segments_.emplace_back(Bound{{}, segment.outputs, Interpreter(segment.after, context)});
      for (const Matrix& matrix : segment.matrices) bound.matrices.emplace_back(matrix, context);
      groups_ += ceil_div(segment.outputs, width);
      context.will_read(bound.matrices);
    }
    context.will_read(segments_);
  }

  int64_t groups() const { return groups_; }

  // Each block of rows has groups() groups. Calls visit(block, segment, column, columns) for the groups
  // [first, first + count) of all blocks, at most `limit` at a time.
  template <typename Visit>
  void for_tiles(int64_t first, int64_t count, int64_t limit, const Visit& visit) const {
    for (int64_t block = first / groups_; block * groups_ < first + count; ++block) {
      int64_t start = first - block * groups_;  // Counted from the segment's first group.
      for (const Bound& segment : segments_) {
        const int64_t end = std::min((start + count) * width_, segment.outputs);
        for (int64_t column = std::max<int64_t>(start, 0) * width_; column < end; column += limit * width_) {
          visit(block, segment, column, std::min(limit * width_, end - column));
        }
        start -= ceil_div(segment.outputs, width_);
      }
    }
  }

 private:
  std::vector<Bound> segments_;
  int64_t width_;
  int64_t groups_ = 0;
};

}  // namespace rondo::cpu
