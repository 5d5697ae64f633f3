#include "devices/device_test.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Elementwise, false);

const std::vector<double> kFloats = {
    0,   1,  -1,  0.5, -0.5, 1.5, 2.5,  -2.5, 2,    -3,      1e-3, 1e-30, -1e-30, 0.99,      7,
    -20, 44, -45, 88,  89,   -87, -104, 1e4,  -1e4, 8388609, 3e38, -3e38, kNan,   kInfinity, -kInfinity};
const std::vector<double> kIntegers = {0,     1,        -1,         2,          -2,           3,   -7,
                                       31,    32,       33,         127,        -128,         255, 65504,
                                       65536, 16777217, 1234567890, 2147483647, -2147483648.0};

struct Operation {
  const char* name;
  std::function<Tensor(const Tensor&, const Tensor&)> apply;
};

#define OPERATION(expression)                                                                         \
  Operation {                                                                                         \
#expression,                                                                                      \
        []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b) { return expression; } \
  }

// Result [i, j, k] is operation i of a[j] and b[k]. Choosing by a mask makes all of them one kernel.
Case table(std::string name, const Input& a, const Input& b, const std::vector<Operation>& operations) {
  Case result = {std::move(name), {a, b}};
  for (const Operation& operation : operations) result.row_names.emplace_back(operation.name);
  result.function = [operations](In in) {
    const Tensor which = arange(std::ssize(operations), I32, in[0].device()).reshape({-1, 1, 1});
    const Tensor left = in[0].reshape({-1, 1});
    Tensor chosen = operations[0].apply(left, in[1]);
    for (int i = 1; i < std::ssize(operations); ++i)
      chosen = where(which == i, operations[i].apply(left, in[1]), chosen);
    return Tensors{chosen};
  };
  return result;
}

Input list(DType type, const std::vector<double>& numbers) {
  return values(type, {std::ssize(numbers)}, numbers);
}

const std::vector<Operation> kFunctions = {
    OPERATION(-a),
    OPERATION(abs(a)),
    OPERATION(exp(a)),
    OPERATION(log(a)),
    OPERATION(sqrt(a)),
    OPERATION(rsqrt(a)),
    OPERATION(sin(a)),
    OPERATION(cos(a)),
    OPERATION(tanh(a)),
    OPERATION(erf(a)),
    OPERATION(floor(a)),
    OPERATION(round(a)),
    OPERATION(sigmoid(a)),
    OPERATION(relu(a)),
    OPERATION(silu(a)),
    OPERATION(gelu(a)),
    OPERATION(gelu(a, Gelu::Tanh)),
};

const std::vector<Operation> kArithmetic = {
    OPERATION(a + b),
    OPERATION(a - b),
    OPERATION(a* b),
    OPERATION(maximum(a, b)),
    OPERATION(minimum(a, b)),
    OPERATION((a == b).to(a.dtype())),
    OPERATION((a != b).to(a.dtype())),
    OPERATION((a < b).to(a.dtype())),
    OPERATION((a <= b).to(a.dtype())),
    OPERATION(where(a > b, a, b)),
};

