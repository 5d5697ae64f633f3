// Row steps whose rows are shared between threads: those that run across their rows, and those with a few
// long ones. The pieces depend on the shape alone, so the number of threads changes no sum.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/interpreter.h"
#include "cpu/kernel.h"
#include "plan/expr_edit.h"
#include "plan/reductions.h"

namespace rondo::cpu {
namespace {

class SplitReduction final : public Kernel {
 public:
  SplitReduction(const Expr& expr, const std::optional<Expr>& turned, Context& context)
      : across_(turned.has_value()),
        rows_(expr.rows),
        columns_(expr.columns),
        pitch_(round_up(rows_, kMaxLanes)),
        block_(across_ ? kTile : 1),
        piece_(across_ ? std::max<int64_t>(64, std::llround(std::sqrt(columns_)))
                       : round_up(std::max(8 * kTile, columns_ / 256), kTile)),
        pieces_(ceil_div(columns_, piece_)),
        finish_(planner::per_row_work(expr), context) {
    const std::vector<int> before = planner::passes_before(expr);
    // The stores wait for a pass of their own only if they need the totals.
    const int count = planner::is_splittable(expr) ? 1 : std::ranges::max(before) + 1;
    for (int pass = 0; pass < count; ++pass)
      passes_.push_back({{planner::pass_of(turned ? *turned : expr, pass, pass + 1 == count), context}});

    const TileRoutines& tiles = context.routines.tiles;
    for (size_t i = 0; i < before.size(); ++i) {
      const Instruction& instruction = expr.code[i];
      if (instruction.kind != Instruction::Kind::Reduce) continue;
      const DType type = held_type(instruction.type);
      passes_[before[i] - 1].totals.push_back(
          {.number = reductions_++,
           .combine = tiles.operation(planner::op_of(instruction.reduction), type),
           .reduce = tiles.reducer(instruction.reduction, type)});
    }
    context.reserve({.shared = reductions_ * pieces_ * pitch_ * int64_t{sizeof(Word)},
                     .per_thread = reductions_ * std::max<int64_t>(sizeof(Strided<const float>),
                                                                   piece_ / kTile * int64_t{sizeof(Word)})});
  }

  void run(Team& team) const override {
    Word* const parts = team.shared<Word>();
    const int64_t blocks = ceil_div(rows_, block_);
    for (const Pass& pass : passes_) {
      team.run_ranges(blocks * pieces_,
                      pass.terms.cycles(std::min(block_, rows_) * std::min(piece_, columns_)),
                      [&](int64_t first, int64_t count, const Worker& worker) {
                        for (int64_t task = first; task < first + count; ++task) {
                          if (across_) {
                            scan_across(pass, task % blocks * block_, task / blocks, parts, worker);
                          } else {
                            scan_along(pass, task % blocks, task / blocks, parts, worker);
                          }
                        }
                      });
      if (pieces_ == 1) continue;
      team.run_ranges(
          ceil_div(rows_, kTile), pieces_ * kTile / 8, [&](int64_t first, int64_t count, const Worker&) {
            const int64_t row = first * kTile;
            for (const Total& total : pass.totals) {
              for (int64_t piece = 1; piece < pieces_; ++piece) {
                total.add(part(parts, total.number, piece) + row, std::min(count * kTile, rows_ - row),
                          part(parts, total.number, 0) + row);
              }
            }
          });
    }
    team.run_ranges(ceil_div(rows_, kTile), finish_.cycles(kTile),
                    [&](int64_t first, int64_t count, const Worker& worker) {
                      const int64_t row = first * kTile;
                      finish_.run({0, 1, row, std::min(count * kTile, rows_ - row)}, worker,
                                  totals_from(parts, row, worker));
                    });
  }

 private:
  static constexpr int64_t kTile = Interpreter::kTileSize;

  struct Total {
    int64_t number;
    Elementwise combine;
    Reducer reduce;

    void add(const Word* terms, int64_t count, Word* sums) const {
      const Operand arguments[] = {{sums}, {terms}};
      combine(arguments, count, sums);
    }
  };

  struct Pass {
    Interpreter terms;
    std::vector<Total> totals;  // For each of its results.
  };

  // One piece's share of a reduction, for every row. The first piece's becomes the total.
  Word* part(Word* parts, int64_t reduction, int64_t piece) const {
    return parts + (reduction * pieces_ + piece) * pitch_;
  }

  // The totals from `row` on, repeated down a region. The list lies in the worker's scratch.
  Interpreter::Inputs totals_from(Word* parts, int64_t row, const Worker& worker) const {
    auto* const inputs = reinterpret_cast<Strided<const float>*>(worker.scratch);
    for (int64_t i = 0; i < reductions_; ++i)
      std::construct_at(inputs + i)->data = reinterpret_cast<const float*>(part(parts, i, 0) + row);
    return {inputs, static_cast<size_t>(reductions_)};
  }

  void scan_across(const Pass& pass, int64_t row, int64_t piece, Word* parts, const Worker& worker) const {
    const int64_t start = piece * piece_;
    const Region region = {start, std::min(piece_, columns_ - start), row, std::min(block_, rows_ - row)};
    const auto receive = [&](const Region& tile, int result, const float* values) {
      const Total& total = pass.totals[result];
      Word* const sums = part(parts, total.number, piece) + row;
      for (int64_t i = 0; i < tile.rows; ++i) {
        const Word* const terms = reinterpret_cast<const Word*>(values) + i * tile.columns;
        if (tile.row + i == start) {
          std::copy_n(terms, tile.columns, sums);
        } else {
          total.add(terms, tile.columns, sums);
        }
      }
    };
    pass.terms.stream(region, worker, receive, totals_from(parts, row, worker));
  }

  void scan_along(const Pass& pass, int64_t row, int64_t piece, Word* parts, const Worker& worker) const {
    const int64_t start = piece * piece_;
    const int64_t length = std::min(piece_, columns_ - start);
    const int64_t tiles = ceil_div(length, kTile);
    Word* const of_tiles = reinterpret_cast<Word*>(worker.scratch);
    pass.terms.stream({row, 1, start, length}, worker,
                      [&](const Region& tile, int result, const float* values) {
                        pass.totals[result].reduce(reinterpret_cast<const Word*>(values), 1, tile.columns,
                                                   of_tiles + result * tiles + (tile.column - start) / kTile);
                      });
    for (int64_t i = 0; i < std::ssize(pass.totals); ++i)
      pass.totals[i].reduce(of_tiles + i * tiles, 1, tiles, part(parts, pass.totals[i].number, piece) + row);
  }

  bool across_;
  int64_t rows_, columns_;
  int64_t pitch_;
  int64_t block_, piece_;  // The rows and columns of a task.
  int64_t pieces_;
  int64_t reductions_ = 0;
  std::vector<Pass> passes_;
  Interpreter finish_;
};

}  // namespace

std::unique_ptr<Kernel> make_row_kernel(const Expr& expr, Context& context) {
  const std::optional<Expr> turned = planner::runs_across(expr);
  if (turned || (planner::wants_split(expr.rows, expr.columns, false) && planner::is_splittable(expr)))
    return std::make_unique<SplitReduction>(expr, turned, context);
  return make_expression_kernel(expr, context);
}

}  // namespace rondo::cpu
