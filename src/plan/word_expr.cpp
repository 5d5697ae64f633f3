#include "plan/word_expr.h"

namespace rondo {
namespace {

// Views number their elements whatever the grid is, so an expression without reductions can take any.
Expr on_grid(Expr expr, const CallStep::Operand& operand, int64_t columns) {
  expr.rows = numel(operand.view.shape) / columns;
  expr.columns = columns;
  return expr;
}

ValueId add_bitcast(Expr& expr, DType type) {
  if (expr.code[0].type == type) return 0;
  expr.code.push_back(
      {.kind = Instruction::Kind::Apply, .type = type, .op = Op::Bitcast, .arguments = {0, kNone, kNone}});
  return 1;
}

}  // namespace

Expr input_words(const CallStep::Operand& input, DType type, int64_t columns) {
  if (input.expr) return on_grid(*input.expr, input, columns);
  Expr expr = {.code = {{.kind = Instruction::Kind::Load, .type = held_type(type), .slot = 0}},
               .loads = {{input.buffer, graph::simplified(input.view)}}};
  expr.results = {add_bitcast(expr, DType::F32)};
  return on_grid(std::move(expr), input, columns);
}

Expr result_words(const CallStep::Operand& result, DType type, int64_t columns) {
  if (result.expr) return on_grid(*result.expr, result, columns);
  Expr expr = {.code = {{.kind = Instruction::Kind::Input, .slot = 0}}};
  expr.stores = {{{result.buffer, graph::simplified(result.view)}, add_bitcast(expr, held_type(type))}};
  return on_grid(std::move(expr), result, columns);
}

std::optional<Span> dense_words(const Expr& expr, const Plan& plan) {
  const Instruction& last = expr.code.back();
  const bool casts = expr.code.size() == 2 && last.kind == Instruction::Kind::Apply && last.op == Op::Bitcast;
  if ((expr.code.size() != 1 && !casts) || expr.loads.size() + expr.stores.size() != 1) return {};
  const Access& access = expr.loads.empty() ? expr.stores[0].access : expr.loads[0];
  if (access.buffer == kNone || !graph::is_contiguous(access.view) || access.index != kNone) return {};
  const DType type = plan.buffers[access.buffer].type;
  if (is_quantized(type) || graph::device_bytes(type, 1) != 4) return {};
  return Span{access.buffer, access.view.offset};
}

}  // namespace rondo
