#include "devices/inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>
#include <numeric>

#include "base/formats.h"
#include "base/half.h"

namespace rondo::test {
namespace {

// Where a block keeps its f16 scales.
struct ScaleFields {
  double spread;  // Of the weights, if the scale is 1.
  int scale_at = 0;
  double centring_offset = 0;  // The next field, in scales, that centres the weights; 0 if there is none.
};

const std::map<DType, ScaleFields> kScaleFields = {
    {DType::Q4_0, {4.6}},           {DType::Q4_1, {4.6, 0, -7.5}}, {DType::Q5_0, {9.2}},
    {DType::Q5_1, {9.2, 0, -15.5}}, {DType::Q8_0, {74}},           {DType::Q4_K, {260, 0, 7.5}},
    {DType::Q5_K, {520, 0, 15.5}},  {DType::Q6_K, {1370, 208}},    {DType::Q2_K, {13, 80, 1.5}},
    {DType::Q3_K, {43, 108}},       {DType::IQ4_NL, {67}},         {DType::IQ4_XS, {1240}},
    {DType::MXFP4, {5.9}},          {DType::TQ1_0, {0.8, 52}},     {DType::TQ2_0, {1.2, 64}},
};

void put_half(std::byte* at, double value) {
  const uint16_t bits = f32_to_f16(static_cast<float>(value));
  std::memcpy(at, &bits, sizeof(bits));
}

}  // namespace

Input values(DType type, Shape shape, const std::vector<double>& numbers) {
  Input input = {type, std::move(shape), std::vector<std::byte>(byte_size(type, std::ssize(numbers)))};
  if (is_float(type)) {
    quantize(type, std::vector<float>(numbers.begin(), numbers.end()), input.bytes);
    return input;
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto number = static_cast<int64_t>(numbers[i]);
    std::memcpy(&input.bytes[i * block_bytes(type)], &number, block_bytes(type));
  }
  return input;
}

// The standard distributions differ between libraries.
int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(uniform() * static_cast<double>(high - low + 1));
}

double Random::uniform() { return static_cast<double>(engine_()) * 0x1p-32; }

std::vector<double> Random::normals(int64_t count, double deviation, double mean) {
  std::vector<double> numbers(count);
  for (double& number : numbers) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    number = mean + deviation * radius * std::cos(2 * std::numbers::pi * uniform());
  }
  return numbers;
}

std::vector<double> Random::permutation(int64_t count) {
  std::vector<double> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int64_t i = 1; i < count; ++i) std::swap(numbers[i], numbers[between(0, i)]);
  return numbers;
}

Input Random::normal(Shape shape, DType type, double deviation, double mean) {
  const std::vector<double> numbers = normals(numel(shape), deviation, mean);
  return values(type, std::move(shape), numbers);
}

Input Random::integers(Shape shape, DType type, int64_t low, int64_t high) {
  std::vector<double> numbers(numel(shape));
  for (double& number : numbers) number = static_cast<double>(between(low, high));
  return values(type, std::move(shape), numbers);
}

Input Random::weights(DType type, int64_t rows, int64_t columns) {
  const double deviation = 1 / std::sqrt(static_cast<double>(columns));
  if (!is_quantized(type)) {
    Input input = normal({rows, columns}, type, deviation);
    input.is_weights = true;
    return input;
  }
  std::vector<std::byte> bytes(byte_size(type, rows * columns));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(engine_());
  const ScaleFields& fields = kScaleFields.at(type);
  for (size_t block = 0; block < bytes.size(); block += block_bytes(type)) {
    const double sign = between(0, 1) == 0 ? -1 : 1;
    const double scale = sign * (0.5 + uniform()) * deviation / fields.spread;
    std::byte* field = &bytes[block + fields.scale_at];
    if (type == DType::MXFP4) {
      *field = static_cast<std::byte>(128 + std::ilogb(scale));
      continue;
    }
    put_half(field, scale);
    if (fields.centring_offset != 0)
      put_half(field + 2, scale * fields.centring_offset * (0.8 + 0.4 * uniform()));
  }
  return {type, {rows, columns}, std::move(bytes), true};
}

}  // namespace rondo::test
