#include <algorithm>
#include <array>

#include "cpu/kernel.h"
#include "cpu/product.h"

namespace rondo::cpu {
namespace {

// A tile of the output, with the activations of one block of the inner axis, fits the first-level cache.
constexpr int64_t kTileRows = 64;
static_assert(kTileRows >= Choice::kMaxRows);
constexpr int64_t kTileColumns = 64;
constexpr int64_t kSingleRowColumns = 512;
constexpr int64_t kGroupColumns = 32;  // What threads share out.
// A range of rows may start inside one panel and end inside another.
constexpr int64_t kTileWords = kTileRows * (kTileColumns + kMaxLanes) + kMaxLanes;

struct QuantizedWeights {
  QuantizedWeights(const Matrix& matrix, const Context& context)
      : packed(context.packed(matrix.buffer)),
        first_row(matrix.view.offset / matrix.view.shape[2]),
        chosen(matrix, context) {}

  PackedMatrix packed;
  int64_t first_row;
  ChosenIndices chosen;  // For each tile of rows, which is then an entry of the batch.
};

// Products of activations, rounded to int8, with matrices in weight formats. A row's arithmetic is the same
// in a matvec and a matmul.
class QuantizedProduct final : public Kernel {
 public:
  QuantizedProduct(const ProductStep& step, Context& context)
      : routines_(context.routines),
        rows_(step.batch * step.rows),
        inner_(step.inner),
        tile_rows_(step.segments[0].matrices[0].choice ? step.rows
                                                       : ceil_div(rows_, ceil_div(rows_, kTileRows))),
        before_(step.before, context),
        segments_(step, kGroupColumns, context) {
    context.reserve({.shared = rows_ * inner_ / RoundedBlock::kSize * int64_t{sizeof(RoundedBlock)},
                     .per_thread = kMaxZipped * kTileWords * int64_t{sizeof(float)}});
  }

  void run(Team& team) const override {
    auto* x = team.shared<RoundedBlock>();
    team.run_ranges(
        rows_, before_.cycles(inner_) + inner_, [&](int64_t row, int64_t rows, const Worker& worker) {
          before_.stream(
              {row, rows, 0, inner_}, worker,
              [&](const Region& tile, int /*result*/, const float* values) { round(tile, values, x); });
        });
    const int64_t groups = ceil_div(rows_, tile_rows_) * segments_.groups();
    const int64_t limit = (rows_ == 1 ? kSingleRowColumns : kTileColumns) / kGroupColumns;
    team.run_ranges(groups, kGroupColumns * inner_ * (tile_rows_ + 4) / 40,
                    [&](int64_t first, int64_t count, const Worker& worker) {
                      segments_.for_tiles(
                          first, count, limit,
                          [&](int64_t block, const Bound& segment, int64_t column, int64_t columns) {
                            const int64_t row = block * tile_rows_;
                            multiply(segment, {row, rows_from(row), column, columns},
                                     x + row * inner_ / RoundedBlock::kSize, worker);
                          });
                    });
  }

 private:
  using Bound = Segments<QuantizedWeights>::Bound;

  int64_t rows_from(int64_t first) const { return std::min(tile_rows_, rows_ - first); }

  // The rows of each tile are interleaved block by block.
  void round(const Region& tile, const float* values, RoundedBlock* x) const {
    for (int64_t row = tile.row; row < tile.row + tile.rows; ++row, values += tile.columns) {
      const int64_t first = row - row % tile_rows_;
      const int64_t stride = rows_from(first);
      RoundedBlock* out = x + (first * inner_ + tile.column * stride) / RoundedBlock::kSize + row - first;
      routines_.quantized.round(values, tile.columns / RoundedBlock::kSize, out, stride);
    }
  }

  void multiply(const Bound& segment, const Region& tile, const RoundedBlock* x, const Worker& worker) const {
    std::array<Strided<const float>, kMaxZipped> products;
    for (size_t i = 0; i < segment.matrices.size(); ++i) {
      const QuantizedWeights& weights = segment.matrices[i];
      int64_t row = weights.first_row + tile.column;
      if (weights.chosen) row += weights.chosen[tile.row / tile_rows_] * segment.outputs;
      const int64_t skipped = row % routines_.lanes;
      const int64_t panels = ceil_div(skipped + tile.columns, routines_.lanes);
      float* y = worker.scratch + i * kTileWords;
      if (weights.chosen && weights.chosen.skips(tile.row / tile_rows_)) {
        std::fill_n(y, tile.rows * panels * routines_.lanes, 0.0F);
      } else {
        weights.packed.format().multiply(weights.packed.panel_of(row), panels, inner_, x, tile.rows, y);
      }
      products[i] = {y + skipped, panels * routines_.lanes};
    }
    segment.after.run(tile, worker, products);
  }

  const Routines& routines_;
  int64_t rows_;
  int64_t inner_;
  int64_t tile_rows_;
  Interpreter before_;
  Segments<QuantizedWeights> segments_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantized_product(const ProductStep& step, Context& context) {
  return make_kernel<QuantizedProduct>(step, context);
}

}  // namespace rondo::cpu
