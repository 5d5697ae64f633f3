// Tensors made from their sizes alone.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "rondo/math.h"

namespace rondo {

Tensor arange(double start, double end, double step, DType type, const Device& device) {
  const double count = std::ceil((end - start) / step);
  if (!(count >= 0 && count <= INT32_MAX) || std::isinf(step))
    fail("arange: cannot count from {} to {} in steps of {}", start, end, step);
  const Tensor index = arange(static_cast<int64_t>(count), DType::I32, device);
  const bool is_whole = start == std::trunc(start) && step == std::trunc(step);
  const bool fits =
      std::max({std::abs(start), std::abs(start + (count - 1) * step), std::abs(step)}) <= INT32_MAX;
  if (!is_float(type) && !fits)
    fail("arange: the numbers from {} to {} do not fit the 32 bits that a device gives an integer", start,
         end);
  if (is_whole && fits) return (index * static_cast<int32_t>(step) + static_cast<int32_t>(start)).to(type);
  return (index * step + start).to(type);
}

// From the nearer end, so that both ends are exact.
Tensor linspace(double start, double end, int64_t count, DType type, const Device& device) {
  if (count < 0 || count > INT32_MAX) fail("linspace: cannot make {} points", count);
  if (count <= 1) return full({count}, start, type, device);
  const double step = (end - start) / static_cast<double>(count - 1);
  const Tensor index = arange(count, DType::I32, device);
  return where(index < count / 2, start + index * step, end - (count - 1 - index) * step).to(type);
}

Tensor eye(int64_t rows, int64_t columns, DType type, const Device& device) {
  if (rows < 0 || columns < 0) fail("eye: cannot make the shape [{}, {}]", rows, columns);
  return (arange(rows, DType::I32, device).unsqueeze(1) == arange(columns, DType::I32, device)).to(type);
}

Tensor full_like(const Tensor& x, double value) { return full(x.shape(), value, x.dtype(), x.device()); }

}  // namespace rondo
