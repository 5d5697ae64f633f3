#include "graph/calls/convolution.h"

#include <algorithm>
#include <array>

#include "base/half.h"
#include "cpu/calls/calls.h"
#include "cpu/interpreter.h"

namespace rondo::cpu {
namespace {

using graph::Convolution;

// The output positions [first, end) at which a tap lies inside the input.
struct TapRange {
  int64_t first, end;

  TapRange(const Convolution::Axis& axis, int64_t tap)
      : first(ceil_div(std::max<int64_t>(-axis.place(0, tap), 0), axis.stride)),
        end(std::min(axis.output,
                     ceil_div(std::max<int64_t>(axis.input - axis.place(0, tap), 0), axis.stride))) {}
};

// Each task sums one row of the result, a tap at a time.
class ConvolutionKernel final : public Kernel {
 public:
  ConvolutionKernel(const CallStep& step, Context& context)
      : c_(step.parameters<Convolution>()),
        result_(*step.results[0].expr),
        after_(result_, context),
        type_(context.type(step.inputs[0].buffer)) {
    for (size_t i = 0; i < data_.size(); ++i) {
      data_[i] = context.addresses[step.inputs[i].buffer] + step.inputs[i].view.offset * element_bytes(type_);
      sizes_[i] = numel(step.inputs[i].view.shape);
    }
    context.reserve({.shared = type_ == DType::F32 ? 0 : (sizes_[0] + sizes_[1]) * int64_t{sizeof(float)},
                     .per_thread = (result_.columns + kMaxLanes) * int64_t{sizeof(float)}});
  }

  void run(Team& team) const override {
    const float* first = widened(0, team);
    const float* second = widened(1, team);
    team.run_ranges(result_.rows, c_.flops / result_.rows / 4 + 1,
                    [&](int64_t start, int64_t count, const Worker& worker) {
                      for (int64_t row = start; row < start + count; ++row) {
                        sum_row(row, first, second, worker.scratch);
                        const Strided<const float> sums = {worker.scratch, result_.columns};
                        after_.run({row, 1, 0, result_.columns}, worker, {&sums, 1});
                      }
                    });
  }

 private:
  const float* widened(size_t i, Team& team) const {
    if (type_ == DType::F32) return reinterpret_cast<const float*>(data_[i]);
    float* wide = team.shared<float>() + (i == 0 ? 0 : sizes_[0]);
    const auto* halves = reinterpret_cast<const uint16_t*>(data_[i]);
    std::transform(halves, halves + sizes_[i], wide, type_ == DType::F16 ? f16_to_f32 : bf16_to_f32);
    return wide;
  }

  // Calls visit(tap, input pixel, output pixel, count) for each run of output pixels that a tap reaches.
  template <typename Visit>
  void for_runs(const Visit& visit) const {
    for (int64_t r = 0; r < c_.down.taps; ++r) {
      const TapRange down(c_.down, r);
      for (int64_t s = 0; s < c_.across.taps; ++s) {
        const TapRange across(c_.across, s);
        for (int64_t p = down.first; p < down.end && across.first < across.end; ++p) {
          visit(r * c_.across.taps + s,
                c_.down.place(p, r) * c_.across.input + c_.across.place(across.first, s),
                p * c_.across.output + across.first, across.end - across.first);
        }
      }
    }
  }

  void sum_row(int64_t row, const float* first, const float* second, float* sums) const {
    std::fill_n(sums, result_.columns, 0.0F);
    if (c_.mode == Convolution::Mode::Output) return output_row(row, first, second, sums);
    if (c_.mode == Convolution::Mode::InputGradient) return input_row(row, first, second, sums);
    weight_row(row, first, second, sums);
  }

  void output_row(int64_t row, const float* x, const float* w, float* y) const {
    for (int64_t i = 0; i < c_.inputs; ++i) {
      const float* plane = x + (row / c_.outputs * c_.inputs + i) * c_.input_pixels();
      const float* filter = w + (row % (c_.groups * c_.outputs) * c_.inputs + i) * c_.taps();
      for_runs([&](int64_t tap, int64_t from, int64_t to, int64_t count) {
        const float weight = filter[tap];
        for (int64_t q = 0; q < count; ++q) y[to + q] += weight * plane[from + q * c_.across.stride];
      });
    }
  }

  void input_row(int64_t row, const float* y, const float* w, float* x) const {
    const int64_t group = row / c_.inputs % c_.groups;
    for (int64_t o = 0; o < c_.outputs; ++o) {
      const float* plane = y + (row / c_.inputs * c_.outputs + o) * c_.output_pixels();
      const float* filter = w + ((group * c_.outputs + o) * c_.inputs + row % c_.inputs) * c_.taps();
      for_runs([&](int64_t tap, int64_t to, int64_t from, int64_t count) {
        const float weight = filter[tap];
        for (int64_t q = 0; q < count; ++q) x[to + q * c_.across.stride] += weight * plane[from + q];
      });
    }
  }

  void weight_row(int64_t row, const float* y, const float* x, float* w) const {
    for (int64_t n = 0; n < c_.batch; ++n) {
      const float* y_plane = y + (n * c_.groups * c_.outputs + row) * c_.output_pixels();
      for (int64_t i = 0; i < c_.inputs; ++i) {
        const float* x_plane = x + ((n * c_.groups + row / c_.outputs) * c_.inputs + i) * c_.input_pixels();
        for_runs([&](int64_t tap, int64_t in, int64_t out, int64_t count) {
          float sum = 0;
          for (int64_t q = 0; q < count; ++q) sum += y_plane[out + q] * x_plane[in + q * c_.across.stride];
          w[i * c_.taps() + tap] += sum;
        });
      }
    }
  }

  const Convolution& c_;
  const Expr& result_;
  Interpreter after_;
  DType type_;
  std::array<const std::byte*, 2> data_;
  std::array<int64_t, 2> sizes_;
};

}  // namespace

std::unique_ptr<Kernel> make_convolution(const CallStep& step, Context& context) {
  return make_kernel<ConvolutionKernel>(step, context);
}

}  // namespace rondo::cpu
