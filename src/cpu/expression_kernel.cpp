#include <algorithm>

#include "cpu/interpreter.h"
#include "cpu/kernel.h"

namespace rondo::cpu {
namespace {

bool needs_whole_rows(const Expr& expr) {
  return std::ranges::any_of(expr.stores, &Store::per_row) ||
         std::ranges::count(expr.code, Instruction::Kind::Reduce, &Instruction::kind) > 0;
}

// A map or a row step.
class ExpressionKernel final : public Kernel {
 public:
  ExpressionKernel(const Expr& expr, Context& context)
      : interpreter_(expr, context),
        rows_(expr.rows),
        columns_(expr.columns),
        whole_rows_(needs_whole_rows(expr)) {}

  void run(Team& team) const override {
    constexpr int64_t kTile = Interpreter::kTileSize;
    if (whole_rows_ || columns_ <= kTile) {
      team.run_ranges(rows_, interpreter_.cycles(columns_),
                      [&](int64_t row, int64_t rows, const Worker& worker) {
                        interpreter_.run({row, rows, 0, columns_}, worker);
                      });
      return;
    }
    const int64_t tiles = ceil_div(columns_, kTile);
    team.run_ranges(rows_ * tiles, interpreter_.cycles(kTile),
                    [&](int64_t first, int64_t count, const Worker& worker) {
                      for (int64_t row = first / tiles; row * tiles < first + count; ++row) {
                        const int64_t begin = std::max<int64_t>(first - row * tiles, 0) * kTile;
                        const int64_t end = std::min((first + count - row * tiles) * kTile, columns_);
                        interpreter_.run({row, 1, begin, end - begin}, worker);
                      }
                    });
  }

 private:
  Interpreter interpreter_;
  int64_t rows_;
  int64_t columns_;
  bool whole_rows_;
};

class GroupKernel final : public Kernel {
 public:
  GroupKernel(const GroupStep& step, Context& context) {
    for (const Expr& member : step.members)
      members_.push_back(
          (needs_whole_rows(member) ? make_row_kernel : make_expression_kernel)(member, context));
  }

  void run(Team& team) const override {
    for (const auto& member : members_) member->run(team);
  }

 private:
  std::vector<std::unique_ptr<Kernel>> members_;
};

}  // namespace

std::unique_ptr<Kernel> make_group(const GroupStep& step, Context& context) {
  return make_kernel<GroupKernel>(step, context);
}

std::unique_ptr<Kernel> make_expression_kernel(const Expr& expr, Context& context) {
  return make_kernel<ExpressionKernel>(expr, context);
}

}  // namespace rondo::cpu
