#include "gpu/generator/expr_writer.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <vector>

#include "gpu/generator/indexing.h"
#include "gpu/generator/operands.h"
#include "gpu/generator/spelling.h"

namespace rondo::gpu {
namespace {

using Kind = Instruction::Kind;
using Form = Offsets::Form;

// Value i is called v<i>. Those that depend on no reduction and no input are members, and their loads start
// in seek().
class ExprWriter {
 public:
  ExprWriter(KernelWriter& kernel, const Expr& expr) : kernel_(kernel), expr_(expr) {
    for (const Instruction& instruction : expr.code) values_.push_back(translate(instruction));
  }

  std::string write(std::string_view name) {
    std::string members;
    std::string kinds;
    std::string terms;
    std::vector<ValueId> sought;
    int reductions = 0;
    for (ValueId id = 0; id < std::ssize(values_); ++id) {
      const Instruction& instruction = expr_.code[id];
      if (is_member(id)) {
        members += fmt::format("  {} m{} = {{}};\n", vector_type(instruction.type), id);
        sought.push_back(id);
      }
      if (instruction.kind != Kind::Reduce) continue;
      const ValueId term = instruction.arguments[0];
      kinds += fmt::format("i == {} ? Reduction.{} : ", reductions,
                           spell(instruction.reduction, instruction.type));
      terms += fmt::format("    if (i == {}) {{\n{}      return {};\n    }}\n", reductions,
                           statements({term}, "      "), to_bits(instruction.type, variable(term)));
      ++reductions;
    }
    const std::string columns = kernel_.size(expr_.columns);
    std::string seek = statements(sought, "    ", true);
    for (const ValueId id : sought) seek += fmt::format("    m{0} = v{0};\n", id);

    return fmt::format(R"(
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
                       evaluation());
  }

 private:
  struct Value {
    std::string text;
    std::vector<ValueId> needs;
    bool splat = false;  // Its four lanes are equal.
    bool late = false;   // It depends on a reduction or an input.
  };

  static std::string variable(ValueId id) { return id == kNone ? "" : fmt::format("v{}", id); }

  bool is_member(ValueId id) const { return expr_.code[id].kind == Kind::Load && !values_[id].late; }
  DType type_of(BufferId buffer) const { return kernel_.context().plan.buffers[buffer].type; }
  bool specialized() const { return kernel_.context().plan.specialized; }

  Value translate(const Instruction& instruction) {
    const DType type = instruction.type;
    switch (instruction.kind) {
      case Kind::Constant:
        return {from_bits(type, fmt::format("uint4({})", kernel_.size(instruction.bits))), {}, true};
      case Kind::Input:
        return {instruction.slot == 0 ? "inputs.first" : "inputs.second", {}, false, true};
      case Kind::Reduce:
        return {from_bits(type, fmt::format("uint4(totals[{}])", totals_++)), {}, true, true};
      case Kind::Load:
        return load(expr_.loads[instruction.slot]);
      case Kind::Iota: {
        const Offsets offsets = write_offsets(kernel_, expr_.loads[instruction.slot].view, expr_.columns);
        return {fmt::format("asint({})", offsets.as_lanes()), {}, offsets.form == Form::Splat};
      }
      case Kind::Apply:
        break;
    }
    Value value = {.splat = true};
    std::array<std::string, 3> arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ValueId argument = instruction.arguments[i];
      if (argument == kNone) continue;
      arguments[i] = variable(argument);
      value.needs.push_back(argument);
      value.splat = value.splat && values_[argument].splat;
      value.late = value.late || values_[argument].late;
    }
    value.text = spell(instruction.op, expr_.code[instruction.arguments[0]].type, type, arguments);
    return value;
  }

  // A bool4: whether a gather's or scatter's index is in range.
  std::string inside(const Access& access) {
    const auto [limit, added] = limits_.try_emplace(&access);
    if (added) limit->second = kernel_.argument(access.index_limit);
    return fmt::format("(asuint(v{}) < {})", access.index, limit->second);
  }

  // An index out of range counts as 0, so that the offsets can always be read.
  Offsets offsets_of(const Access& access, int64_t columns) {
    Offsets offsets = write_offsets(kernel_, access.view, columns);
    if (access.index == kNone) return offsets;
    const std::string shift = fmt::format("select({}, asuint(v{}), uint4(0))", inside(access), access.index);
    const std::string stride = kernel_.size(access.index_stride);
    const bool keeps_form =
        offsets.form == Form::Splat || (offsets.form == Form::Run && access.index_stride % 4 == 0);
    if (values_[access.index].splat && keeps_form) {
      return {offsets.form, fmt::format("{} + {}.x * {}", offsets.text, shift, stride)};
    }
    return {Form::Scattered, fmt::format("{} + {} * {}", offsets.as_lanes(), shift, stride)};
  }

