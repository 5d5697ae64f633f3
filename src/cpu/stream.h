#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/context.h"
#include "cpu/shuffles.h"
#include "plan/expr.h"

namespace rondo::cpu {

// A rectangle of an expression's grid.
struct Region {
  int64_t row = 0;
  int64_t rows = 1;
  int64_t column = 0;
  int64_t columns = 1;

  int64_t size() const { return rows * columns; }
};

// The index of a gather or scatter: one for each position of a tile, or one for each of its rows.
struct Indices {
  Operand values;
  bool per_row = false;
};

// Moves elements between a view of a buffer and dense tiles. It converts nothing but weight formats, which it
// reads as f32.
class Stream {
 public:
  // `view` stands for the access's own, and covers a grid that is `columns` wide.
  Stream(const Access& access, const View& view, int64_t columns, Context& context);

  // Where the tile lies in the buffer, if it is dense there. Otherwise null.
  const void* find(const Region& tile) const;

  void read(const Region& tile, Indices indices, void* out) const;
  void write(const Region& tile, Indices indices, const void* values) const;

  // The view's own offsets, as i32.
  void enumerate(const Region& tile, Word* out) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
  };
  struct Run;

  void plan_runs(const Routines& routines);
  void fold_axes(int64_t longest);
  template <typename Visit>
  void walk_tile(const Region& tile, const Visit& visit) const;
  template <typename Visit>
  void walk(int64_t position, int64_t count, int64_t at, const Visit& visit) const;
  template <typename Mover>
  void move(const Region& tile, Indices indices, const Mover& mover) const;
  template <typename Mover>
  void move_indexed(const Run& run, const int32_t* indices, const Mover& mover) const;
  bool in_range(int64_t index) const { return index >= 0 && index < index_limit_; }

  const TileRoutines* routines_;
  std::byte* data_ = nullptr;
  int64_t element_bytes_ = sizeof(Word);
  PackedMatrix weights_;
  int64_t columns_;
  int64_t offset_;
  std::vector<Axis> axes_;        // Innermost first; at least one.
  std::vector<int64_t> pattern_;  // If not empty, the offsets along the innermost axis.
  Shuffles shuffles_;             // Of the pattern.
  int64_t index_stride_;
  int64_t index_limit_;
};

}  // namespace rondo::cpu
