#include "rondo/fft.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/along_axis.h"
#include "tensor/fft_passes.h"

namespace rondo {
namespace {

constexpr int64_t kLongestFft = int64_t{1} << 27;

// As a linear map of real numbers, each transform's transpose is the opposite one with the same scale, apart
// from the terms that a real signal's spectrum leaves out.

Tensor complex_along(const Tensor& x, int axis, bool inverse, float scale) {
  const auto forward = [&]() -> std::vector<Tensor> {
    if (x.numel() == 0) return {x.clone()};
    const Shape shape = {size_before(x.shape(), axis), x.size(axis), size_after(x.shape(), axis) / 2, 2};
    return {complex_transform(x.reshape(shape), inverse, scale).reshape(x.shape())};
  };
  const auto rule = [=](const Backward& backward) {
    return std::vector{complex_along(backward.gradients[0], axis, !inverse, scale)};
  };
  return custom_gradient(inverse ? "ifft" : "fft", {x}, Saves::Nothing, forward, rule)[0];
}

Tensor inverse_real_rows(const Tensor& x, int64_t length, float scale);

// [..., length] to [..., terms, 2].
Tensor real_rows(const Tensor& x, float scale) {
  const int64_t length = x.size(-1);
  const auto forward = [&]() -> std::vector<Tensor> {
    Shape shape = x.shape();
    shape.back() = length / 2 + 1;
    shape.push_back(2);
    if (x.numel() == 0) return {empty(shape, DType::F32, x.device())};
    return {real_transform(x.reshape({-1, length}), scale).reshape(shape)};
  };
  const auto rule = [=](const Backward& backward) {
    const Tensor& gradient = backward.gradients[0];
    const Tensor weights = where(spectrum_multiplicity(length, gradient.device()) == 2, 0.5, 1.0);
    return std::vector{inverse_real_rows(gradient * weights, length, scale)};
  };
  return custom_gradient("rfft", {x}, Saves::Nothing, forward, rule)[0];
}

Tensor inverse_real_rows(const Tensor& x, int64_t length, float scale) {
  const auto forward = [&]() -> std::vector<Tensor> {
    Shape shape(x.shape().begin(), x.shape().end() - 1);
    shape.back() = length;
    if (x.numel() == 0) return {empty(shape, DType::F32, x.device())};
    return {inverse_real_transform(x.reshape({-1, x.size(-2), 2}), length, scale).reshape(shape)};
  };
  const auto rule = [=](const Backward& backward) {
    const Tensor& gradient = backward.gradients[0];
    return std::vector{real_rows(gradient, scale) * spectrum_multiplicity(length, gradient.device())};
  };
  return custom_gradient("irfft", {x}, Saves::Nothing, forward, rule)[0];
}

// A user's call, with its arguments checked.
class FftRequest {
 public:
  // A real transform is real along the last of the axes.
  FftRequest(std::string_view op, const Tensor& x, bool real, bool inverse, FftNorm norm)
      : op_(op),
        x_(x),
        real_(real),
        inverse_(inverse),
        norm_(norm),
        rank_(x.dim() - (real && !inverse ? 0 : 1)) {
    storage_value(op, x);
    if (rank_ < x.dim() && (x.dim() == 0 || x.size(-1) != 2))
      fail("{}: expected complex numbers, as pairs on a last axis of 2, got shape {}", op,
           to_string(x.shape()));
  }

  Tensor along(std::optional<int64_t> length, int axis) {
    add_axis(axis, length, true);
    return run();
  }

  Tensor over(const Shape& sizes, std::vector<int> axes) {
    if (axes.empty()) {
      axes.resize(sizes.empty() ? std::max(rank_, 1) : sizes.size());
      std::iota(axes.begin(), axes.end(), -static_cast<int>(axes.size()));
    }
    if (!sizes.empty() && sizes.size() != axes.size())
      fail("{}: the sizes {} do not match the axes {}", op_, to_string(sizes),
           to_string({axes.begin(), axes.end()}));
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool given = !sizes.empty() && sizes[i] != -1;
      add_axis(axes[i], given ? std::optional(sizes[i]) : std::nullopt, i + 1 == axes.size());
    }
    return run();
  }

