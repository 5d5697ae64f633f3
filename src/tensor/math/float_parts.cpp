#include "tensor/math/float_parts.h"

namespace rondo {
namespace {

constexpr int64_t kSignBit = 0x80000000;
constexpr int64_t kExponentBits = 0x7F800000;

Tensor bits_of(const Tensor& x) { return bitcast(x.detach(), DType::U32); }

}  // namespace

Tensor with_sign_of(const Tensor& x, const Tensor& sign) {
  return bitcast((bits_of(x) & (kSignBit - 1)) | (bits_of(sign) & kSignBit), DType::F32);
}

// Both it and its reciprocal are normal numbers.
Tensor common_scale(const Tensor& a, const Tensor& b) {
  const Tensor exponent = maximum(bits_of(a) & kExponentBits, bits_of(b) & kExponentBits);
  return clamp(bitcast(exponent, DType::F32), 0x1p-126, 0x1p126);
}

Tensor hypotenuse(const Tensor& a, const Tensor& b) {
  const Tensor scale = common_scale(a, b);
  const Tensor x = a / scale, y = b / scale;
  const Tensor square = x * x + y * y;
  const Tensor is_zero = square == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, square)) * scale);
}

}  // namespace rondo
