#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/op.h"
#include "graph/view.h"
#include "rondo/dtype.h"

namespace rondo {

using BufferId = int;  // Into Plan::buffers.
using ValueId = int;   // Into Expr::code.
constexpr int kNone = -1;

// How an expression reaches a buffer. The view has one element for each position of the expression, in any
// shape: position (row, column) is its element number row * columns + column, in row-major order. Axes of
// size 1 are dropped and neighbours merged where possible, so a view of a single element has no axes.
struct Access {
  BufferId buffer = kNone;
  View view;
  // A gather or scatter adds index * index_stride elements, where `index` is an i32 value. Outside
  // [0, index_limit), a load gives zero and a store does nothing.
  ValueId index = kNone;
  int64_t index_stride = 0;
  int64_t index_limit = 0;

  bool operator==(const Access&) const = default;
};

// One value for each position. Values are f32, i32, u32 or bool. Only Load and Op::Cast may have a narrower
// `type`; their value is then held, exactly, as f32 (f16, bf16, weight formats), i32 (i8, i64) or u32 (u8).
struct Instruction {
  enum class Kind : uint8_t {
    Constant,  // `bits`, as its type; a bool is 0 or 1.
    Load,      // From loads[slot].
    Iota,      // The i32 offset that the view of loads[slot] gives. That access has no buffer.
    Input,     // The f32 number `slot` that the step's kernel supplies.
    Apply,     // `op` of `arguments`.
    Reduce,    // `reduction` of arguments[0], which is not bool, over the row. Each column gets the result.
  };

  Kind kind = Kind::Constant;
  DType type = DType::F32;
  Op op = Op::Add;
  Reduction reduction = Reduction::Sum;
  std::array<ValueId, 3> arguments = {kNone, kNone, kNone};
  int slot = kNone;
  uint32_t bits = 0;

  bool operator==(const Instruction&) const = default;
};

// Writes a value, which is held as the buffer's type is. Storing to f16 or bf16 rounds to nearest, so it
// needs no cast.
struct Store {
  Access access;
  ValueId value = kNone;
  // The value is the same in every column, and the view has one element for each row.
  bool per_row = false;

  bool operator==(const Store&) const = default;
};

// Straight-line code, run at every position of a [rows, columns] grid. An instruction uses only earlier ones.
// A step may store to memory that it loads only where both name the same element at the same position; all of
// a position's loads then happen before its stores. A per-row store may replace an element that only its row
// loads, and only for per-row stores. Neither size is zero, and their product is below 2^31.
struct Expr {
  int64_t rows = 1;
  int64_t columns = 1;
  std::vector<Instruction> code;
  std::vector<Access> loads;
  std::vector<Store> stores;
  std::vector<ValueId> results;  // f32 values that go to the step's kernel.

  bool operator==(const Expr&) const = default;
};

// The 32-bit type, or Bool, in which an expression holds a value of `type`.
constexpr DType held_type(DType type) {
  if (is_float(type) || is_quantized(type)) return DType::F32;
  if (type == DType::U32 || type == DType::U8) return DType::U32;
  return type == DType::Bool ? DType::Bool : DType::I32;
}

}  // namespace rondo
