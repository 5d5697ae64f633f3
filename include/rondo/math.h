#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "rondo/ops.h"

// The tensor library beyond ops.h, with PyTorch's names and meaning. It is composed of those operations, so
// it fuses and has gradients as they do. Narrow floats are computed in f32 and rounded once.
namespace rondo {

// Creation.

// start, start + step, ... up to but not including `end`.
Tensor arange(double start, double end, double step, DType type,
              const Device& device = Device::get_default());
Tensor linspace(double start, double end, int64_t count, DType type = DType::F32,
                const Device& device = Device::get_default());
Tensor eye(int64_t rows, int64_t columns, DType type = DType::F32,
           const Device& device = Device::get_default());
Tensor full_like(const Tensor& x, double value);
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

// Random numbers, from the device's generator.

Tensor randint(int64_t low, int64_t high, Shape shape,
               const Device& device = Device::get_default());                  // i64 in [low, high).
Tensor randperm(int64_t count, const Device& device = Device::get_default());  // i64.
Tensor bernoulli(const Tensor& probability);                                   // In the same type.
// i64 [..., count], from weights [..., classes]. They need not sum to one. A draw is -1 if its row has a
// negative or non-finite weight, or no positive one is left.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement = false);

// Element-wise.

Tensor sign(const Tensor& x);  // Zero for NaN.
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
// Infinities become the type's largest finite numbers by default.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> positive = {},
                  std::optional<double> negative = {});
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
// As pow, but integers stay integers, and the usual exponents cost a multiplication or a root.
Tensor power(const Operand& base, const Operand& exponent);
// Of floats too. They are exact, or NaN where the quotient passes 2^60.
Tensor remainder(const Operand& a, const Operand& b);  // Has the sign of b.
Tensor fmod(const Operand& a, const Operand& b);       // Has the sign of a.
Tensor logaddexp(const Tensor& a, const Tensor& b);
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);  // In the type of x.
// |a - b| <= absolute + relative * |b|.
Tensor isclose(const Tensor& a, const Tensor& b, double relative = 1e-5, double absolute = 1e-8,
               bool equal_nan = false);

// These two wait for the device.
bool allclose(const Tensor& a, const Tensor& b, double relative = 1e-5, double absolute = 1e-8,
              bool equal_nan = false);
bool equal(const Tensor& a, const Tensor& b);

// Reductions over a set of axes. `Axes()` means all of them.

using Axes = std::vector<int>;

Tensor sum(const Tensor& x, const Axes& axes, bool keepdim = false);
Tensor mean(const Tensor& x, const Axes& axes, bool keepdim = false);
Tensor amax(const Tensor& x, const Axes& axes, bool keepdim = false);
Tensor amin(const Tensor& x, const Axes& axes, bool keepdim = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdim = false);
// The sum of squares about the mean, divided by the count less `correction`.
Tensor var(const Tensor& x, const Axes& axes = {}, double correction = 1, bool keepdim = false);
Tensor stddev(const Tensor& x, const Axes& axes = {}, double correction = 1, bool keepdim = false);
// Any order, infinite ones included. Where the norm is zero, so is its gradient.
Tensor vector_norm(const Tensor& x, double order = 2, const Axes& axes = {}, bool keepdim = false);

struct Extremes {
  Tensor values;
  Tensor indices;  // i64. The first of equals, which takes the whole gradient; NaN wins.
};

Extremes max(const Tensor& x, int axis, bool keepdim = false);
Extremes min(const Tensor& x, int axis, bool keepdim = false);
Tensor argmin(const Tensor& x, int axis, bool keepdim = false);

// Products and matrices.

Tensor mm(const Tensor& a, const Tensor& b);
Tensor bmm(const Tensor& a, const Tensor& b);
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);
// Operands are contracted from left to right, each pair by one matmul.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);
// Between the rows of a [..., m, width] and b [..., n, width], from their differences: [..., m, n].
Tensor cdist(const Tensor& a, const Tensor& b, double order = 2);
Tensor tril(const Tensor& x, int64_t diagonal = 0);  // Of the last two axes.
Tensor triu(const Tensor& x, int64_t diagonal = 0);
Tensor diag(const Tensor& x, int64_t offset = 0);  // From a vector to a matrix, or back.

// Views.

Tensor diagonal(const Tensor& x, int64_t offset = 0, int first = 0, int second = 1);  // It is the last axis.
Tensor narrow(const Tensor& x, int axis, int64_t start, int64_t length);
Tensor movedim(const Tensor& x, const Axes& from, const Axes& to);
// Windows of `size` along the axis, `step` apart. The axis counts them, and a new last one runs within each.
Tensor unfold(const Tensor& x, int axis, int64_t size, int64_t step);
std::vector<Tensor> split(const Tensor& x, int64_t size, int axis = 0);  // The last part may be smaller.
std::vector<Tensor> split_with_sizes(const Tensor& x, const Shape& sizes, int axis = 0);
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis = 0);  // At most `count` parts.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

// Copies.

Tensor repeat(const Tensor& x, const Shape& repeats);  // Extra entries add axes in front.
Tensor repeat_interleave(const Tensor& x, int64_t repeats, int axis);

}  // namespace rondo
