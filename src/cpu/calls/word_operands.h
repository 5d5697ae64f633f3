#pragma once

#include "cpu/interpreter.h"
#include "plan/step.h"

// The operands of a call as grids of 32-bit words; see plan/word_expr.h. Where an expression does no more
// than load or store, a kernel reaches its buffer directly.
namespace rondo::cpu {

class WordReader {
 public:
  WordReader(const CallStep::Operand& input, DType type, int64_t columns, Context& context);

  // The region's words, where they already lie or else in `spare`, whose rows are `stride` apart.
  Strided<const Word> read(const Region& region, const Worker& worker, Word* spare, int64_t stride) const;

  bool is_direct() const { return direct_ != nullptr; }
  int64_t cycles(int64_t positions) const { return interpreter_.cycles(positions); }

 private:
  WordReader(const Expr& expr, Context& context);

  Interpreter interpreter_;
  int64_t columns_;
  const Word* direct_ = nullptr;
};

class WordWriter {
 public:
  WordWriter(const CallStep::Operand& result, DType type, int64_t columns, Context& context);

  // The best place for a kernel that writes nothing outside the region to put its words: perhaps `spare`.
  Strided<Word> place(const Region& region, Word* spare, int64_t stride) const;
  // The words may lie anywhere.
  void write(const Region& region, const Worker& worker, Strided<Word> words) const;

  int64_t cycles(int64_t positions) const { return interpreter_.cycles(positions); }

 private:
  WordWriter(const Expr& expr, Context& context);

  Interpreter interpreter_;
  int64_t columns_;
  Word* direct_ = nullptr;
};

}  // namespace rondo::cpu
