#include "gpu/generator/row_factor.h"

#include <algorithm>
#include <vector>

namespace rondo::gpu {
namespace {

using Kind = Instruction::Kind;

struct Dependence {
  bool on_total = false;
  bool on_column = false;
};

std::vector<Dependence> dependences(const Expr& expr) {
  std::vector<Dependence> all;
  for (const Instruction& instruction : expr.code) {
    Dependence own = {instruction.kind == Kind::Reduce,
                      instruction.kind == Kind::Load || instruction.kind == Kind::Iota};
    if (instruction.kind == Kind::Load && expr.loads[instruction.slot].index != kNone) {
      own.on_total = all[expr.loads[instruction.slot].index].on_total;
    }
    for (const ValueId argument : instruction.arguments) {
      if (instruction.kind != Kind::Apply || argument == kNone) continue;
      own = {own.on_total || all[argument].on_total, own.on_column || all[argument].on_column};
    }
    all.push_back(own);
  }
  return all;
}

ValueId multiply(Expr& expr, ValueId product, ValueId factor) {
  if (product == kNone) return factor;
  expr.code.push_back({.kind = Kind::Apply, .op = Op::Mul, .arguments = {product, factor, kNone}});
  return static_cast<ValueId>(expr.code.size() - 1);
}

}  // namespace

std::optional<Expr> split_row_factor(const Expr& expr) {
  if (std::ranges::count(expr.code, Kind::Reduce, &Instruction::kind) != 1) return std::nullopt;
  const std::vector<Dependence> dependence = dependences(expr);

  // Follows the one argument of each multiplication that depends on the total, down to the factor.
  Expr split = expr;
  ValueId rest = kNone;
  ValueId factor = expr.results[0];
  while (dependence[factor].on_column) {
    const Instruction& instruction = expr.code[factor];
    if (instruction.kind != Kind::Apply || instruction.op != Op::Mul) return std::nullopt;
    const auto [left, right, unused] = instruction.arguments;
    if (dependence[left].on_total == dependence[right].on_total) return std::nullopt;
    rest = multiply(split, rest, dependence[left].on_total ? right : left);
    factor = dependence[left].on_total ? left : right;
  }
  if (rest == kNone) return std::nullopt;
  split.results = {rest, factor};
  return split;
}

}  // namespace rondo::gpu
