#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/half.h"
#include "cpu/harness.h"

namespace rondo::cpu {
namespace {

int64_t offset_of(const View& view, int64_t position) {
  int64_t offset = view.offset;
  for (size_t axis = view.shape.size(); axis-- > 0; position /= view.shape[axis]) {
    offset += position % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

TEST_P(EverySet, FunctionsHoldOverTheWholeRangeOfFloats) {
  std::vector<float> x = {0.0F,  -0.0F,   INFINITY, -INFINITY, NAN,  88.7F,
                          88.8F, -103.5F, 0.5F,     1.5F,      2.5F, FLT_MAX};
  for (int i = 0; i < 4000; ++i) x.push_back(std::bit_cast<float>(static_cast<uint32_t>(random_())));
  for (const float value : random_normal(4000)) x.push_back(3 * value);
  struct Case {
    Op op;
    double (*exact)(double);
    double absolute = FLT_MIN;
  };
  const Case cases[] = {{Op::Exp, std::exp},
                        {Op::Log, std::log},
                        {Op::Tanh, std::tanh},
                        {Op::Erf, std::erf},
                        {Op::Sin, std::sin, FLT_EPSILON},
                        {Op::Cos, std::cos, FLT_EPSILON},
                        {Op::Floor, std::floor},
                        {Op::Round, std::nearbyint},
                        {Op::Sqrt, std::sqrt},
                        {Op::Sigmoid, [](double value) { return 1 / (1 + std::exp(-value)); }}};
  const BufferId out = zeros(std::ssize(x));
  for (const Case& test : cases) {
    ExprBuilder builder(1, std::ssize(x));
    run(MapStep{builder.store(out, builder.apply(test.op, builder.load(upload(x))))});
    const std::vector<float> y = download(out);
    for (size_t i = 0; i < x.size(); ++i) {
      const auto expected = static_cast<float>(test.exact(x[i]));
      if (y[i] == expected || (std::isnan(expected) && std::isnan(y[i]))) continue;
      ASSERT_TRUE(std::isfinite(expected)) << "op " << static_cast<int>(test.op) << " of " << x[i];
      ASSERT_NEAR(y[i], expected, 4 * FLT_EPSILON * std::abs(expected) + test.absolute)
          << "op " << static_cast<int>(test.op) << " of " << x[i];
    }
  }
}

TEST_P(EverySet, CastsToHalvesRoundToNearest) {
  std::vector<float> x = {INFINITY, -INFINITY,    NAN,         65519.0F,
                          65520.0F, 1 + 0x1p-11F, 1 + 0x1p-8F, 0x1.8p-24F};
  for (const float value : random_normal(1000))
    x.push_back(std::ldexp(value, static_cast<int>(random_() % 50) - 30));
  const BufferId out = zeros(std::ssize(x));
  for (const DType type : {DType::F16, DType::BF16}) {
    ExprBuilder builder(1, std::ssize(x));
    run(MapStep{builder.store(out, builder.apply(Op::Cast, builder.load(upload(x)), kNone, type))});
    const std::vector<float> y = download(out);
    for (size_t i = 0; i < x.size(); ++i) {
      const float expected =
          type == DType::F16 ? f16_to_f32(f32_to_f16(x[i])) : bf16_to_f32(f32_to_bf16(x[i]));
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i]) : y[i] == expected) << name(type) << " of " << x[i];
    }
  }
}

TEST_P(EverySet, GathersThroughAnyViewOverAnyGrid) {
  constexpr int64_t kCount = 4200;
  constexpr int64_t kLimit = 50;
  const View views[] = {{{}, {}, 7},
                        {{kCount}, {1}, 3},
                        {{kCount}, {-1}, kCount},
                        {{70, 60}, {1, 70}},
                        {{70, 60}, {1, 0}},
                        {{70, 60}, {0, 1}},
                        {{2100, 2}, {2, -1}, 1},
                        {{7, 5, 20, 2, 3}, {0, 500, 9, -1, 2}, 1},
                        {{2, 2100}, {2107, 1}}};
  const std::vector<float> table = random_normal(2 * kCount);
  std::vector<int32_t> indices(kCount);
  for (int i = 0; i < kCount; ++i)
    indices[i] = i < 2000 ? i % 54 - 2 : i < 3000 ? i / 40 - 50 : static_cast<int>(random_() % 54) - 2;
  const BufferId table_buffer = upload(table);
  const BufferId index_buffer = upload(DType::I32, indices);
  const BufferId out = zeros(kCount);
  for (const int64_t columns : {1, 3, 60, 2100}) {
    for (const View& view : views) {
      // The last index is none.
      for (const View& index : {views[0], View{{kCount}, {1}}, views[4], View{{}, {}, -1}}) {
        const bool indexed = index.offset >= 0;
        ExprBuilder builder(kCount / columns, columns);
        const ValueId value = indexed ? builder.load({index_buffer, index}, DType::I32) : kNone;
        run(MapStep{builder.store(out, builder.load({table_buffer, view, value, 1, kLimit}))});
        std::vector<float> expected(kCount);
        for (int64_t i = 0; i < kCount; ++i) {
          const int64_t step = indexed ? indices[offset_of(index, i)] : 0;
          if (step >= 0 && step < kLimit) expected[i] = table[offset_of(view, i) + step];
        }
        ASSERT_EQ(download(out), expected) << columns << " columns, view " << to_string(view.strides)
                                           << ", index " << to_string(index.strides);
      }
    }
  }
}

TEST_P(EverySet, LoadsComeBeforeStores) {
  const std::vector<float> a = random_normal(3000);
  const std::vector<float> b = random_normal(3000);
  const BufferId first = upload(a);
  const BufferId second = upload(b);
  ExprBuilder builder(1, 3000);
  builder.store(first, builder.load(second));
  run(MapStep{builder.store(second, builder.load(first))});
  EXPECT_EQ(download(first), b);
  EXPECT_EQ(download(second), a);
}

TEST_P(EverySet, SoftmaxInPlaceAtAnyWidth) {
  for (const int64_t columns : {1, 3, 17, 1024, 1025, 5000}) {
    const int64_t rows = 3 + 600 / columns;
    const std::vector<float> x = random_normal(rows * columns);
    const BufferId buffer = upload(x);
    const BufferId sums = zeros(rows);
    ExprBuilder builder(rows, columns);
    const ValueId value = builder.load(buffer);
    const ValueId weight =
        builder.apply(Op::Exp, builder.apply(Op::Sub, value, builder.reduce(Reduction::Max, value)));
    const ValueId sum = builder.reduce(Reduction::Sum, weight);
    builder.expr.stores.push_back({{sums, {{rows}, {1}}}, sum, true});
    run(RowStep{builder.store(buffer, builder.apply(Op::Div, weight, sum))});
    const std::vector<float> y = download(buffer);
    const std::vector<float> totals = download(sums);
    for (int64_t row = 0; row < rows; ++row) {
      const auto line = std::span(x).subspan(row * columns, columns);
      const double largest = std::ranges::max(line);
      double total = 0;
      for (const float score : line) total += std::exp(score - largest);
      ASSERT_NEAR(totals[row], total, 8 * FLT_EPSILON * total) << columns;
      for (int64_t i = 0; i < columns; ++i) {
        const double expected = std::exp(line[i] - largest) / total;
        ASSERT_NEAR(y[row * columns + i], expected, 16 * FLT_EPSILON * expected) << columns;
      }
    }
  }
}

}  // namespace
}  // namespace rondo::cpu
