#include "tools/cases.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/arithmetic.h"
#include "base/cache_formats.h"
#include "base/fail.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "rondo/autograd.h"
#include "rondo/convolution.h"
#include "tensor/inference.h"

namespace rondo::tools {
namespace {

constexpr int64_t kMinLinks = 2;
constexpr int64_t kMaxLinks = 96;
constexpr int64_t kSamplingLinks = 8;
constexpr int64_t kTrainingLinks = 8;

// A GPU's clocks fall while a kernel compiles, and take this much work to come back.
constexpr double kWarmUpSeconds = 0.1;
// Long enough that the round trip to the host hardly counts.
constexpr double kBatchSeconds = 0.005;

int64_t links_for(ChainLimits limits, int64_t bytes, int64_t flops) {
  return std::clamp(std::min(limits.bytes / bytes, limits.flops / flops), kMinLinks, kMaxLinks);
}

Tensor computed(const Tensor& x) {
  x.flatten().slice(0, 0, 1).to_vector();
  return x;
}

// Any 16 bits with this mask are a small, finite number, so they serve as scales, quants and plain values
// alike.
std::vector<Tensor> random_matrices(DType type, int64_t outputs, int64_t inner, int64_t count) {
  const uint64_t mask = block_size(type) > 32 ? 0x83FF83FF83FF83FF : 0x8FFF8FFF8FFF8FFF;
  const int64_t bytes = byte_size(type, outputs * inner);
  std::vector<uint64_t> words(ceil_div(bytes, 8));
  std::ranges::generate(words, [mask, random = std::mt19937_64()]() mutable { return random() & mask; });
  const auto blocks = std::as_writable_bytes(std::span(words)).first(bytes);
  // Its scale is a byte, 127 more than a power of two.
  for (int64_t at = 0; type == DType::MXFP4 && at < bytes; at += block_bytes(type))
    blocks[at] = std::byte{117};
  std::vector<Tensor> matrices(count);
  for (Tensor& matrix : matrices) matrix = Tensor::from_weights(type, {outputs, inner}, blocks);
  return matrices;
}

// A link's input is read from the last one's output, repeated or cut to the width that it needs.
Tensor widened(const Tensor& x, int64_t width) {
  const int64_t copies = ceil_div(width, x.size(1));
  return x.unsqueeze(1).expand({-1, copies, -1}).flatten(1).slice(1, 0, width);
}

Case product(bool gated, DType type, int64_t rows, int64_t outputs, int64_t inner, ChainLimits limits) {
  const int64_t per_link = gated ? 2 : 1;
  const int64_t bytes = per_link * byte_size(type, outputs * inner);
  const int64_t flops = 2 * per_link * rows * outputs * inner;
  const int64_t links = links_for(limits, bytes, flops);
  const std::vector<Tensor> weights = random_matrices(type, outputs, inner, links * per_link);
  const Tensor start = computed(randn({rows, outputs}));
  const Tensor gains = computed(rand({inner}));
  // Products that shared an input would become one step.
  std::vector<Tensor> inputs(gated ? 0 : links);
  for (Tensor& input : inputs) input = computed(randn({rows, inner}).to(rows > 4 ? DType::F16 : DType::F32));
  const auto chain = [=](int64_t count) {
    Tensor x = start;
    for (int64_t i = 0; i < count; ++i) {
      if (gated) {
        const Tensor normed = rms_norm(widened(x, inner), gains);
        x = silu(linear(normed, weights[2 * i])) * linear(normed, weights[2 * i + 1]);
      } else {
        x = x + linear(inputs[i].to(DType::F32), weights[i]);
      }
    }
    return x;
  };
  return {chain, gated ? Tensor() : start, start.shape(), links, bytes, flops};
}

// Adds up link(first, second). As in training, small operands stay in the cache. Each link has its own copy
// of the first, since equal links would become one.
Case training_chain(DType type, const Shape& first, const Shape& second, int64_t flops, ChainLimits limits,
                    const std::function<Tensor(const Tensor&, const Tensor&)>& link) {
  const int64_t links =
      std::min(links_for(limits, 4 * numel(first), flops), numel(first) > kMiB ? 3 : kTrainingLinks);
  std::vector<Tensor> firsts(links);
  for (Tensor& copy : firsts) copy = computed(randn(first).to(type));
  const Tensor other = computed(randn(second).to(type));
  const Shape shape = link(firsts[0], other).shape();
  const Tensor start = computed(randn(shape));
  const auto chain = [=](int64_t count) {
    Tensor x = start;
    for (int64_t i = 0; i < count; ++i) x = x + link(firsts[i], other);
    return x;
  };
  return {chain, start, shape, links, byte_size(type, numel(first) + numel(second)) + 8 * numel(shape),
          flops};
}

Case dense(const std::string& layout, int64_t batch, int64_t rows, int64_t outputs, int64_t inner,
           ChainLimits limits) {
  if (layout.size() != 2 || layout.find_first_not_of("nt") != std::string::npos)
    fail("unknown layout '{}'", layout);
  const bool left = layout[0] == 't';
  const bool right = layout[1] == 't';
  return training_chain(DType::F32, {batch, left ? inner : rows, left ? rows : inner},
                        {batch, right ? outputs : inner, right ? inner : outputs},
                        2 * batch * rows * outputs * inner, limits, [=](const Tensor& a, const Tensor& b) {
                          return matmul(left ? a.transpose(1, 2) : a, right ? b.transpose(1, 2) : b);
                        });
}

Case convolution(const std::string& mode, DType type, const Shape& x, int64_t outputs, int64_t taps,
                 int64_t stride, int64_t groups, ChainLimits limits) {
  const ConvOptions options = {.stride = {stride}, .padding = {taps / 2}, .groups = groups};
  const Shape w = {outputs, x[1] / std::max<int64_t>(groups, 1), taps, taps};
  const Shape y = conv2d(empty(x), empty(w), {}, options).shape();
  const int64_t flops = 2 * numel(y) * w[1] * taps * taps;
  if (mode == "y") {
    return training_chain(type, x, w, flops, limits,
                          [=](const Tensor& a, const Tensor& b) { return conv2d(a, b, {}, options); });
  }
  if (mode != "dx" && mode != "dw") fail("unknown mode '{}'", mode);
  const bool of_input = mode == "dx";
  return training_chain(
      type, y, of_input ? w : x, flops, limits, [=](const Tensor& gradient, const Tensor& known) {
        const Tensor leaf = empty(of_input ? x : w, type).requires_grad_();
        const Tensor output = conv2d(of_input ? leaf : known, of_input ? known : leaf, {}, options);
        return grad({output}, {leaf}, {.grad_outputs = {gradient}})[0];
      });
}

struct AttentionSizes {
  int64_t tokens, heads, kv_heads, width, depth;
  CacheType type = CacheType::F16;
  int64_t sequences = 1;
};

// A short run is stored and attended to as in decoding. A longer one is only attended to.
Case attention(AttentionSizes sizes, ChainLimits limits) {
  constexpr int64_t kLongestDecoded = 8;
  const int64_t tokens = sizes.sequences * sizes.tokens;
  const int64_t pages = sizes.sequences * ceil_div(sizes.depth + sizes.tokens, 64);
  const int64_t bytes = sizes.sequences * (sizes.depth + sizes.tokens) * sizes.kv_heads *
                        cached_head_bytes(sizes.type, sizes.width);
  const int64_t flops = 4 * tokens * sizes.heads * sizes.width * (sizes.depth + sizes.tokens / 2 + 1);
  const int64_t links = links_for(limits, bytes, flops);

  const Tensor table = computed(arange(pages, DType::I32));
  const CachePages filled =
      CachePages::allocate(sizes.type, pages, sizes.kv_heads, sizes.width, Device::get_default());
  const Tensor noise = computed(randn({pages * 64, sizes.kv_heads, sizes.width}));
  paged_write(filled, noise, noise,
              {table.unsqueeze(0), zeros({pages * 64}, DType::I32), arange(pages * 64, DType::I32)});
  std::vector<CachePages> caches;
  for (int64_t i = 0; i < links; ++i)
    caches.push_back({computed(filled.keys.clone()), computed(filled.values.clone()), sizes.type});

  const Shape grid = {sizes.sequences, sizes.tokens};
  const PagedTokens place = {
      table.reshape({sizes.sequences, -1}),
      computed(arange(sizes.sequences, DType::I32).unsqueeze(1).expand(grid).flatten().clone()),
      computed((arange(sizes.tokens, DType::I32) + sizes.depth).expand(grid).flatten().clone())};
  const int64_t run = sizes.tokens <= kLongestDecoded ? sizes.tokens : 0;
  const Tensor start = computed(randn({tokens, sizes.heads, sizes.width}));
  const Tensor angles = computed(rand({tokens, 1, sizes.width / 2}));
  const auto chain = [=](int64_t count) {
    Tensor x = start;
    for (int64_t i = 0; i < count; ++i) {
      if (run > 0) {
        const Tensor own = x.slice(1, 0, sizes.kv_heads);
        paged_write(caches[i], rope(own, angles, angles, RopeLayout::Halves), own, place);
        x = rope(x, angles, angles, RopeLayout::Halves);
      }
      x = start + paged_attention(x, caches[i], place, {1 / std::sqrt(static_cast<float>(sizes.width))}, run);
    }
    return x;
  };
  return {chain, start, start.shape(), links, bytes, flops};
}

Case sampling(int64_t columns, int64_t top_k, int64_t top_p_percent) {
  const Tensor logits = computed(randn({1, columns}) * 2);
  const Tensor settings = tensor<float>(
      {top_k == 1 ? 0 : 0.8F, static_cast<float>(top_k), static_cast<float>(top_p_percent) / 100, 0, 0.5F},
      {1, 5});
  const auto chain = [=](int64_t count) {
    Tensor shift = zeros({1});
    for (int64_t i = 0; i < count; ++i) shift = sample(logits + shift, logits, settings).log_probability;
    return shift;
  };
  return {chain, {}, {1}, kSamplingLinks, 4 * columns, 0};
}

// The seconds of one run, among `repeats`.
double time_runs(Program& program, int64_t repeats) {
  const Stopwatch clock;
  program.run(repeats);
  Device::get_default().synchronize();
  return clock.seconds() / static_cast<double>(repeats);
}

double best_time(Program& program, int64_t repeats, double seconds) {
  double best = INFINITY;
  for (double spent = 0; spent < seconds;) {
    const double time = time_runs(program, repeats);
    best = std::min(best, time);
    spent += time * static_cast<double>(repeats);
  }
  return best;
}

}  // namespace

ChainLimits limits_for(const Device& device) {
  if (device.info().kind == DeviceKind::Software) return {};
  return {std::min(400 * kMiB, device.memory_free() / 8),
          device.info().kind == DeviceKind::Discrete ? 400'000'000'000 : 40'000'000'000};
}

Case make_case(const std::string& text, ChainLimits limits) {
  const std::vector<std::string_view> fields = split_list(text, ':');
  const std::vector<std::string> parts(fields.begin(), fields.end());
  const auto number = [&](size_t i) { return std::stoll(parts[i]); };
  if ((parts[0] == "product" || parts[0] == "gated") && parts.size() == 5)
    return product(parts[0] == "gated", parse_dtype(parts[1]), number(2), number(3), number(4), limits);
  if (parts[0] == "dense" && parts.size() == 6)
    return dense(parts[1], number(2), number(3), number(4), number(5), limits);
  if (parts[0] == "conv" && parts.size() == 10) {
    return convolution(parts[1], parse_dtype(parts[2]), {number(3), number(4), number(6), number(6)},
                       number(5), number(7), number(8), number(9), limits);
  }
  if (parts[0] == "attention" && parts.size() == 6)
    return attention({number(1), number(2), number(3), number(4), number(5)}, limits);
  if (parts[0] == "attention" && parts.size() == 8) {
    return attention(
        {number(1), number(2), number(3), number(4), number(5), parse_cache_type(parts[6]), number(7)},
        limits);
  }
  if (parts[0] == "sample" && parts.size() == 4) return sampling(number(1), number(2), number(3));
  fail("unknown case '{}'", text);
}

std::vector<float> first_result(const Case& timed) {
  // Fresh memory may still hold the last result, which would hide what a kernel leaves unwritten.
  const Tensor result = empty(timed.shape);
  result.write(std::vector<float>(result.numel(), NAN));
  compile([&] { result.copy_(timed.chain(1)); }).run();
  std::vector<float> values = result.to_vector();
  if (timed.residual.defined())
    std::ranges::transform(values, timed.residual.to_vector(), values.begin(), std::minus());
  return values;
}

double largest_difference(const std::vector<float>& values, const std::vector<float>& expected) {
  double largest = 0;
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double difference = std::abs(static_cast<double>(values[i]) - expected[i]);
    if (std::isnan(difference)) return INFINITY;
    largest = std::max(largest, difference);
    squares += std::pow(expected[i], 2);
  }
  return largest == 0 ? 0 : largest / std::sqrt(squares / static_cast<double>(values.size()));
}

double time_link(const Case& timed, double seconds) {
  Program program = compile([&] { return timed.chain(timed.links); });
  program.prepare();
  const double estimate = best_time(program, 1, std::min(kWarmUpSeconds, 2 * seconds));
  const auto repeats = static_cast<int64_t>(std::clamp(kBatchSeconds / estimate, 1.0, 64.0));
  return best_time(program, repeats, seconds) / static_cast<double>(timed.links);
}

gpu::GpuBackend* gpu_backend(const Device& device) {
  return dynamic_cast<gpu::GpuBackend*>(&device.backend());
}

}  // namespace rondo::tools
