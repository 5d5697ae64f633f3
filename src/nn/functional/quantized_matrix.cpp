#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/half.h"
#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

constexpr int64_t kBlockWeights = 32;

// A weight format that holds scale * (code - centre), and perhaps adds a number to each block.
struct BlockLayout {
  DType format;
  int bits;
  int centre;
  bool has_offset;
};

// The smallest first.
constexpr std::array<BlockLayout, 4> kBlockLayouts = {{{DType::Q4_0, 4, 8, false},
                                                       {DType::Q4_1, 4, 0, true},
                                                       {DType::Q5_0, 5, 16, false},
                                                       {DType::Q8_0, 8, 128, false}}};

// Returns false if an f16 cannot hold the number.
bool append_half(double number, std::vector<std::byte>& bytes) {
  const uint16_t bits = f32_to_f16(static_cast<float>(number));
  bytes.insert(bytes.end(), {std::byte(bits & 255), std::byte(bits >> 8)});
  return static_cast<double>(f16_to_f32(bits)) == number;
}

// Returns false unless the layout holds (codes - zero_point) * scale exactly.
bool append_block(const BlockLayout& layout, std::span<const int32_t> codes, double scale, double zero_point,
                  std::vector<std::byte>& bytes) {
  if (!append_half(scale, bytes)) return false;
  if (layout.has_offset && !append_half(-zero_point * scale, bytes)) return false;
  const double shift = layout.has_offset ? 0 : layout.centre - zero_point;
  const auto fits = [&](int32_t code) { return code + shift >= 0 && code + shift < 1 << layout.bits; };
  if (shift != std::floor(shift) || !std::ranges::all_of(codes, fits)) return false;
  const auto stored = [&](int i) { return codes[i] + static_cast<int>(shift); };

  if (layout.bits == 8) {
    for (int i = 0; i < kBlockWeights; ++i) bytes.push_back(std::byte((stored(i) - layout.centre) & 255));
    return true;
  }
  for (int byte = 0; layout.bits == 5 && byte < 4; ++byte) {
    int fifth_bits = 0;
    for (int i = 0; i < 8; ++i) fifth_bits |= stored(8 * byte + i) >> 4 << i;
    bytes.push_back(std::byte(fifth_bits));
  }
  for (int i = 0; i < 16; ++i) bytes.push_back(std::byte((stored(i) & 15) | (stored(i + 16) & 15) << 4));
  return true;
}

// The matrix in the smallest weight format that holds it, or an undefined tensor.
Tensor in_weight_format(const Tensor& codes, const Tensor& scales, const Tensor& zero_points) {
  const int64_t group = codes.size(1) / scales.size(1);
  if (codes.numel() == 0 || group % kBlockWeights != 0) return {};
  const std::vector<int32_t> code = codes.to_vector<int32_t>();
  const std::vector<float> scale = scales.to_vector();
  const std::vector<float> zero_point = zero_points.to_vector();
  for (const BlockLayout& layout : kBlockLayouts) {
    std::vector<std::byte> bytes;
    bool exact = true;
    for (int64_t at = 0; exact && at < codes.numel(); at += kBlockWeights) {
      exact = append_block(layout, std::span(code).subspan(at, kBlockWeights), scale[at / group],
                           zero_point[at / group], bytes);
    }
    if (exact) return Tensor::from_weights(layout.format, codes.shape(), bytes, codes.device());
  }
  return {};
}

}  // namespace

QuantizedMatrix::QuantizedMatrix(const Tensor& codes, const Tensor& scales, const Tensor& zero_points) {
  constexpr std::string_view kOp = "QuantizedMatrix";
  if (codes.dim() != 2 || (codes.dtype() != DType::I8 && codes.dtype() != DType::U8))
    fail("{}: expected i8 or u8 codes [out, in], got {}", kOp, described(codes));
  check_floats(kOp, {scales});
  check_same_device(kOp, codes, scales);
  if (zero_points.defined()) check_same_device(kOp, codes, zero_points);
  const Tensor centres = zero_points.defined() ? zero_points : zeros({}, DType::F32, codes.device());
  const int64_t groups = scales.dim() == 2 && scales.numel() != 1     ? scales.size(1)
                         : centres.dim() == 2 && centres.numel() != 1 ? centres.size(1)
                                                                      : 1;
  const Shape grouped = {codes.size(0), groups};
  const auto for_each_group = [&](const Tensor& x, std::string_view what) {
    if ((x.numel() != 1 && x.shape() != grouped) || groups == 0 || codes.size(1) % groups != 0) {
      fail("{}: codes {} need {} [out, groups], with groups that divide a row; got {}", kOp,
           to_string(codes.shape()), what, to_string(x.shape()));
    }
    return widen(x.numel() == 1 ? x.detach().reshape({}) : x.detach()).expand(grouped).clone();
  };
  scales_ = for_each_group(scales, "scales");
  zero_points_ = for_each_group(centres, "zero points");

  // A scale that a whole row shares multiplies the sums instead, and so need not fit an f16.
  const bool by_row = groups == 1 || scales.numel() == 1;
  codes_ =
      in_weight_format(codes, by_row ? ones(grouped, DType::F32, codes.device()) : scales_, zero_points_);
  if (!codes_.defined()) {
    codes_ = codes.clone();
    return;
  }
  scales_ = by_row ? scales_.slice(1, 0, 1) : Tensor();
  zero_points_ = {};
}

Tensor QuantizedMatrix::dequantize() const {
  if (is_quantized(format())) return scales_.defined() ? widen(codes_) * scales_ : widen(codes_);
  const Tensor groups = codes_.reshape({shape()[0], scales_.size(1), shape()[1] / scales_.size(1)});
  return ((widen(groups) - zero_points_.unsqueeze(2)) * scales_.unsqueeze(2)).reshape(shape());
}

Tensor quantized_linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias) {
  constexpr std::string_view kOp = "quantized_linear";
  check_floats(kOp, {x}, {bias});
  check_same_device(kOp, x, weight.codes_);
  if (x.dim() == 0 || x.size(-1) != weight.shape()[1]) {
    fail("{}: expected x [..., in] and weight [out, in], got {} and {}", kOp, to_string(x.shape()),
         to_string(weight.shape()));
  }
  check_shape(kOp, "the bias", bias, {weight.shape()[0]});
  if (!is_quantized(weight.format())) return linear(x, weight.dequantize(), bias);
  if (!weight.scales_.defined()) return linear(x, weight.codes_, bias);
  const Tensor y = linear_in_f32(x, weight.codes_) * weight.scales_.squeeze(1);
  return (bias.defined() ? y + bias : y).to(autocast_type().value_or(x.dtype()));
}

}  // namespace rondo
