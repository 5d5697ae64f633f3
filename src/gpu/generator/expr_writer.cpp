#include "gpu/generator/expr_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "gpu/generator/spelling.h"
#include "gpu/generator/value_writer.h"

namespace rondo::gpu {

// Loads that depend on no reduction and no input are members, and start in seek().
std::string write_expr(KernelWriter& kernel, std::string_view name, const Expr& expr) {
  ValueWriter values(kernel, expr);
  const auto kept = [&](ValueId id) { return values.loads_early(id) ? fmt::format("m{}", id) : ""; };

  std::string members;
  std::string kinds;
  std::string terms;
  std::vector<ValueId> sought;
  int reductions = 0;
  for (ValueId id = 0; id < std::ssize(expr.code); ++id) {
    const Instruction& instruction = expr.code[id];
    if (values.loads_early(id)) {
      members += fmt::format("  {} m{} = {{}};\n", vector_type(instruction.type), id);
      sought.push_back(id);
    }
    if (instruction.kind != Instruction::Kind::Reduce) continue;
    const ValueId term = instruction.arguments[0];
    kinds +=
        fmt::format("i == {} ? Reduction.{} : ", reductions, spell(instruction.reduction, instruction.type));
    terms += fmt::format("    if (i == {}) {{\n{}      return {};\n    }}\n", reductions,
                         values.statements({term}, "      ", kept),
                         to_bits(instruction.type, fmt::format("v{}", term)));
    ++reductions;
  }
  const std::string columns = kernel.size(expr.columns);
  std::string seek = values.statements(sought, "    ");
  for (const ValueId id : sought) seek += fmt::format("    m{0} = v{0};\n", id);

  std::vector<ValueId> wanted = expr.results;
  std::string stores;
  for (const Store& store : expr.stores) {
    add_needs(wanted, store);
    stores += values.store(store, expr.columns, "live_columns(column, columns())");
  }
  std::string results;
  for (const ValueId id : expr.results) results += fmt::format("{}v{}", results.empty() ? "" : ", ", id);
  const std::string evaluation =
      fmt::format("{}{}    return Pair({});\n", values.statements(wanted, "    ", kept), stores, results);

  kernel.declare(fmt::format(R"(
struct {0} : IExpr {{
  static const uint kReductions = {1};
  Arguments a;
  uint row = 0, column = 0;
  uint4 lanes = {{}};
  uint totals[{2}] = {{}};
{3}
  uint columns() {{ return {4}; }}
  [mutating] void seek(uint to_row, uint to_column) {{
    row = to_row;
    column = to_column;
    lanes = min(column + uint4(0, 1, 2, 3), columns() - 1);
{5}  }}
  static Reduction reduction(uint i) {{ return {6}Reduction.SumFloat; }}
  uint4 term(uint i) {{
{7}    return uint4(0);
  }}
  [mutating] void set_total(uint i, uint bits) {{ totals[i] = bits; }}
  Pair evaluate(Pair inputs) {{
{8}  }}
}}
)",
                             name, reductions, std::max(reductions, 1), members, columns, seek, kinds, terms,
                             evaluation));
  return fmt::format("{}(a)", name);
}

}  // namespace rondo::gpu
