#include "cpu/interpreter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"

namespace rondo::cpu {
namespace {

using Kind = Operation::Kind;

constexpr int64_t kMaxTileRows = 128;

constexpr int64_t register_bytes(int64_t words) { return (words + kMaxLanes) * int64_t{sizeof(Word)}; }

bool is_output(const Operation& operation) {
  return operation.kind == Kind::Store || operation.kind == Kind::Result;
}

// Whether its register is overwritten by each tile of a row.
bool is_transient(const Operation& operation) {
  return operation.level == Level::Full && !is_output(operation);
}

}  // namespace

// The registers start with the operand that each operation gave.
class Interpreter::Evaluation {
 public:
  Evaluation(const Interpreter& interpreter, const Region& region, const Worker& worker, Inputs inputs,
             Receiver receiver)
      : routines_(*interpreter.routines_),
        code_(interpreter.operations_.code.data()),
        streams_(interpreter.operations_.streams.data()),
        columns_(interpreter.columns_),
        region_(region),
        registers_(worker.registers),
        values_(reinterpret_cast<Operand*>(worker.registers)),
        inputs_(inputs),
        receiver_(receiver) {}

  void run(const std::vector<Scheduled>& code, const Region& tile) {
    const Region grids[] = {{0, 1, 0, kMaxLanes}, {tile.row, tile.rows, 0, 1}, tile};
    for (const Scheduled& scheduled : code) {
      const Operation& operation = code_[scheduled.operation];
      Operand& value = values_[scheduled.operation];
      value = execute(operation, tile, grids[static_cast<int>(operation.level)],
                      reinterpret_cast<Word*>(registers_ + scheduled.place));
      if (operation.level == Level::Uniform) value.mask = 0;
    }
  }

 private:
  Operand argument(const Operation& operation, int i) const {
    return operation.arguments[i] == kNone ? Operand{} : values_[operation.arguments[i]];
  }

  Indices indices(const Operation& operation) const {
    const int index = operation.arguments[1];
    return index == kNone ? Indices{} : Indices{values_[index], code_[index].level != operation.level};
  }

  Operand execute(const Operation& operation, const Region& tile, const Region& grid, Word* out) const {
    const Operand first = argument(operation, 0);
    switch (operation.kind) {
      case Kind::Constant:
        routines_.spread({&operation.bits}, 1, kMaxLanes, out);
        break;
      case Kind::Iota:
        streams_[operation.slot].enumerate(grid, out);
        break;
      case Kind::Load:
        if (const void* found = operation.materialized ? nullptr : streams_[operation.slot].find(grid)) {
          return {static_cast<const Word*>(found)};
        }
        streams_[operation.slot].read(grid, indices(operation), out);
        break;
      case Kind::Input:
        return input(inputs_[operation.slot], tile, out);
      case Kind::Apply: {
        const Operand arguments[] = {first, argument(operation, 1), argument(operation, 2)};
        operation.routine(arguments, grid.size(), out);
        break;
      }
      case Kind::Spread:
        if (grid.rows == 1 && !operation.materialized) {
          routines_.spread(first, 1, kMaxLanes, out);
          return {out, 0};
        }
        routines_.spread(first, grid.rows, grid.columns, out);
        break;
      case Kind::First:
        for (int64_t row = 0; row < tile.rows; ++row) out[row] = first.data[row * tile.columns];
        break;
      case Kind::Reduce:
        reduce(operation, first.data, tile, out);
        break;
      case Kind::Store:
        if (operation.level == Level::Full || tile.column == 0) {
          streams_[operation.slot].write(grid, indices(operation), first.data);
        }
        break;
      case Kind::Result:
        receiver_.call(receiver_.object, tile, operation.slot, reinterpret_cast<const float*>(first.data));
        break;
    }
    return {out};
  }

  Operand input(Strided<const float> from, const Region& tile, Word* out) const {
    const float* first =
        from.data + (tile.row - region_.row) * from.row_stride + tile.column - region_.column;
    if (tile.rows == 1 || from.row_stride == tile.columns) return {reinterpret_cast<const Word*>(first)};
    for (int64_t row = 0; row < tile.rows; ++row) {
      std::memcpy(out + row * tile.columns, first + row * from.row_stride, tile.columns * sizeof(Word));
    }
    return {out};
  }

  // A tile that does not start its row is a single one. Its result joins that of the tiles before it.
  void reduce(const Operation& operation, const Word* values, const Region& tile, Word* out) const {
    operation.reducer(values, tile.rows, tile.columns, tile.column == 0 ? out : out + 1);
    if (tile.columns == columns_) return;
    if (operation.sums_floats) {
      // A long row has too many tiles to add up in f32.
      double& sum = *reinterpret_cast<double*>(out + 2);
      sum = tile.column == 0 ? std::bit_cast<float>(out[0]) : sum + std::bit_cast<float>(out[1]);
      out[0] = std::bit_cast<Word>(static_cast<float>(sum));
    } else if (tile.column != 0) {
      operation.reducer(out, 1, 2, out);
    }
  }

