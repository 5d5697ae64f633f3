#include "cpu/operations.h"

#include <algorithm>

#include "base/fail.h"

namespace rondo::cpu {
namespace {

using Kind = Operation::Kind;

class Lowering {
 public:
  Lowering(const Expr& expr, Context& context)
      : expr_(expr), context_(context), routines_(context.routines.tiles) {}

  Operations run() && {
    for (const Instruction& instruction : expr_.code) values_.push_back(lower(instruction));
    std::vector<Operation> outputs;
    for (const Store& store : expr_.stores) outputs.push_back(lower(store));
    for (int slot = 0; slot < std::ssize(expr_.results); ++slot) {
      outputs.push_back({Kind::Result,
                         Level::Full,
                         {dense(values_[expr_.results[slot]], Level::Full), kNone, kNone},
                         slot});
    }
    // One store could overwrite what a later one reads in place.
    for (size_t i = 1; i < outputs.size(); ++i) {
      for (const int argument : outputs[i].arguments) {
        if (argument != kNone) out_.code[argument].materialized = true;
      }
    }
    out_.code.insert(out_.code.end(), outputs.begin(), outputs.end());
    return std::move(out_);
  }

 private:
  int emit(const Operation& operation) {
    out_.code.push_back(operation);
    return static_cast<int>(out_.code.size()) - 1;
  }

  Level level(int value) const { return value == kNone ? Level::Uniform : out_.code[value].level; }
  int value_of(ValueId id) const { return id == kNone ? kNone : values_[id]; }

  // With a single column, a row is a position.
  Level row_level() const { return expr_.columns == 1 ? Level::Full : Level::Row; }

  // The value as an operand at another level. A uniform one serves any.
  int operand(int value, Level wanted) {
    if (level(value) == wanted || level(value) == Level::Uniform) return value;
    return emit({level(value) < wanted ? Kind::Spread : Kind::First, wanted, {value, kNone, kNone}});
  }

  // The value with a word for each element of the level.
  int dense(int value, Level wanted) {
    if (level(value) >= wanted) return operand(value, wanted);
    return emit(
        {.kind = Kind::Spread, .level = wanted, .arguments = {value, kNone, kNone}, .materialized = true});
  }

  // A null routine changes nothing.
  int convert(int value, Elementwise routine) {
    if (routine == nullptr) return value;
    return emit(
        {.kind = Kind::Apply, .level = level(value), .arguments = {value, kNone, kNone}, .routine = routine});
  }

  int lower(const Instruction& instruction) {
    switch (instruction.kind) {
      case Instruction::Kind::Constant:
        return emit({.kind = Kind::Constant, .bits = instruction.bits});
      case Instruction::Kind::Load:
        return convert(load(Kind::Load, expr_.loads[instruction.slot]),
                       routines_.widening(context_.type(expr_.loads[instruction.slot].buffer)));
      case Instruction::Kind::Iota:
        return load(Kind::Iota, expr_.loads[instruction.slot]);
      case Instruction::Kind::Input:
        return emit({.kind = Kind::Input, .level = Level::Full, .slot = instruction.slot});
      case Instruction::Kind::Apply:
        return instruction.op == Op::Cast ? cast(instruction) : apply(instruction);
      case Instruction::Kind::Reduce:
        return reduce(instruction);
    }
    return kNone;
  }

  DType argument_type(const Instruction& instruction) const {
    return held_type(expr_.code[instruction.arguments[0]].type);
  }

  int cast(const Instruction& instruction) {
    const DType held = held_type(instruction.type);
    int value = values_[instruction.arguments[0]];
    if (held != argument_type(instruction))
      value = convert(value, routines_.conversion(argument_type(instruction), held));
    if (held == instruction.type) return value;
    return convert(convert(value, routines_.narrowing(instruction.type)),
                   routines_.widening(instruction.type));
  }

  int apply(const Instruction& instruction) {
    Operation operation = {.kind = Kind::Apply,
                           .routine = routines_.operation(instruction.op, argument_type(instruction))};
    if (operation.routine == nullptr) {
      fail("cpu: operation {} does not take {}", static_cast<int>(instruction.op),
           name(argument_type(instruction)));
    }
    for (const ValueId id : instruction.arguments)
      operation.level = std::max(operation.level, level(value_of(id)));
    for (size_t i = 0; i < operation.arguments.size(); ++i) {
      operation.arguments[i] = operand(value_of(instruction.arguments[i]), operation.level);
    }
    return emit(operation);
  }

  int reduce(const Instruction& instruction) {
    const int value = values_[instruction.arguments[0]];
    if (expr_.columns == 1) return value;
    return emit(
        {.kind = Kind::Reduce,
         .level = Level::Row,
         .arguments = {dense(value, Level::Full), kNone, kNone},
         .reducer = routines_.reducer(instruction.reduction, argument_type(instruction)),
         .sums_floats = instruction.reduction == Reduction::Sum && argument_type(instruction) == DType::F32});
  }

  Level level_of(const View& view) const {
    if (std::ranges::all_of(view.strides, [](int64_t stride) { return stride == 0; })) return Level::Uniform;
    return view.strides.back() == 0 && view.shape.back() % expr_.columns == 0 ? row_level() : Level::Full;
  }

  int add_stream(const Access& access, const View& view, int64_t columns) {
    out_.streams.emplace_back(access, view, columns, context_);
    return static_cast<int>(out_.streams.size()) - 1;
  }

  int load(Kind kind, const Access& access) {
    const int index = value_of(access.index);
    const Level wanted = std::max(level_of(access.view), level(index));
    View view = access.view;
    if (view.shape.empty()) view = {{expr_.rows * expr_.columns}, {0}, view.offset};
    if (wanted == Level::Uniform) view = {{kMaxLanes}, {0}, view.offset};
    if (wanted == Level::Row && level_of(view) == Level::Uniform)
      view = {{expr_.rows * expr_.columns}, {0}, view.offset};
    if (wanted == Level::Row) view.shape.back() /= expr_.columns;
    const int64_t columns = wanted == Level::Full ? expr_.columns : wanted == Level::Row ? 1 : kMaxLanes;
    // Lower levels outlive the stores of a row's first tile.
    return emit({.kind = kind,
                 .level = wanted,
                 .arguments = {kNone, index, kNone},
                 .slot = add_stream(access, view, columns),
                 .materialized = wanted != Level::Full || index != kNone});
  }

  Operation lower(const Store& store) {
    const Level wanted = store.per_row ? row_level() : Level::Full;
    const int value =
        convert(dense(values_[store.value], wanted), routines_.narrowing(context_.type(store.access.buffer)));
    int index = value_of(store.access.index);
    if (level(index) > wanted) index = operand(index, wanted);
    return {Kind::Store,
            wanted,
            {value, index, kNone},
            add_stream(store.access, store.access.view, store.per_row ? 1 : expr_.columns)};
  }

  const Expr& expr_;
  Context& context_;
  const TileRoutines& routines_;
  std::vector<int> values_;  // The operation that gives each instruction's value.
  Operations out_;
};

}  // namespace

Operations lower(const Expr& expr, Context& context) { return Lowering(expr, context).run(); }

}  // namespace rondo::cpu
