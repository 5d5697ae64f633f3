#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/context.h"
#include "cpu/stream.h"
#include "plan/expr.h"

namespace rondo::cpu {

// How many values an operation computes for a tile: one, one for each row, or one for each position.
enum class Level : uint8_t { Uniform, Row, Full };

// A call that processes a whole tile. Its arguments are earlier operations.
struct Operation {
  enum class Kind : uint8_t {
    Constant,  // `bits`.
    Iota,      // From streams[slot].
    Load,      // From streams[slot], at the index arguments[1].
    Input,     // Number `slot`.
    Apply,     // `routine`.
    Spread,    // Repeats a value of a lower level.
    First,     // The first column of each row.
    Reduce,    // `reducer`.
    Store,     // To streams[slot], at the index arguments[1].
    Result,    // Number `slot`.
  };

  Kind kind = Kind::Constant;
  Level level = Level::Uniform;
  std::array<int, 3> arguments = {kNone, kNone, kNone};
  int slot = kNone;
  Word bits = 0;
  Elementwise routine = nullptr;
  Reducer reducer = nullptr;
  bool sums_floats = false;
  // Whether the value must be written out in full. Otherwise a Load may point into its buffer, and a Spread
  // of a single value may fill just one vector.
  bool materialized = false;
};

struct Operations {
  std::vector<Operation> code;  // Stores and results come last.
  std::vector<Stream> streams;
};

// Gives each value the lowest level that it can have, and makes conversions and changes of level explicit.
Operations lower(const Expr& expr, Context& context);

}  // namespace rondo::cpu
