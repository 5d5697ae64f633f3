#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/context.h"
#include "cpu/operations.h"
#include "cpu/stream.h"
#include "cpu/team.h"
#include "plan/expr.h"

namespace rondo::cpu {

// Evaluates an expression a tile at a time. Each operation is one call of a vectorised loop, and its
// registers stay in the first-level cache.
class Interpreter {
 public:
  static constexpr int64_t kTileSize = 1024;

  // Values over a region, from its first row and column.
  using Inputs = std::span<const Strided<const float>>;

  Interpreter(const Expr& expr, Context& context);

  // The region of an expression that reduces has whole rows.
  void run(const Region& region, const Worker& worker, Inputs inputs = {}) const {
    evaluate(region, worker, inputs, {});
  }

  // Calls receive(tile, result, values) for each result of each tile. Tiles divide a row only every kTileSize
  // columns.
  template <typename Receive>
  void stream(const Region& region, const Worker& worker, const Receive& receive, Inputs inputs = {}) const {
    const auto call = [](const void* erased, const Region& tile, int result, const float* values) {
      (*static_cast<const Receive*>(erased))(tile, result, values);
    };
    evaluate(region, worker, inputs, {&receive, call});
  }

  // Writes the only result.
  void compute_rows(int64_t row, int64_t rows, const Worker& worker, float* out, int64_t row_stride) const;

  // A rough cost.
  int64_t cycles(int64_t positions) const { return positions * std::ssize(operations_.code) / 4; }

 private:
  struct Receiver {
    const void* object = nullptr;
    void (*call)(const void* object, const Region& tile, int result, const float* values) = nullptr;
  };

  struct Scheduled {
    int operation;
    int64_t place;  // Of its register, in bytes.
  };

  // A row that is wider than a tile takes one pass for each reduction that depends on another, and one for
  // its outputs. Each computes the values that it needs again.
  struct Pass {
    std::vector<Scheduled> once;
    std::vector<Scheduled> each_tile;
  };

  class Evaluation;

  int64_t schedule();
  int64_t allocate_registers(std::vector<Scheduled>& code, int64_t first) const;
  void evaluate(const Region& region, const Worker& worker, Inputs inputs, Receiver receiver) const;

  const TileRoutines* routines_;
  int64_t columns_;
  Operations operations_;
  std::vector<Pass> passes_;
};

}  // namespace rondo::cpu