  const TileRoutines& routines_;
  const Operation* code_;
  const Stream* streams_;
  int64_t columns_;
  Region region_;
  std::byte* registers_;
  Operand* values_;
  Inputs inputs_;
  Receiver receiver_;
};

Interpreter::Interpreter(const Expr& expr, Context& context)
    : routines_(&context.routines.tiles), columns_(expr.columns), operations_(lower(expr, context)) {
  context.reserve({.registers = schedule()});
  context.will_read(passes_);
  for (const Pass& pass : passes_) {
    context.will_read(pass.once);
    context.will_read(pass.each_tile);
  }
  context.will_read(operations_.code);
  context.will_read(operations_.streams);
}

// Returns the bytes that the registers take.
int64_t Interpreter::schedule() {
  const std::vector<Operation>& code = operations_.code;
  const int count = static_cast<int>(code.size());
  const bool wide = columns_ > kTileSize;

  // The first pass that can use each value, and whether it differs between the tiles of a row.
  std::vector<int> ready(count);
  std::vector<bool> tiled(count);
  int last_pass = 0;
  for (int i = 0; i < count; ++i) {
    tiled[i] = code[i].level == Level::Full || is_output(code[i]);
    for (const int argument : code[i].arguments) {
      if (argument == kNone) continue;
      ready[i] = std::max(ready[i], ready[argument]);
      tiled[i] = tiled[i] || tiled[argument];
    }
    if (wide && code[i].kind == Kind::Reduce) {
      ++ready[i];
      tiled[i] = false;
    }
    last_pass = std::max(last_pass, ready[i]);
  }

  std::vector<int64_t> places(count);
  int64_t lasting_bytes = round_up(count * int64_t{sizeof(Operand)}, register_bytes(0));
  for (int i = 0; i < count; ++i) {
    if (code[i].level == Level::Full || is_output(code[i])) continue;
    places[i] = lasting_bytes;
    lasting_bytes += register_bytes(code[i].level == Level::Row ? kMaxTileRows : 0);
  }

  int64_t bytes = lasting_bytes;
  for (int pass = 0; pass <= last_pass; ++pass) {
    std::vector<bool> needed(count);
    for (int i = count - 1; i >= 0; --i) {
      if (is_output(code[i])) needed[i] = pass == last_pass;
      if (wide && code[i].kind == Kind::Reduce) needed[i] = ready[i] == pass + 1;
      for (const int argument : code[i].arguments) {
        if (needed[i] && argument != kNone && tiled[argument]) needed[argument] = true;
      }
    }
    Pass& added = passes_.emplace_back();
    for (int i = 0; i < count; ++i) {
      if (needed[i]) added.each_tile.push_back({i, places[i]});
      if (!tiled[i] && ready[i] == pass && code[i].kind != Kind::Reduce) added.once.push_back({i, places[i]});
    }
    bytes = std::max(bytes, allocate_registers(added.each_tile, lasting_bytes));
  }
  return bytes;
}

// Gives a tile's values registers from byte `first` on, and reuses each after its last reader. Returns their
// end.
int64_t Interpreter::allocate_registers(std::vector<Scheduled>& code, int64_t first) const {
  const std::vector<Operation>& operations = operations_.code;
  std::vector<int> last_reader(operations.size(), kNone);
  for (const Scheduled& scheduled : code) {
    for (const int argument : operations[scheduled.operation].arguments) {
      if (argument != kNone) last_reader[argument] = scheduled.operation;
    }
  }
  std::vector<int64_t> places(operations.size());
  std::vector<int64_t> unused;
  int64_t end = first;
  for (Scheduled& scheduled : code) {
    const Operation& operation = operations[scheduled.operation];
    if (is_transient(operation)) {
      if (unused.empty()) {
        unused.push_back(end);
        end += register_bytes(kTileSize);
      }
      places[scheduled.operation] = scheduled.place = unused.back();
      unused.pop_back();
    }
    for (const int argument : operation.arguments) {
      if (argument == kNone || !is_transient(operations[argument]) ||
          last_reader[argument] != scheduled.operation)
        continue;
      unused.push_back(places[argument]);
      last_reader[argument] = kNone;
    }
  }
  return end;
}

void Interpreter::evaluate(const Region& region, const Worker& worker, Inputs inputs,
                           Receiver receiver) const {
  Evaluation evaluation(*this, region, worker, inputs, receiver);
  const int64_t row_end = region.row + region.rows;
  const int64_t column_end = region.column + region.columns;
  // With a single column, nothing is held for each row. A long part of one row is read in place, whereas
  // parts of several are copied together.
  const bool in_place = region.columns < columns_ && region.columns >= kTileSize / 4;
  const int64_t tile_rows =
      columns_ == 1 ? kTileSize
                    : std::clamp<int64_t>(in_place ? 1 : kTileSize / region.columns, 1, kMaxTileRows);
  for (Region tile = region; tile.row < row_end; tile.row += tile_rows) {
    tile.rows = std::min(tile_rows, row_end - tile.row);
    for (const Pass& pass : passes_) {
      evaluation.run(pass.once, tile);
      for (tile.column = region.column; tile.column < column_end; tile.column += kTileSize) {
        tile.columns = std::min(kTileSize, column_end - tile.column);
        evaluation.run(pass.each_tile, tile);
      }
    }
  }
}

void Interpreter::compute_rows(int64_t row, int64_t rows, const Worker& worker, float* out,
                               int64_t row_stride) const {
  stream({row, rows, 0, columns_}, worker, [&](const Region& tile, int /*result*/, const float* values) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      std::copy_n(values + i * tile.columns, tile.columns,
                  out + (tile.row - row + i) * row_stride + tile.column);
    }
  });
}

}  // namespace rondo::cpu
