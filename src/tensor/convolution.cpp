#include "rondo/convolution.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/calls/convolution.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/access.h"

namespace rondo {
namespace {

using graph::Convolution;
using ConvolutionMode = Convolution::Mode;

constexpr int64_t kLargestPlace = std::numeric_limits<int32_t>::max();

Shape result_shape(const Convolution& c) {
  if (c.mode == ConvolutionMode::Output)
    return {c.batch, c.groups * c.outputs, c.down.output, c.across.output};
  if (c.mode == ConvolutionMode::InputGradient)
    return {c.batch, c.groups * c.inputs, c.down.input, c.across.input};
  return {c.groups * c.outputs, c.inputs, c.down.taps, c.across.taps};
}

graph::NodePtr convolution_node(std::string_view op, Convolution c, const Tensor& first,
                                const Tensor& second) {
  const Shape shape = result_shape(c);
  if (numel(shape) == 0 || first.numel() == 0 || second.numel() == 0)
    return constant_node(op, 0, DType::F32, shape);
  constexpr std::array kLabels = {"convolution", "convolution input gradient", "convolution weight gradient"};
  c.family = graph::Call::Family::Convolution;
  c.label = kLabels[static_cast<size_t>(c.mode)];
  c.forms = {graph::Call::Form::Contiguous, graph::Call::Form::Contiguous};
  c.results = {{.shape = c.mode == ConvolutionMode::WeightGradient
                             ? Shape{shape[0], c.inputs * c.taps()}
                             : Shape{shape[0], shape[1], shape[2] * shape[3]},
                .fused = true}};
  c.flops = numel({2, c.batch, c.groups, c.inputs, c.outputs, c.output_pixels(), c.taps()});
  const auto node = [&](const Tensor& x) { return operand_node(op, x, first.dtype(), x.shape()); };
  return graph::reshape(graph::call(std::make_shared<Convolution>(c), {node(first), node(second)})[0], shape);
}

// Along a strided axis, place m * stride + a of the padded input meets only the taps t * stride + a. Each
// such phase a is a channel of a convolution with a stride of 1.
struct Phases {
  explicit Phases(const Convolution::Axis& axis) : dense(axis) {
    if (axis.dilation != 1 || axis.stride > axis.input) return;
    period = axis.stride;
    count = std::min(period, axis.taps);
    skipped = axis.padding % period;
    dense = {.input = ceil_div(skipped + axis.input, period),
             .output = axis.output,
             .taps = ceil_div(axis.taps, period),
             .padding = axis.padding / period};
  }

