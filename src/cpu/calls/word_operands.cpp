#include "cpu/calls/word_operands.h"

#include <algorithm>

#include "plan/word_expr.h"

namespace rondo::cpu {

WordReader::WordReader(const CallStep::Operand& input, DType type, int64_t columns, Context& context)
    : WordReader(input_words(input, type, columns), context) {}

WordReader::WordReader(const Expr& expr, Context& context)
    : interpreter_(expr, context), columns_(expr.columns) {
  if (const std::optional<Span> span = dense_words(expr, context.plan))
    direct_ = context.address<Word>(*span);
}

Strided<const Word> WordReader::read(const Region& region, const Worker& worker, Word* spare,
                                     int64_t stride) const {
  if (direct_ != nullptr) return {direct_ + region.row * columns_ + region.column, columns_};
  interpreter_.stream(region, worker, [&](const Region& tile, int /*result*/, const float* values) {
    const auto* words = reinterpret_cast<const Word*>(values);
    Word* to = spare + (tile.row - region.row) * stride + tile.column - region.column;
    if (stride == tile.columns) {
      std::copy_n(words, tile.size(), to);
      return;
    }
    for (int64_t i = 0; i < tile.rows; ++i)
      std::copy_n(words + i * tile.columns, tile.columns, to + i * stride);
  });
  return {spare, stride};
}

WordWriter::WordWriter(const CallStep::Operand& result, DType type, int64_t columns, Context& context)
    : WordWriter(result_words(result, type, columns), context) {}

WordWriter::WordWriter(const Expr& expr, Context& context)
    : interpreter_(expr, context), columns_(expr.columns) {
  if (const std::optional<Span> span = dense_words(expr, context.plan))
    direct_ = context.address<Word>(*span);
}

Strided<Word> WordWriter::place(const Region& region, Word* spare, int64_t stride) const {
  if (direct_ == nullptr) return {spare, stride};
  return {direct_ + region.row * columns_ + region.column, columns_};
}

void WordWriter::write(const Region& region, const Worker& worker, Strided<Word> words) const {
  if (words.data == place(region, nullptr, 0).data) return;
  const Strided<const float> inputs[] = {{reinterpret_cast<const float*>(words.data), words.row_stride}};
  interpreter_.run(region, worker, inputs);
}

}  // namespace rondo::cpu