 private:
  struct Axis {
    int number;
    int64_t length;
    bool real;
  };

  void add_axis(int axis, std::optional<int64_t> given, bool is_last) {
    if (axis < -rank_ || axis >= rank_)
      fail("{}: there is no axis {} in shape {}", op_, axis,
           to_string({x_.shape().begin(), x_.shape().begin() + rank_}));
    if (axis < 0) axis += rank_;
    if (std::ranges::count(axes_, axis, &Axis::number) > 0) fail("{}: axis {} is named twice", op_, axis);
    const bool real = real_ && is_last;
    const int64_t length = given.value_or(real && inverse_ ? 2 * (x_.size(axis) - 1) : x_.size(axis));
    if (length < 1 || length > kLongestFft) {
      fail("{}: the length is {} along axis {} of shape {}, but must be from 1 to {}", op_, length, axis,
           to_string(x_.shape()), kLongestFft);
    }
    axes_.push_back({axis, length, real});
  }

  Tensor run() {
    if (!inverse_) std::ranges::reverse(axes_);
    Tensor x = x_.to(DType::F32);
    for (const Axis& axis : axes_) x = transformed(x, axis);
    return x;
  }

  Tensor transformed(Tensor x, const Axis& axis) const {
    const int64_t size = axis.real && inverse_ ? axis.length / 2 + 1 : axis.length;
    if (x.size(axis.number) > size) x = x.slice(axis.number, 0, size);
    if (x.size(axis.number) < size) x = pad(x, axis.number, 0, size - x.size(axis.number));

    const auto length = static_cast<double>(axis.length);
    const bool divides = norm_ == (inverse_ ? FftNorm::Backward : FftNorm::Forward);
    const auto scale = static_cast<float>(norm_ == FftNorm::Ortho ? 1 / std::sqrt(length)
                                          : divides               ? 1 / length
                                                                  : 1);
    if (!axis.real) return complex_along(x, axis.number, inverse_, scale);
    const Tensor rows = with_axis_moved(x, axis.number, rank_ - 1);
    return with_axis_moved(inverse_ ? inverse_real_rows(rows, axis.length, scale) : real_rows(rows, scale),
                           rank_ - 1, axis.number);
  }

  std::string_view op_;
  const Tensor& x_;
  bool real_;
  bool inverse_;
  FftNorm norm_;
  int rank_;  // Without the axis of pairs.
  std::vector<Axis> axes_;
};

}  // namespace

Tensor fft(const Tensor& x, std::optional<int64_t> n, int axis, FftNorm norm) {
  return FftRequest("fft", x, false, false, norm).along(n, axis);
}

Tensor ifft(const Tensor& x, std::optional<int64_t> n, int axis, FftNorm norm) {
  return FftRequest("ifft", x, false, true, norm).along(n, axis);
}

Tensor rfft(const Tensor& x, std::optional<int64_t> n, int axis, FftNorm norm) {
  return FftRequest("rfft", x, true, false, norm).along(n, axis);
}

Tensor irfft(const Tensor& x, std::optional<int64_t> n, int axis, FftNorm norm) {
  return FftRequest("irfft", x, true, true, norm).along(n, axis);
}

Tensor fftn(const Tensor& x, const Shape& sizes, const std::vector<int>& axes, FftNorm norm) {
  return FftRequest("fftn", x, false, false, norm).over(sizes, axes);
}

Tensor ifftn(const Tensor& x, const Shape& sizes, const std::vector<int>& axes, FftNorm norm) {
  return FftRequest("ifftn", x, false, true, norm).over(sizes, axes);
}

Tensor rfftn(const Tensor& x, const Shape& sizes, const std::vector<int>& axes, FftNorm norm) {
  return FftRequest("rfftn", x, true, false, norm).over(sizes, axes);
}

Tensor irfftn(const Tensor& x, const Shape& sizes, const std::vector<int>& axes, FftNorm norm) {
  return FftRequest("irfftn", x, true, true, norm).over(sizes, axes);
}

}  // namespace rondo