  Convolution::Axis dense;
  int64_t period = 1;
  int64_t count = 1;    // Of the phases that have taps.
  int64_t skipped = 0;  // Places before the input's first.
};

Tensor padded_to(const Tensor& x, int axis, int64_t size) {
  return x.size(axis) == size ? x : pad(x, axis, 0, size - x.size(axis));
}

// An input gradient by phases. A kernel that gathers would otherwise multiply mostly by zeros.
graph::NodePtr phased_gradient_node(std::string_view op, const Convolution& c, const Tensor& y,
                                    const Tensor& w) {
  const Phases down(c.down);
  const Phases across(c.across);
  if (down.period * across.period == 1 || y.numel() == 0 || w.numel() == 0)
    return convolution_node(op, c, y, w);
  Convolution dense = c;
  dense.inputs *= down.count * across.count;
  dense.down = down.dense;
  dense.across = across.dense;
  const Tensor filters =
      padded_to(padded_to(w, 2, dense.down.taps * down.count), 3, dense.across.taps * across.count)
          .reshape({-1, dense.down.taps, down.count, dense.across.taps, across.count})
          .permute({0, 2, 4, 1, 3})
          .reshape({-1, dense.inputs, dense.down.taps, dense.across.taps});
  const Tensor phases = tensor_of(convolution_node(op, dense, y, filters), y.device())
                            .reshape({-1, down.count, across.count, dense.down.input, dense.across.input})
                            .permute({0, 3, 1, 4, 2});
  return node_of(
      padded_to(padded_to(phases, 2, down.period), 4, across.period)
          .reshape({c.batch, -1, dense.down.input * down.period, dense.across.input * across.period})
          .slice(2, down.skipped, down.skipped + c.down.input)
          .slice(3, across.skipped, across.skipped + c.across.input));
}

// One mode, of arrays with four axes, plus a bias [channels, 1, 1] or none.
Tensor convolve(std::string_view op, Convolution c, ConvolutionMode mode, const Tensor& first,
                const Tensor& second, const Tensor& bias = {}) {
  c.mode = mode;
  const auto forward = [&] {
    graph::NodePtr y = mode == ConvolutionMode::InputGradient ? phased_gradient_node(op, c, first, second)
                                                              : convolution_node(op, c, first, second);
    if (bias.defined()) y = graph::apply(Op::Add, {y, operand_node(op, bias, DType::F32, y->shape)});
    return std::vector{tensor_of(graph::cast(y, first.dtype()), first.device())};
  };
  const auto rule = [op, c](const Backward& pass) {
    using enum Convolution::Mode;
    // The gradient takes the result's place among the three arrays.
    const Tensor& gradient = pass.gradients[0];
    const Tensor& x = c.mode == InputGradient ? gradient : pass.inputs[c.mode == Output ? 0 : 1];
    const Tensor& w = c.mode == WeightGradient ? gradient : pass.inputs[1];
    const Tensor& y = c.mode == Output ? gradient : pass.inputs[0];
    std::vector<Tensor> gradients(3);
    if (pass.needed[0])
      gradients[0] = c.mode == Output ? convolve(op, c, InputGradient, y, w) : convolve(op, c, Output, x, w);
    if (pass.needed[1]) {
      gradients[1] = c.mode == WeightGradient ? convolve(op, c, InputGradient, y, w)
                                              : convolve(op, c, WeightGradient, y, x);
    }
    if (pass.needed[2]) gradients[2] = gradient.to(DType::F32);
    return gradients;
  };
  return custom_gradient(op, {first, second, bias}, Saves::Inputs, forward, rule)[0];
}

// The arguments of a convolution over one or two axes, checked and brought to two.
class ConvolutionCall {
 public:
  ConvolutionCall(std::string_view op, int axes, const Tensor& x, const Tensor& weight, int64_t groups)
      : op_(op), axes_(axes), x_(autocast(x)), weight_(autocast(weight)) {
    check_same_device(op, x_, weight_);
    check_float(op, x_);
    if (weight_.dtype() != x_.dtype())
      fail("{}: the input is {}, but the weight is {}", op, name(x_.dtype()), name(weight_.dtype()));
    if ((x.dim() != axes + 1 && x.dim() != axes + 2) || weight.dim() != axes + 2) {
      fail("{}: expected an input of {} or {} axes and a weight of {}, got {} and {}", op, axes + 1, axes + 2,
           axes + 2, to_string(x.shape()), to_string(weight.shape()));
    }
    if (groups < 1 || groups > kLargestPlace || weight.size(0) % groups != 0) {
      fail("{}: groups is {}, but must divide the first size of the weight {}", op, groups,
           to_string(weight.shape()));
    }
    c_.batch = is_batched() ? x.size(0) : 1;
    c_.groups = groups;
    c_.outputs = weight.size(0) / groups;
    c_.inputs = weight.size(1);
  }

  Tensor forward(const Tensor& bias, const ConvOptions& options) {
    check_channels(c_.groups * c_.inputs);
    for (int i = 0; i < axes_; ++i) {
      Convolution::Axis& axis = read_axis(i, options);
      axis.input = x_.size(i - axes_);
      int64_t padded = axis.input + 2 * axis.padding;
      if (options.same_padding) {
        if (axis.stride != 1 || axis.padding != 0)
          fail("{}: 'same' padding needs a stride of 1 and no other padding", op_);
        padded = axis.input + reach(axis);
        axis.padding = reach(axis) / 2;
      }
      if (padded <= reach(axis) || padded > kLargestPlace) {
        fail("{}: the weight {} spans {} of an input {} that is padded to {}", op_,
             to_string(weight_.shape()), reach(axis) + 1, to_string(x_.shape()), padded);
      }
      axis.output = (padded - reach(axis) - 1) / axis.stride + 1;
    }
    return finish(ConvolutionMode::Output, bias, c_.groups * c_.outputs);
  }

