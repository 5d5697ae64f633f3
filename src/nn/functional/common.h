#pragma once

#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/functional.h"
#include "tensor/access.h"
#include "tensor/widening.h"

// What the compositions are written with. `op` is an operation's name in errors.
namespace rondo::functional {

constexpr double kInfinite = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

inline Tensor count_up(int64_t count, const Device& device) { return arange(count, DType::I32, device); }
inline Tensor is_not_a_number(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)
inline Tensor is_below(const Tensor& index, int64_t limit) { return (index >= 0) & (index < limit); }

// `shape` without its last `dropped` axes, and with `last` in their place.
Shape ending_in(Shape shape, int dropped, const Shape& last);
// A vector, as a view that broadcasts along `axis` of a tensor with `rank` axes.
Tensor along_axis(const Tensor& vector, int axis, int rank);
// The values of `hard`, with the gradient of `soft`.
Tensor straight_through(const Tensor& hard, const Tensor& soft);
// Bool: true at the first largest element along `axis`.
Tensor is_first_largest(const Tensor& x, int axis);
// `linear`, which autocast leaves alone.
Tensor linear_in_f32(const Tensor& x, const Tensor& weight);
Tensor gumbel_noise(const Shape& shape, const Device& device);

// "f32 [2, 3]", or "nothing".
std::string described(const Tensor& x);
// Each of these must be a float tensor on the device of the first. The optional ones may be undefined.
void check_floats(std::string_view op, std::initializer_list<Tensor> required,
                  std::initializer_list<Tensor> optional = {});
// An integer tensor on the device of `beside`.
void check_indices(std::string_view op, std::string_view what, const Tensor& indices, const Tensor& beside);
// These pass an undefined tensor.
void check_shape(std::string_view op, std::string_view what, const Tensor& x, const Shape& expected);
void check_broadcasts(std::string_view op, std::string_view what, const Tensor& x, const Shape& to);
// `layout` names the axes, such as "[..., tokens, width]".
void check_rank(std::string_view op, const Tensor& x, int least, int most, std::string_view layout);
constexpr int kAnyRank = std::numeric_limits<int>::max();
void check_fraction(std::string_view op, std::string_view what, double value);
void check_positive(std::string_view op, std::string_view what, double value);

// Reduces f32 losses, and gives them the type that a loss of `input` has.
Tensor finish_loss(std::string_view op, const Tensor& losses, LossReduction reduction, const Tensor& input);

}  // namespace rondo::functional
