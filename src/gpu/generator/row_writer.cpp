#include "gpu/generator/row_writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "gpu/generator/spelling.h"
#include "gpu/generator/value_writer.h"
#include "plan/reductions.h"

namespace rondo::gpu {
namespace {

// Rows of an odd width follow the alignment of their first store, or else of their first load.
std::optional<int64_t> choose_phase(const Expr& expr) {
  // Shifting makes the order of a sum depend on the row's number, which a norm's must not.
  constexpr int64_t kNarrowestShifted = 1024;
  if (expr.columns % 4 == 0) return std::nullopt;
  std::vector<const Access*> accesses;
  for (const Store& store : expr.stores) {
    if (!store.per_row) accesses.push_back(&store.access);
  }
  for (const Access& load : expr.loads) accesses.push_back(&load);
  for (const Access* access : accesses) {
    const std::optional<int64_t> pitch = row_pitch(*access, expr.columns);
    if (access->buffer != kNone && pitch && *pitch != 0 && expr.columns > kNarrowestShifted)
      return *pitch % 4;
  }
  return 0;
}

class LineWriter {
 public:
  LineWriter(KernelWriter& kernel, const Lines& lines)
      : kernel_(kernel),
        lines_(lines),
        expr_(lines.expr),
        values_(kernel, expr_, true, lines.phase),
        passes_(planner::passes_before(expr_)) {}

  std::string write(std::string_view name, int64_t slots) {
    const std::string columns = kernel_.size(expr_.columns);
    const std::string rows = kernel_.size(expr_.rows);
    const std::string quads =
        lines_.phase.value_or(0) == 0 ? "(columns() + 3) / 4" : "(columns() + shift() + 3) / 4";
    const std::string work = reductions() + stores();
    return fmt::format(R"(
struct {0} : IRowExpr {{
  static const bool kAcross = {1};
  static const uint kSlots = {2};
  Arguments a;
  uint line = 0;
  uint places[kSlots] = {{}};

  uint columns() {{ return {3}; }}
  uint shift() {{ return line * {4} % 4; }}
  uint lines() {{ return {5}; }}
  uint steps() {{ return {6}; }}
{7}{8}}}
)",
                       name, lines_.across, slots, columns, lines_.phase.value_or(0),
                       lines_.across ? quads : rows, lines_.across ? rows : quads, loads(), work);
  }

 private:
  // Declares what ValueWriter's text expects.
  std::string place(std::string_view step) const {
    const std::string column = fmt::format("{} * 4", lines_.across ? "line" : step);
    return fmt::format(
        "    let row = {};\n    let column = {}{};\n    let lanes = min(column + uint4(0, 1, 2, 3), "
        "columns() - 1);\n",
        lines_.across ? step : "line", column,
        lines_.phase.value_or(0) == 0 || step == "0u" ? "" : " - shift()");
  }

  std::string member(ValueId id) const {
    if (!values_.loads_early(id)) return "";
    return fmt::format("m{}{}", id, lines_.invariant[id] ? "" : "[slot]");
  }

  // Defines values in a step, from the members.
  std::string step_values(const std::vector<ValueId>& wanted, std::string_view indent) {
    used_.insert(used_.end(), wanted.begin(), wanted.end());
    return values_.statements(wanted, indent, [&](ValueId id) { return member(id); });
  }

  std::string reductions() {
    const int passes = std::ranges::max(passes_);
    std::vector<std::vector<ValueId>> terms(passes);
    std::vector<std::string> updates(passes);
    std::string kinds;
    std::string pass_numbers;
    int count = 0;
    for (size_t id = 0; id < passes_.size(); ++id) {
      const Instruction& instruction = expr_.code[id];
      if (instruction.kind != Instruction::Kind::Reduce) continue;
      const int pass = passes_[id] - 1;
      const std::string_view kind = spell(instruction.reduction, instruction.type);
      kinds += fmt::format("i == {} ? Reduction.{} : ", count, kind);
      pass_numbers += fmt::format("i == {} ? {} : ", count, pass);
      terms[pass].push_back(instruction.arguments[0]);
      updates[pass] += fmt::format(
          "      totals[{0}] = combine(Reduction.{1}, totals[{0}], select(inside, {2}, "
          "uint4(identity(Reduction.{1}))));\n",
          count++, kind, to_bits(instruction.type, fmt::format("v{}", instruction.arguments[0])));
    }
    std::string additions;
    for (int pass = 0; pass < passes; ++pass)
      additions += fmt::format("    if (pass == {}) {{\n{}{}    }}\n", pass,
                               step_values(terms[pass], "      "), updates[pass]);

    const bool ragged = !lines_.across && (expr_.columns % 4 != 0 || !kernel_.context().plan.specialized);
    return fmt::format(R"(
  static const uint kReductions = {0};
  static const uint kPasses = {1};
  uint4 totals[{2}] = {{}};
  static Reduction reduction(uint i) {{ return {3}Reduction.SumFloat; }}
  static uint pass_of(uint i) {{ return {4}0; }}
  uint4 total(uint i) {{ return totals[i]; }}
  [mutating] void set_total(uint i, uint4 bits) {{ totals[i] = bits; }}
  [mutating] void add(uint pass, uint slot, bool live) {{
{5}    let inside = {6};
{7}  }}
)",
                       count, passes, std::max(count, 1), kinds, pass_numbers, place("places[slot]"),
                       ragged ? "and(bool4(live), live_columns(column, columns()))" : "bool4(live)",
                       additions);
  }

