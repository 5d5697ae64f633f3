#include "graph/calls/convolution.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "gpu/generator/calls/calls.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/spelling.h"
#include "gpu/generator/tile_product.h"

namespace rondo::gpu {
namespace {

using graph::Convolution;

// kernels/convolution.slang explains the products. A group is an entry of their batch.
class ConvolutionWriter {
 public:
  ConvolutionWriter(const Context& context, const CallStep& step)
      : context_(context),
        step_(step),
        c_(step.parameters<Convolution>()),
        backward_(c_.mode == Convolution::Mode::InputGradient),
        element_(element_type(context.plan.buffers[step.inputs[0].buffer].type)),
        x_{c_.inputs, c_.input_pixels()},
        y_{c_.outputs, c_.output_pixels()},
        source_(backward_ ? y_ : x_),
        result_(backward_ ? x_ : y_) {}

  std::vector<Launch> launches() const {
    if (c_.mode == Convolution::Mode::WeightGradient)
      return generate_tile_product(context_, weight_gradient());
    if (source_.channels <= 2 || result_.channels <= 4) return {slide_directly()};
    return generate_tile_product(context_, slide());
  }

 private:
  struct Planes {
    int64_t channels, pixels;
  };

  TileProduct product(ProductSizes sizes) const {
    TileProduct product = {.module = "convolution", .sizes = std::move(sizes)};
    product.constants = [this](KernelWriter& kernel) { write_constants(kernel); };
    const DType type = context_.plan.buffers[step_.inputs[0].buffer].type;
    if (type == DType::F16 || (type == DType::BF16 && context_.capabilities.bf16_matrices))
      product.matrix_operand = type;
    return product;
  }

  TileProduct slide() const {
    TileProduct product = this->product(
        {.batch = c_.groups,
         .rows = result_.channels,
         .inner = round_up(source_.channels, 4) * c_.taps(),
         .left = {.instructions = 16, .gathered = true},
         .rights = {{.outputs = batch_pixels(result_),
                     .layout = {.threads_along_inner = false, .instructions = 24, .gathered = true}}},
         .period = c_.taps()});
    product.left = [this](KernelWriter& kernel) { return filters(kernel); };
    product.right = [this](KernelWriter& kernel, size_t) {
      const std::string source = windows(kernel, 0);
      return fmt::format("WindowSide<{}>({}, {})", element_, source, planes(kernel, result_));
    };
    product.sums = [this](KernelWriter& kernel, size_t) { return into_planes(kernel); };
    return product;
  }

  TileProduct weight_gradient() const {
    TileProduct product =
        this->product({.batch = c_.groups,
                       .rows = c_.outputs,
                       .inner = batch_pixels(y_),
                       .left = {.instructions = 8},
                       .rights = {{.outputs = c_.inputs * c_.taps(),
                                   .layout = {.along_inner = false, .instructions = 32, .gathered = true}}}});
    product.left = [this](KernelWriter& kernel) {
      const std::string y = elements(kernel, 0);
      return fmt::format("PlaneSide<{}>({}, {})", element_, y, planes(kernel, y_));
    };
    product.right = [this](KernelWriter& kernel, size_t) {
      const std::string x = windows(kernel, 1);
      return fmt::format("TapSide<{}>({}, {})", element_, x, planes(kernel, y_));
    };
    product.sums = [this](KernelWriter& kernel, size_t) {
      const std::string after = write_expr(kernel, "After", *step_.results[0].expr);
      return fmt::format("IntoRows<After, 1>({}, batch * {})", after, kernel.size(c_.outputs));
    };
    return product;
  }

  Launch slide_directly() const {
    constexpr int64_t kThreads = 128;
    const int64_t channels =
        std::min<int64_t>(std::bit_ceil<uint64_t>(result_.channels), context_.capabilities.software ? 2 : 8);
    const int64_t blocks = ceil_div(result_.channels, channels);
    const int64_t quads = ceil_div(result_.pixels, 4);
    KernelWriter kernel(context_, "convolution", kThreads);
    write_constants(kernel);
    // Threads follow the result's order in memory.
    std::string body =
        fmt::format("  let count = uint4({});\n", write_sizes(kernel, {quads, blocks, c_.groups, c_.batch}));
    body += R"(  let index = workgroup * kThreads + thread;
  let block = index / count.x;
  let batch = block / count.y % count.z;
  let image = block / count.y / count.z;
  if (image >= count.w) return;
)";
    const std::string weights = filters(kernel);
    const std::string source = windows(kernel, 0);
    body += fmt::format(
        "  slide_directly<{0}>({1}, {2}, {3}, block % count.y * {0}, (image * count.x + index % count.x) * "
        "4);\n",
        channels, weights, source, into_planes(kernel));
    return kernel.finish(body, ceil_div(c_.batch * c_.groups * blocks * quads, kThreads));
  }

  void write_constants(KernelWriter& kernel) const {
    kernel.constant("kTapsDown", c_.down.taps);
    kernel.constant("kTapsAcross", c_.across.taps);
  }

  int64_t batch_pixels(const Planes& array) const { return c_.batch * round_up(array.pixels, 4); }

  std::string elements(KernelWriter& kernel, size_t input) const {
    const CallStep::Operand& operand = step_.inputs[input];
    return fmt::format("Raw<{}>({})", element_, kernel.address(Span{operand.buffer, operand.view.offset}));
  }

  std::string planes(KernelWriter& kernel, const Planes& array) const {
    const std::string outer = write_sizes(kernel, {c_.batch, c_.groups});
    return fmt::format("Planes({}, batch, {})", outer, write_sizes(kernel, {array.channels, array.pixels}));
  }

  // The stride is always built in, since a kernel divides by it.
  std::string slide_along(KernelWriter& kernel, const Convolution::Axis& axis) const {
    if (backward_) {
      return fmt::format("Slide({}, {})",
                         write_sizes(kernel, {axis.input, axis.output, 1, -axis.dilation, axis.padding}),
                         axis.stride);
    }
    return fmt::format("Slide({}, 1)", write_sizes(kernel, {axis.output, axis.input, axis.stride,
                                                            axis.dilation, -axis.padding}));
  }

  std::string windows(KernelWriter& kernel, size_t input) const {
    std::string fields = elements(kernel, input);
    fields += ", " + planes(kernel, source_);
    fields += ", " + slide_along(kernel, c_.down);
    fields += ", " + slide_along(kernel, c_.across);
    return fmt::format("Windows<{}>({})", element_, fields);
  }

  std::string filters(KernelWriter& kernel) const {
    const int64_t filter = c_.inputs * c_.taps();
    const std::string weights = elements(kernel, 1);
    return fmt::format(
        "FilterSide<{}>({}, batch * {})", element_, weights,
        write_sizes(kernel, {c_.outputs * filter, result_.channels, backward_ ? c_.taps() : filter,
                             source_.channels, backward_ ? filter : c_.taps()}));
  }

  std::string into_planes(KernelWriter& kernel) const {
    const std::string after = write_expr(kernel, "After", *step_.results[0].expr);
    return fmt::format("IntoPlanes<After>({}, {})", after, planes(kernel, result_));
  }

  const Context& context_;
  const CallStep& step_;
  const Convolution& c_;
  bool backward_;
  std::string_view element_;
  Planes x_, y_;
  Planes source_, result_;  // What the filters slide over, and what they give.
};

}  // namespace

std::vector<Launch> generate_convolution(const Context& context, const CallStep& step) {
  return ConvolutionWriter(context, step).launches();
}

}  // namespace rondo::gpu