std::vector<Operation> arithmetic_and(const std::vector<Operation>& more) {
  std::vector<Operation> all = kArithmetic;
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

TEST_P(Elementwise, FunctionsOfOneFloat) {
  std::vector<double> numbers = kFloats;
  for (int i = -400; i <= 400; ++i) numbers.push_back(i * 0.0251);
  for (int i = -100; i <= 100; ++i)
    numbers.push_back(i * std::abs(i));  // Far past where a naive tanh overflows.
  check(table("f32", list(F32, numbers), list(F32, {0}), kFunctions));
}

TEST_P(Elementwise, FunctionsOfTwoFloats) {
  const auto operations = arithmetic_and(
      {OPERATION(a / b), OPERATION(floor(a / b)), OPERATION(pow(a, b)), OPERATION(atan2(a, b))});
  check(table("f32", list(F32, kFloats), list(F32, kFloats), operations));
}

TEST_P(Elementwise, NarrowFloatsRoundAfterEachOperation) {
  for (const DType type : {F16, BF16}) {
    sweep(table(std::string(name(type)), random_.normal({33}, type, 100), random_.normal({35}, type, 100),
                {OPERATION(a + b), OPERATION(a * b * b), OPERATION(a + b - a), OPERATION(tanh(a / b))}));
  }
}

TEST_P(Elementwise, Integers) {
  const auto operations =
      arithmetic_and({OPERATION(floor_divide(a, b)), OPERATION(a % b), OPERATION(a & b), OPERATION(a | b),
                      OPERATION(a ^ b), OPERATION(a << b), OPERATION(a >> b), OPERATION(~a), OPERATION(-a),
                      OPERATION(abs(a)), OPERATION(popcount(a).to(a.dtype()))});
  for (const DType type : {I32, U32, I8, U8, I64}) {
    const Case test_case =
        table(std::string(name(type)), list(type, kIntegers), list(type, kIntegers), operations);
    type == I32 ? check(test_case) : share(test_case);
  }
}

TEST_P(Elementwise, Booleans) {
  check(table("bool", list(Bool, {0, 1, 1}), list(Bool, {1, 0}),
              {OPERATION(a & b), OPERATION(a | b), OPERATION(a ^ b), OPERATION(~a), OPERATION(a == b),
               OPERATION(a != b), OPERATION(a < b), OPERATION(maximum(a, b)), OPERATION(minimum(a, b)),
               OPERATION(where(a, b, ~b))}));
}

TEST_P(Elementwise, CastsBetweenAllTypes) {
  // Ties, the ends of f16's range and its subnormals, then numbers that every integer type holds.
  std::vector<double> floats = {2049,    2051,    257,       259,  65504, 65519,  65520,
                                0x1p-24, 0x1p-25, 0x1.8p-24, 3e-5, -0.9,  -100.5, 3e9};
  floats.insert(floats.end(), kFloats.begin(), kFloats.end());
  for (int i = 0; i < 201; ++i) floats.push_back(random_.uniform() * 127);
  const auto to_every_type = [](In in) {
    Tensors results;
    for (const DType type : {F32, F16, BF16, I32, U32, I8, U8, Bool, I64}) results.push_back(in[0].to(type));
    return results;
  };
  check({"from f32", {list(F32, floats)}, to_every_type});
  sweep({"from i32", {list(I32, kIntegers)}, to_every_type});

  // Each narrow type is loaded once; widening it further is the same as above.
  sweep({"from narrow types",
         {list(F16, floats), list(BF16, floats), list(I8, kIntegers), list(U8, kIntegers),
          list(U32, kIntegers), list(Bool, {0, 1, 1, 0, 1})},
         [](In in) {
           Tensors results;
           for (const Tensor& x : in) results.push_back(x.to(F32));
           return results;
         }});
}

TEST_P(Elementwise, CastsInsideAnExpressionStillRound) {
  check(table(
      "f32", random_.normal({99}, F32, 40), list(F32, {1, 3}),
      {OPERATION(a.to(F16).to(F32) * b), OPERATION(a.to(BF16).to(F32) * b), OPERATION(a.to(I32).to(F32) * b),
       OPERATION((a.to(I32) * 9).to(I8).to(F32)), OPERATION(a.to(I32).to(U8).to(F32)),
       OPERATION(bitcast(bitcast(a, U32) >> 16 << 16, F32)), OPERATION((bitcast(a, I32) >> 23).to(F32))}));
}

TEST_P(Elementwise, SizesAroundVectorsAndWorkgroups) {
  for (const int64_t count : {0, 1, 2, 3, 4, 5, 127, 128, 129, 1023, 1024, 1025, 70'001}) {
    sweep({fmt::format("{} elements", count),
           {random_.normal({count}), random_.normal({count}, F16)},
           [](In in) {
             return Tensors{in[0] * in[1] + 0.25, (in[0] * 2).to(F16), in[0] > 0};
           }});
  }
}

TEST_P(Elementwise, MoreWorkgroupsThanOneAxisHolds) {
  constexpr int64_t kCount = 65535 * 1024 + 77;
  const Tensor bytes = (arange(kCount, I32, device()) % 251).to(U8);
  const std::vector<uint8_t> found = bytes.to_vector<uint8_t>();
  for (int64_t i = 0; i < kCount; i += i < kCount - 2000 ? 97 : 1) ASSERT_EQ(found[i], i % 251) << i;
}

TEST_P(Elementwise, UniformNumbersAreTheSameEverywhere) {
  check({"uniform",
         {random_.integers({5, 1}, U32, 0, 0xFFFFFFFF), random_.integers({300}, I32, 0, 1 << 30)},
         [](In in) { return Tensors{uniform(in[0], in[1])}; }});
}

}  // namespace
}  // namespace rondo::test