  // finish() makes its own loads, so that no other thread loads what it replaces.
  std::string stores() {
    constexpr std::string_view kLive = "live_columns(column, columns())";
    std::vector<ValueId> in_step;
    std::vector<ValueId> at_end;
    std::string step_stores;
    std::string end_stores;
    for (const Store& store : expr_.stores) {
      add_needs(store.per_row ? at_end : in_step, store);
      const bool one_lane = store.per_row && !lines_.across;
      (store.per_row ? end_stores : step_stores) +=
          values_.store(store, one_lane ? 1 : expr_.columns,
                        std::string(one_lane ? "bool4(true, false, false, false)" : kLive));
    }
    return fmt::format("\n  void store(uint slot) {{\n{}{}{}  }}\n  void finish() {{\n{}{}{}  }}\n",
                       place("places[slot]"), step_values(in_step, "    "), step_stores, place("0u"),
                       values_.statements(at_end, "    "), end_stores);
  }

  // The members that the steps use.
  std::string loads() const {
    const std::vector<bool> needed = values_.needed(used_, {});
    std::string members;
    std::vector<ValueId> entered;
    std::vector<ValueId> sought;
    std::string enter;
    std::string seek;
    for (ValueId id = 0; id < std::ssize(needed); ++id) {
      if (!needed[id] || !values_.loads_early(id)) continue;
      const bool once = lines_.invariant[id];
      members +=
          fmt::format("  {} m{}{} = {{}};\n", vector_type(expr_.code[id].type), id, once ? "" : "[kSlots]");
      (once ? entered : sought).push_back(id);
      (once ? enter : seek) += fmt::format("    {} = v{};\n", member(id), id);
    }
    const auto known = [&](ValueId id) { return lines_.invariant[id] ? member(id) : ""; };
    return fmt::format(R"(
{}  [mutating] void enter(uint to_line) {{
    line = to_line;
{}{}{}  }}
  [mutating] void seek(uint slot, uint step) {{
    places[slot] = step;
{}{}{}  }}
)",
                       members, place("0u"), values_.statements(entered, "    "), enter, place("step"),
                       values_.statements(sought, "    ", known), seek);
  }

  KernelWriter& kernel_;
  const Lines& lines_;
  const Expr& expr_;
  ValueWriter values_;
  std::vector<int> passes_;
  std::vector<ValueId> used_;  // In the steps.
};

}  // namespace

Lines::Lines(const Context& context, const Expr& rows) : invariant(planner::row_invariants(rows)) {
  std::optional<Expr> turned = planner::runs_across(rows);
  across = turned.has_value();
  expr = std::move(turned).value_or(rows);
  if (!across && context.plan.specialized) phase = choose_phase(expr);
  count = across ? ceil_div(rows.rows, 4) : rows.rows;
  steps = across ? rows.columns : ceil_div(rows.columns + (phase.value_or(0) == 0 ? 0 : 3), 4);
  for (size_t id = 0; id < invariant.size(); ++id) {
    const Instruction& instruction = expr.code[id];
    if (instruction.kind != Instruction::Kind::Load || invariant[id]) continue;
    const Access& access = expr.loads[instruction.slot];
    loads += access.index != kNone || std::ranges::count(access.view.strides, 0) == 0 ? 1 : 0;
  }
}

std::string write_lines(KernelWriter& kernel, std::string_view name, const Lines& lines, int64_t slots) {
  kernel.declare(LineWriter(kernel, lines).write(name, slots));
  return fmt::format("{}(a)", name);
}

}  // namespace rondo::gpu
