#include "rondo/sorting.h"

#include "devices/device_test.h"

namespace rondo::test {
namespace {

// Its own kernels use no optional feature, so a software renderer runs them only natively.
class ScatterAdd : public DeviceTest {
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFatalFailure() || !is_software()) return;
    if (GetParam().limits == gpu::VulkanLimits::Minimum) GTEST_SKIP() << "it runs natively";
  }
};
INSTANTIATE_TEST_SUITE_P(, ScatterAdd, testing::ValuesIn(test_devices(false)),
                         testing::PrintToStringParamName());

ON_EVERY_DEVICE(Sorting, false);

Tensors add_along_rows(In in) { return {index_add(in[0], 0, in[1], in[2])}; }

Tensors both_of(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

TEST_P(ScatterAdd, SumsRowsAndSkipsWhatIsOutsideTheAxis) {
  check({"a few rows, with work on both sides",
         {random_.normal({11, 38}), random_.integers({4, 5}, I64, -2, 12), random_.normal({4, 5, 38}, F16)},
         [](In in) { return Tensors{index_add(in[0], 0, in[1], in[2].to(F32) * 3) * 2}; }});
}

// Most entries name one row, so its sum passes through every level of partial sums.
TEST_P(ScatterAdd, SumsLongRunsOfOneIndex) {
  for (const int64_t count : {300, 1500, 9000}) {
    std::vector<double> index(count);
    for (double& entry : index)
      entry = static_cast<double>(random_.uniform() < 0.8 ? 7 : random_.between(-1, 40));
    sweep({fmt::format("{} entries", count),
           {random_.normal({40, 6}), values(I32, {count}, index), random_.normal({count, 6})},
           add_along_rows});
  }
}

TEST_P(ScatterAdd, TakesEveryWidthAndAxis) {
  for (const auto& [size, count, width] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                              {5, 3, 2},
                                                                              {3000, 700, 1},
                                                                              {2, 70000, 1},
                                                                              {90, 257, 64},
                                                                              {37, 1025, 67},
                                                                              {3, 40, 1100}}) {
    if (is_software() && count > 1000) continue;
    sweep({fmt::format("{} rows of {} into {}", count, width, size),
           {random_.normal({size, width}), random_.integers({count}, I64, 0, size),
            random_.normal({count, width})},
           add_along_rows});
  }
  if (is_software()) return;
  for (const int64_t count : {9, 2100}) {
    check({"a middle axis",
           {random_.normal({3, 7, 5}), random_.integers({count}, I32, 0, 6), random_.normal({5, count, 3})},
           [](In in) { return Tensors{index_add(in[0], 1, in[1], in[2].transpose(0, 2))}; }});
    check({"the last axis, in bf16",
           {random_.normal({4, 9}, BF16), random_.integers({count}, I32, 0, 8),
            random_.normal({4, count}, BF16)},
           [](In in) { return Tensors{index_add(in[0], -1, in[1], in[2])}; }});
  }
}

TEST_P(ScatterAdd, TakesAnIndexForEachElement) {
  for (const int64_t count : {1, 4, 30, 1300}) {
    if (is_software() && count != 1300) continue;
    for (const int axis : {2, 0, 1}) {
      if (is_software() && axis != 2) continue;
      Shape shape = {3, 2, 5};
      shape[axis] = count;
      sweep({fmt::format("{} along axis {}", count, axis),
             {random_.normal({4, 6, 5}), random_.integers(shape, I64, -1, 5),
              random_.normal({shape[0] + 1, shape[1], shape[2]})},
             [=](In in) { return Tensors{scatter_add(in[0], axis, in[1], in[2])}; }});
    }
  }
  if (is_software()) return;
  for (const Shape& repeated : {Shape{3, 20, 1}, Shape{1, 20, 1}, Shape{1, 20, 8}}) {
    check({"an expanded index",
           {random_.normal({3, 6, 8}), random_.integers(repeated, I64, 0, 5), random_.normal({3, 20, 8})},
           [](In in) {
             return Tensors{scatter_add(in[0], 1, in[1].expand({3, 20, 8}), in[2])};
           }});
  }
}

TEST_P(ScatterAdd, IsExactForIntegers) {
  for (const int64_t count : {50, 3000}) {
    if (is_software() && count > 50) continue;
    for (const int64_t width : {1, 9}) {
      share({fmt::format("{} rows of {}", count, width),
             {random_.integers({6, width}, I32, -9, 9), random_.integers({count}, I32, 0, 5),
              random_.integers({count, width}, I32, -30000000, 30000000)},
             add_along_rows});
    }
  }
}

TEST_P(Sorting, IsStableAtEveryLength) {
  for (const int64_t length : {1, 2, 7, 8, 9, 17, 64, 100, 1024, 1025, 2049, 4097, 13000, 70000}) {
    if (is_software() && length > 13000) continue;
    const int64_t rows = length < 100 ? 301 : length < 5000 ? 3 : 2;
    sweep({fmt::format("rows of {}, with ties", length),
           {random_.integers({rows, length}, F32, -length / 3, length / 3)},
           [=](In in) { return both_of(sort(in[0], -1, length % 2 == 0)); }});
  }
}

TEST_P(Sorting, TakesTheFirstOfTheOrder) {
  for (const auto& [rows, length, k] : std::vector<std::array<int64_t, 3>>{{500, 8, 2},
                                                                           {333, 64, 1},
                                                                           {70, 128, 8},
                                                                           {9, 300, 17},
                                                                           {5, 1000, 50},
                                                                           {3, 5000, 4},
                                                                           {2, 20000, 100},
                                                                           {1, 150000, 250},
                                                                           {2, 9000, 700},
                                                                           {2, 21000, 5000},
                                                                           {1, 9000, 8999}}) {
    if (is_software() && length > 20000) continue;
    sweep({fmt::format("{} of {}", k, length),
           {random_.integers({rows, length}, F32, -length / 3, length / 3)},
           [kept = k](In in) { return both_of(topk(in[0], kept, -1, kept != 17)); }});
  }
}

TEST_P(Sorting, PutsNanLastAndTiesZeros) {
  const std::vector<double> row = {kNan,      0.0, -kInfinity, -0.0, 1e-30, -kNan,
                                   kInfinity, 0.0, -1e-30,     -0.0, -3,    3};
  for (const bool descending : {false, true}) {
    sweep({"special values", {values(F32, {1, 12}, row)}, [=](In in) {
             return both_of(sort(in[0], -1, descending));
           }});
  }
  const std::vector<float> sorted = sort(upload(values(F32, {1, 12}, row))).values.to_vector();
  std::string signs;
  for (int i = 3; i < 7; ++i) signs += std::signbit(sorted[i]) ? '-' : '+';
  EXPECT_EQ(signs, "+-+-");
}

TEST_P(Sorting, TakesAnyAxisAndType) {
  for (const DType type : {I32, U32, F16, I8, Bool, I64}) {
    if (is_software() && type != I32) continue;
    const int64_t high = type == U32                  ? UINT32_MAX
                         : type == I32 || type == I64 ? INT32_MAX
                         : type == Bool               ? 1
                                                      : 100;
    share({std::string(name(type)),
           {random_.integers({3, 77, 5}, type, type == U32 || type == Bool ? 0 : -high, high)},
           [](In in) { return both_of(topk(in[0], 70, 1)); }});
  }
  if (is_software()) return;
  check({"computed scores, and only their order", {random_.normal({40, 24})}, [](In in) {
           return Tensors{argsort(abs(in[0]), 0)};
         }});
}

}  // namespace
}  // namespace rondo::test
