#include "rondo/complex.h"

#include "base/fail.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/math/float_parts.h"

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
  const Tensor wide = b.to(DType::F32);
  const Tensor scale = common_scale(wide.slice(-1, 0, 1), wide.slice(-1, 1, 2));
  const Tensor scaled = wide / scale;
  const Tensor quotient = complex_multiply(a, conj(scaled) / squared_magnitude(scaled).unsqueeze(-1)) / scale;
  return quotient.to(promote("complex_divide", a.dtype(), b.dtype()));
}

Tensor complex_abs(const Tensor& z) {
  check_complex("complex_abs", z);
  return hypotenuse(z.select(-1, 0).to(DType::F32), z.select(-1, 1).to(DType::F32)).to(z.dtype());
}

Tensor angle(const Tensor& z) {
  check_complex("angle", z);
  const Tensor is_zero = ((z.slice(-1, 0, 1) == 0) & (z.slice(-1, 1, 2) == 0));
  const Tensor held = where(is_zero, z.detach(), z);
  return atan2(held.select(-1, 1), held.select(-1, 0));
}

}  // namespace rondo