  Tensor transposed(const Tensor& bias, const ConvTransposeOptions& options) {
    check_channels(c_.groups * c_.outputs);
    for (int i = 0; i < axes_; ++i) {
      Convolution::Axis& axis = read_axis(i, options);
      const int64_t extra = option("output_padding", options.output_padding, i, 0);
      if (extra >= std::max(axis.stride, axis.dilation)) {
        fail("{}: output_padding is {}, but must be below the stride, {}, or the dilation, {}", op_, extra,
             axis.stride, axis.dilation);
      }
      axis.output = x_.size(i - axes_);
      const int64_t padded = (axis.output - 1) * axis.stride + reach(axis) + extra + 1;
      axis.input = padded - 2 * axis.padding;
      if (axis.input < 1 || padded > kLargestPlace) {
        fail("{}: an input {} and a weight {} give a result of size {}", op_, to_string(x_.shape()),
             to_string(weight_.shape()), axis.input);
      }
    }
    return finish(ConvolutionMode::InputGradient, bias, c_.groups * c_.inputs);
  }

 private:
  static int64_t reach(const Convolution::Axis& axis) { return (axis.taps - 1) * axis.dilation; }

  bool is_batched() const { return x_.dim() == axes_ + 2; }

  void check_channels(int64_t expected) const {
    if (x_.size(-axes_ - 1) == expected) return;
    fail("{}: a weight {} in {} groups takes {} channels, but the input {} has {}", op_,
         to_string(weight_.shape()), c_.groups, expected, to_string(x_.shape()), x_.size(-axes_ - 1));
  }

  int64_t option(std::string_view what, const std::vector<int64_t>& values, int i, int64_t least) const {
    if (values.size() != 1 && std::ssize(values) != axes_)
      fail("{}: {} is {}, but needs one value, or one for each spatial axis", op_, what, to_string(values));
    const int64_t value = values[values.size() == 1 ? 0 : i];
    if (value < least || value > kLargestPlace)
      fail("{}: {} is {}, but must be from {} to {}", op_, what, to_string(values), least, kLargestPlace);
    return value;
  }

  template <typename Options>
  Convolution::Axis& read_axis(int i, const Options& options) {
    if (x_.size(i - axes_) == 0 || weight_.size(i - axes_) == 0) {
      fail("{}: a spatial axis is empty in the input {} or the weight {}", op_, to_string(x_.shape()),
           to_string(weight_.shape()));
    }
    Convolution::Axis& axis = i + 1 == axes_ ? c_.across : c_.down;
    axis.taps = weight_.size(i - axes_);
    axis.stride = option("stride", options.stride, i, 1);
    axis.padding = option("padding", options.padding, i, 0);
    axis.dilation = option("dilation", options.dilation, i, 1);
    return axis;
  }

  Tensor finish(ConvolutionMode mode, Tensor bias, int64_t channels) const {
    if (bias.defined()) {
      check_same_device(op_, x_, bias);
      check_float(op_, bias);
      if (bias.shape() != Shape{channels})
        fail("{}: expected a bias [{}], got {}", op_, channels, to_string(bias.shape()));
      bias = bias.reshape({channels, 1, 1});
    }
    const auto planar = [&](const Tensor& x) { return axes_ == 1 ? x.unsqueeze(2) : x; };
    Tensor y = convolve(op_, c_, mode, planar(is_batched() ? x_ : x_.unsqueeze(0)), planar(weight_), bias);
    if (axes_ == 1) y = y.squeeze(2);
    return is_batched() ? y : y.squeeze(0);
  }

  std::string_view op_;
  int axes_;
  Tensor x_, weight_;
  Convolution c_;
};

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return ConvolutionCall("conv1d", 1, x, weight, options.groups).forward(bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return ConvolutionCall("conv2d", 2, x, weight, options.groups).forward(bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return ConvolutionCall("conv_transpose1d", 1, x, weight, options.groups).transposed(bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return ConvolutionCall("conv_transpose2d", 2, x, weight, options.groups).transposed(bias, options);
}

}  // namespace rondo