  std::string elements(BufferId buffer) {
    return fmt::format("Elements<{}>({})", element_type(type_of(buffer)), kernel_.address(buffer));
  }

  Value load(const Access& access) {
    const DType type = type_of(access.buffer);
    const Offsets offsets = offsets_of(access, expr_.columns);
    std::string bits;
    if (is_quantized(type)) {
      bits = fmt::format("{}.load_{}({})", write_quantized(kernel_, access.buffer, 0),
                         offsets.form == Form::Run ? "run" : "each",
                         offsets.form == Form::Run ? offsets.text : offsets.as_lanes());
    } else if (offsets.form == Form::Scattered) {
      bits = fmt::format("{}.{}({})", elements(access.buffer), specialized() ? "load" : "load_any",
                         offsets.text);
    } else {
      bits = fmt::format("{}.load_{}({})", elements(access.buffer),
                         offsets.form == Form::Run ? "run" : "splat", offsets.text);
    }
    Value value = {.splat = offsets.form == Form::Splat};
    if (access.index != kNone) {
      bits = fmt::format("select({}, {}, uint4(0))", inside(access), bits);
      value.needs = {access.index};
      value.late = values_[access.index].late;
    }
    value.text = from_bits(type, bits);
    return value;
  }

  std::string store_statement(const Store& store) {
    const Access& access = store.access;
    const std::string bits = to_bits(expr_.code[store.value].type, variable(store.value));
    Offsets offsets;
    std::string live;
    if (store.per_row) {
      // Of the whole row, only the first lane of the first cursor stores, and its column is 0.
      offsets = offsets_of(access, 1);
      live = "(column + uint4(0, 1, 2, 3) == 0)";
    } else {
      offsets = offsets_of(access, expr_.columns);
      live = "live_columns(column, columns())";
    }
    if (offsets.form == Form::Run) {
      const std::string guard = access.index == kNone ? "" : fmt::format("if ({}.x) ", inside(access));
      return fmt::format("    {}{}.store_run({}, {});\n", guard, elements(access.buffer), offsets.text, bits);
    }
    if (access.index != kNone) live = fmt::format("and({}, {})", live, inside(access));
    return fmt::format("    {}.{}({}, {}, {});\n", elements(access.buffer),
                       specialized() ? "store" : "store_any", offsets.as_lanes(), bits, live);
  }

  std::string evaluation() {
    std::vector<ValueId> wanted = expr_.results;
    std::string stores;
    for (const Store& store : expr_.stores) {
      wanted.push_back(store.value);
      if (store.access.index != kNone) wanted.push_back(store.access.index);
      stores += store_statement(store);
    }
    std::string results;
    for (const ValueId id : expr_.results) results += (results.empty() ? "" : ", ") + variable(id);
    return fmt::format("{}{}    return Pair({});\n", statements(wanted, "    "), stores, results);
  }

  // Defines `wanted` and all that they need.
  std::string statements(const std::vector<ValueId>& wanted, std::string_view indent,
                         bool seeking = false) const {
    const auto stored = [&](ValueId id) { return !seeking && is_member(id); };
    std::vector<bool> needed(values_.size());
    for (const ValueId id : wanted) needed[id] = true;
    for (auto id = static_cast<ValueId>(values_.size()); id-- > 0;) {
      if (!needed[id] || stored(id)) continue;
      for (const ValueId other : values_[id].needs) needed[other] = true;
    }
    std::string text;
    for (ValueId id = 0; id < std::ssize(values_); ++id) {
      if (!needed[id]) continue;
      text += fmt::format("{}{} v{} = {};\n", indent, vector_type(expr_.code[id].type), id,
                          stored(id) ? fmt::format("m{}", id) : values_[id].text);
    }
    return text;
  }

  KernelWriter& kernel_;
  const Expr& expr_;
  std::vector<Value> values_;
  std::map<const Access*, std::string> limits_;
  int totals_ = 0;
};

}  // namespace

std::string write_expr(KernelWriter& kernel, std::string_view name, const Expr& expr) {
  kernel.declare(ExprWriter(kernel, expr).write(name));
  return fmt::format("{}(a)", name);
}

}  // namespace rondo::gpu
