#include "devices/device_test.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Rows, false);

const std::vector<Shape> kShapes = {{1, 1}, {300, 3}, {7, 33}, {5, 128}, {3, 576}, {2, 4097}, {1, 50'257}};

Tensors reductions(In in) { return {sum(in[0], -1), amax(in[0], -1), amin(in[0], -1)}; }

TEST_P(Rows, ReductionsAtEveryWidth) {
  // All negative, so that a lane which adds a zero shows in the maximum.
  for (const Shape& shape : kShapes)
    sweep({to_string(shape), {random_.normal(shape, F32, 1, -8)}, reductions});
  check({"i32", {random_.integers({9, 301}, I32, -2'000'000'000, 2'000'000'000)}, reductions});
  sweep({"u32", {random_.integers({9, 301}, U32, 1, 0xFFFFFFFF)}, reductions});
}

TEST_P(Rows, ReductionsPassNanAndInfinityOn) {
  std::vector<double> numbers = random_.normals(6 * 700);
  numbers[0] = numbers[2 * 700 - 1] = kNan;
  numbers[2 * 700 + 300] = numbers[3 * 700 + 5] = kInfinity;
  numbers[3 * 700 + 600] = -kInfinity;
  std::fill_n(numbers.begin() + 4 * 700, 700, -kInfinity);
  check({"f32", {values(F32, {6, 700}, numbers)}, [](In in) {
           return Tensors{sum(in[0], 1), amax(in[0], 1), amin(in[0], 1), argmax(in[0], 1)};
         }});
}

TEST_P(Rows, ReductionsAlongOtherAxes) {
  check({"each axis, and all", {random_.normal({13, 40, 6}, F32, 1, 1)}, [](In in) {
           return Tensors{sum(in[0], 0), mean(in[0] * in[0], 1, true), amax(in[0])};
         }});
  sweep({"the first of equal maxima", {random_.integers({500, 9}, F32, 0, 20)}, [](In in) {
           return Tensors{argmax(in[0], 0)};
         }});
  sweep({"a million", {random_.normal({1'000'003}, F32, 1, 1)}, [](In in) { return Tensors{sum(in[0])}; }});
  sweep({"more rows than one axis of workgroups", {random_.normal({70'001, 5})}, reductions});
}

TEST_P(Rows, HalvesSumInF32) {
  check({"f16 whose partial sums leave its range", {random_.normal({2, 3000}, F16, 5, 100)}, [](In in) {
           return Tensors{mean(in[0], 1), rms_norm(in[0] * 8)};
         }});
}

TEST_P(Rows, ResidualAddAndNormGiveBothResults) {
  const auto add_and_norm = [](In in) {
    const Tensor added = in[0] + in[1];
    return Tensors{added, rms_norm(added, in[2], 1e-5F)};
  };
  for (const Shape& shape : kShapes) {
    const Case test_case = {to_string(shape),
                            {random_.normal(shape), random_.normal(shape), random_.normal({shape[1]})},
                            add_and_norm};
    shape[1] == 576 ? check(test_case) : sweep(test_case);
  }
  check({"in place", {random_.normal({3, 4096}), random_.normal({3, 4096})}, [](In in) {
           in[0].copy_(rms_norm(in[0] + in[1]));
           return Tensors{};
         }});
}

TEST_P(Rows, LayerNormSurvivesALargeMean) {
  for (const int64_t width : {7, 768, 5001}) {
    sweep({fmt::format("width {}", width),
           {random_.normal({4, width}, F32, 1, 300), random_.normal({width}), random_.normal({width})},
           [](In in) { return Tensors{layer_norm(in[0], in[1], in[2])}; }});
  }
}

TEST_P(Rows, SoftmaxOfLargeAndMaskedScores) {
  for (const Shape& shape : kShapes) {
    std::vector<double> scores = random_.normals(numel(shape), 5, 1000);
    for (size_t i = 1; i < scores.size(); i += 3) scores[i] = -kInfinity;
    const Case test_case = {to_string(shape), {values(F32, shape, scores)}, [](In in) {
                              return Tensors{softmax(in[0]), log_softmax(in[0])};
                            }};
    shape[1] == 33 ? check(test_case) : sweep(test_case);
  }
  sweep(
      {"along the first axis", {random_.normal({50, 11})}, [](In in) { return Tensors{softmax(in[0], 0)}; }});
}

TEST_P(Rows, NormAndRopeOfEachHead) {
  for (const RopeLayout layout : {RopeLayout::Halves, RopeLayout::Adjacent}) {
    check({layout == RopeLayout::Halves ? "halves" : "adjacent",
           {random_.normal({5, 3, 80}), random_.normal({80}), random_.normal({5, 1, 40})},
           [=](In in) { return Tensors{rope(rms_norm(in[0], in[1]), cos(in[2]), sin(in[2]), layout)}; }});
  }
}

}  // namespace
}  // namespace rondo::test
