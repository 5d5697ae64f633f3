#include <algorithm>
#include <array>

#include "cpu/kernel.h"
#include "cpu/product.h"

namespace rondo::cpu {
namespace {

constexpr int64_t kChosenGroupColumns = 32;  // What threads share out.
constexpr int64_t kChosenTileColumns = 512;
// A range of rows may start inside one panel and end inside another.
constexpr int64_t kChosenTileWords = kChosenTileColumns + 2 * kMaxLanes;

// The left side, rounded if the matrices are quantised.
struct ChosenInput {
  float* values;
  RoundedBlock* blocks;
};

class StackedWeights {
 public:
  StackedWeights(const Matrix& matrix, const Context& context)
      : routines_(&context.routines),
        type_(context.type(matrix.buffer)),
        packed_(context.packed(matrix.buffer)),
        data_(context.addresses[matrix.buffer]),
        chosen_(matrix, context),
        joins_outputs_(matrix.choice->axis == Choice::Axis::Outputs),
        offset_(matrix.view.offset),
        rows_(matrix.view.shape[1]),
        inner_(matrix.view.shape[2]) {}

  // Outputs [first, first + count) of the joined matrix, which is `inner` wide.
  void multiply(int64_t first, int64_t count, ChosenInput x, int64_t inner, float* scratch, float* y) const {
    if (joins_outputs_) {
      for (int64_t done = 0; done < count;) {
        const int64_t output = first + done;
        const int64_t length = std::min(count - done, rows_ - output % rows_);
        std::copy_n(rows_by(output / rows_, output % rows_, length, x, 0, scratch), length, y + done);
        done += length;
      }
      return;
    }
    std::fill_n(y, round_up(count, 8), 0.0F);
    for (int64_t i = 0; i < inner / inner_; ++i)
      routines_->dense.add_scaled(rows_by(i, first, count, x, i * inner_, scratch), 1, round_up(count, 8), y);
  }

 private:
  // Some rows of choice i, by x from its element `column`. The products are left in `scratch`.
  const float* rows_by(int64_t i, int64_t first, int64_t count, ChosenInput x, int64_t column,
                       float* scratch) const {
    const int64_t start = offset_ + (chosen_[i] * rows_ + first) * inner_;
    if (!packed_) {
      routines_->dense.dot(type_, data_ + start * element_bytes(type_), inner_, count, x.values + column,
                           inner_, scratch);
      return scratch;
    }
    const int64_t row = start / inner_;
    const int64_t skipped = row % routines_->lanes;
    packed_.format().multiply(packed_.panel_of(row), ceil_div(skipped + count, routines_->lanes), inner_,
                              x.blocks + column / RoundedBlock::kSize, 1, scratch);
    return scratch + skipped;
  }

  const Routines* routines_;
  DType type_;
  PackedMatrix packed_;
  const std::byte* data_;
  ChosenIndices chosen_;
  bool joins_outputs_;
  int64_t offset_;
  int64_t rows_;
  int64_t inner_;
};

// One row by matrices that are chosen from stacks, and joined along their outputs or their inner axis.
class ChosenMatvec final : public Kernel {
 public:
  ChosenMatvec(const ProductStep& step, Context& context)
      : routines_(context.routines),
        inner_(step.inner),
        blocks_(step.rounding == Rounding::Int8 ? step.inner / RoundedBlock::kSize : 0),
        before_(step.before, context),
        segments_(step, kChosenGroupColumns, context) {
    context.reserve({.shared = inner_ * int64_t{sizeof(float)} + blocks_ * int64_t{sizeof(RoundedBlock)},
                     .per_thread = (kMaxZipped + 1) * kChosenTileWords * int64_t{sizeof(float)}});
  }

  void run(Team& team) const override {
    const ChosenInput x = {team.shared<float>(),
                           reinterpret_cast<RoundedBlock*>(team.shared<float>() + inner_)};
    team.run(1, [&](int64_t, const Worker& worker) {
      before_.compute_rows(0, 1, worker, x.values, inner_);
      if (blocks_ > 0) routines_.quantized.round(x.values, blocks_, x.blocks, 1);
    });
    team.run_ranges(segments_.groups(), kChosenGroupColumns * inner_ / 8,
                    [&](int64_t first, int64_t count, const Worker& worker) {
                      segments_.for_tiles(
                          first, count, kChosenTileColumns / kChosenGroupColumns,
                          [&](int64_t, const Bound& segment, int64_t column, int64_t columns) {
                            multiply(segment, {0, 1, column, columns}, x, worker);
                          });
                    });
  }

 private:
  using Bound = Segments<StackedWeights>::Bound;

  void multiply(const Bound& segment, const Region& tile, ChosenInput x, const Worker& worker) const {
    std::array<Strided<const float>, kMaxZipped> products;
    for (size_t i = 0; i < segment.matrices.size(); ++i) {
      float* y = worker.scratch + (i + 1) * kChosenTileWords;
      segment.matrices[i].multiply(tile.column, tile.columns, x, inner_, worker.scratch, y);
      products[i] = {y, kChosenTileWords};
    }
    segment.after.run(tile, worker, products);
  }

  const Routines& routines_;
  int64_t inner_;
  int64_t blocks_;
  Interpreter before_;
  Segments<StackedWeights> segments_;
};

}  // namespace

std::unique_ptr<Kernel> make_chosen_matvec(const ProductStep& step, Context& context) {
  return make_kernel<ChosenMatvec>(step, context);
}

}  // namespace rondo::cpu
