#include "rondo/complex.h"

#include <limits>

#include "base/fail.h"
#include "rondo/ops.h"
#include "tensor/access.h"

namespace rondo {
namespace {

void check_complex(std::string_view op, const Tensor& z) {
  check_float(op, z);
  if (z.dim() == 0 || z.size(-1) != 2)
    fail("{}: expected complex numbers, as pairs on a last axis of 2, got shape {}", op,
         to_string(z.shape()));
}

void check_complex_operands(std::string_view op, const Tensor& a, const Tensor& b) {
  check_complex(op, a);
  check_complex(op, b);
  check_same_device(op, a, b);
  broadcast_shapes(op, a.shape(), b.shape());
}

Tensor is_real_part(const Tensor& z) { return arange(2, DType::I32, z.device()) == 0; }

// What to divide by, so that squares neither overflow nor vanish. It cancels, so it needs no gradient.
Tensor complex_scale(const Tensor& z) {
  const Tensor parts = abs(z.detach().to(DType::F32));
  return clamp(maximum(parts.slice(-1, 0, 1), parts.slice(-1, 1, 2)), std::numeric_limits<float>::min(),
               0x1p126);
}

Tensor squared_magnitude(const Tensor& z) {
  const Tensor real = z.select(-1, 0), imaginary = z.select(-1, 1);
  return real * real + imaginary * imaginary;
}

}  // namespace

Tensor make_complex(const Tensor& real, const Tensor& imaginary) {
  check_float("complex", real);
  check_float("complex", imaginary);
  check_same_device("complex", real, imaginary);
  broadcast_shapes("complex", real.shape(), imaginary.shape());
  return where(is_real_part(real), real.unsqueeze(-1), imaginary.unsqueeze(-1));
}

Tensor conj(const Tensor& z) {
  check_complex("conj", z);
  return where(is_real_part(z), z, -z);
}

Tensor complex_multiply(const Tensor& a, const Tensor& b) {
  check_complex_operands("complex_multiply", a, b);
  return a * b.slice(-1, 0, 1) - conj(a.flip(-1) * b.slice(-1, 1, 2));
}

Tensor complex_divide(const Tensor& a, const Tensor& b) {
  check_complex_operands("complex_divide", a, b);
  const Tensor scale = complex_scale(b);
  const Tensor scaled = b / scale;
  const Tensor quotient = complex_multiply(a, conj(scaled) / squared_magnitude(scaled).unsqueeze(-1)) / scale;
  return quotient.to(promote("complex_divide", a.dtype(), b.dtype()));
}

Tensor complex_abs(const Tensor& z) {
  check_complex("complex_abs", z);
  const Tensor scale = complex_scale(z);
  const Tensor square = squared_magnitude(z / scale);
  const Tensor is_zero = square == 0;
  return where(is_zero, 0, sqrt(where(is_zero, 1, square)) * scale.select(-1, 0)).to(z.dtype());
}

Tensor angle(const Tensor& z) {
  check_complex("angle", z);
  const Tensor is_zero = ((z.slice(-1, 0, 1) == 0) & (z.slice(-1, 1, 2) == 0));
  const Tensor held = where(is_zero, z.detach(), z);
  return atan2(held.select(-1, 1), held.select(-1, 0));
}

}  // namespace rondo
