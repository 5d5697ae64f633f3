#include "devices/device_test.h"
#include "tensor/inference.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(ChosenMatvec, false);
ON_EVERY_DEVICE(ChosenMatmul, true);

constexpr int64_t kStackHeight = 5;

Input stack_of(Random& random, DType type, int64_t outputs, int64_t inner) {
  return is_quantized(type) ? random.weights(type, kStackHeight * outputs, inner)
                            : random.normal({kStackHeight * outputs, inner}, type);
}

MatrixStack stacked(const Tensor& rows) { return {rows, kStackHeight}; }

// The last index is clamped.
Case each_case(Random& random, DType type, int64_t outputs, int64_t inner) {
  return {
      fmt::format("each of {} [{}, {}]", name(type), outputs, inner),
      {random.normal({1, inner}), stack_of(random, type, outputs, inner),
       stack_of(random, type, outputs, inner), values(I32, {3}, {3, 0, 9})},
      [](In in) { return Tensors{stacked(in[1]).each(in[0], in[3]) * stacked(in[2]).each(in[0], in[3])}; }};
}

Case summed_case(Random& random, DType type, int64_t outputs, int64_t inner) {
  return {fmt::format("sum of {} [{}, {}]", name(type), outputs, inner),
          {random.normal({3, inner}), stack_of(random, type, outputs, inner), values(I32, {3}, {4, -1, 2}),
           random.normal({1, outputs})},
          [](In in) { return Tensors{stacked(in[1]).summed(in[0], in[2]) + in[3]}; }};
}

// Two tiles are skipped, but not the work that is fused after them.
Case tiles_case(Random& random, DType type, int64_t tile, int64_t outputs, int64_t inner) {
  return {fmt::format("tiles of {} by {} [{}, {}]", tile, name(type), outputs, inner),
          {random.normal({6, tile, inner}), stack_of(random, type, outputs, inner),
           stack_of(random, type, outputs, inner), values(I32, {6}, {1, 1, -1, 4, 0, 5})},
          [](In in) {
            const Tensor y = stacked(in[1]).by_tile(in[0], in[3]) * stacked(in[2]).by_tile(in[0], in[3]);
            return Tensors{where(((in[3] >= 0) & (in[3] < kStackHeight)).reshape({6, 1, 1}), y, 0)};
          }};
}

TEST_P(ChosenMatvec, JoinsOutputsOrInnerAxes) {
  share(each_case(random_, Q4_0, 37, 96));
  share(summed_case(random_, Q8_0, 37, 96));
  if (is_software()) return;
  for (const DType type : {F32, BF16, Q4_K, Q6_K}) {
    for (const int64_t outputs : {1, 64, 601}) {
      sweep(each_case(random_, type, outputs, 256));
      sweep(summed_case(random_, type, outputs, is_quantized(type) ? 512 : 40));
    }
  }
}

TEST_P(ChosenMatmul, GivesEachTileItsMatrix) {
  sweep(tiles_case(random_, Q4_0, 16, 37, 96));
  if (is_software()) return;
  for (const DType type : {F32, F16, Q4_K}) {
    for (const int64_t tile : {1, 8, 64}) sweep(tiles_case(random_, type, tile, 70, 256));
  }
}

}  // namespace
}  // namespace rondo::test
