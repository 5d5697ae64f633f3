// Times one kind of step as a model meets it: a replayed chain of dependent steps, over more memory than any
// cache holds.
//
//   bench_kernels CASE[,CASE...] [TUNING...]
//
// Each case runs under each RONDO_TUNING value ("-" for the defaults), and its result is compared with the
// first one's.
//   product:FORMAT:ROWS:OUTPUTS:INNER    x + linear(y, W)
//   gated:FORMAT:ROWS:OUTPUTS:INNER      silu(linear(n, G)) * linear(n, U), where n = rms_norm(x)
//   attention:TOKENS:HEADS:KV_HEADS:WIDTH:DEPTH
//   sample:COLUMNS:TOP_K:TOP_P_PERCENT   greedy if TOP_K is 1

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "rondo/rondo.h"

namespace rondo {
namespace {

constexpr int64_t kChainBytes = 400 * kMiB;
constexpr int64_t kMinLinks = 8;
constexpr int64_t kMaxLinks = 96;

struct Case {
  std::function<Tensor()> chain;
  int64_t links = 0;
  int64_t bytes = 0;  // Of one link.
  int64_t flops = 0;
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

int64_t links_for(int64_t bytes) { return std::clamp(kChainBytes / bytes, kMinLinks, kMaxLinks); }

Tensor computed(const Tensor& x) {
  x.to_vector();
  return x;
}

// Any 16 bits with this mask are a small, finite number, so they serve as scales, quants and plain values
// alike.
std::vector<Tensor> random_matrices(DType type, int64_t outputs, int64_t inner, int64_t count) {
  const uint64_t mask = block_size(type) > 32 ? 0x83FF83FF83FF83FF : 0x8FFF8FFF8FFF8FFF;
  const int64_t bytes = byte_size(type, outputs * inner);
  std::vector<uint64_t> words(ceil_div(bytes, 8));
  std::ranges::generate(words, [mask, random = std::mt19937_64()]() mutable { return random() & mask; });
  std::vector<Tensor> matrices(count);
  for (Tensor& matrix : matrices)
    matrix = Tensor::from_weights(type, {outputs, inner}, std::as_bytes(std::span(words)).first(bytes));
  return matrices;
}

// A link's input is read from the last one's output, repeated or cut to the width that it needs.
Tensor widened(const Tensor& x, int64_t width) {
  const int64_t copies = ceil_div(width, x.size(1));
  return x.unsqueeze(1).expand({-1, copies, -1}).flatten(1).slice(1, 0, width);
}

Case product(bool gated, DType type, int64_t rows, int64_t outputs, int64_t inner) {
  const int64_t per_link = gated ? 2 : 1;
  const int64_t bytes = per_link * byte_size(type, outputs * inner);
  const int64_t links = links_for(bytes);
  const std::vector<Tensor> weights = random_matrices(type, outputs, inner, links * per_link);
  const Tensor start = computed(randn({rows, outputs}));
  const Tensor gains = computed(rand({inner}));
  // Products that shared an input would become one step.
  std::vector<Tensor> inputs(gated ? 0 : links);
  for (Tensor& input : inputs) input = computed(randn({rows, inner}).to(rows > 4 ? DType::F16 : DType::F32));
  const auto chain = [=] {
    Tensor x = start;
    for (int64_t i = 0; i < links; ++i) {
      if (gated) {
        const Tensor normed = rms_norm(widened(x, inner), gains);
        x = silu(linear(normed, weights[2 * i])) * linear(normed, weights[2 * i + 1]);
      } else {
        x = x + linear(inputs[i].to(DType::F32), weights[i]);
      }
    }
    return x;
  };
  return {chain, links, bytes, 2 * per_link * rows * outputs * inner};
}

Case attention(int64_t tokens, int64_t heads, int64_t kv_heads, int64_t width, int64_t depth) {
  const int64_t pages = ceil_div(depth + tokens, 64);
  const int64_t bytes = 4 * (depth + tokens) * kv_heads * width;
  const int64_t links = links_for(bytes);
  std::vector<Tensor> caches;
  const Tensor noise = computed(randn({pages, 64, kv_heads, width}).to(DType::F16));
  for (int64_t i = 0; i < 2 * links; ++i) caches.push_back(computed(noise.clone()));
  const PagedTokens place = {computed(arange(pages, DType::I32)).unsqueeze(0),
                             computed(zeros({tokens}, DType::I32)),
                             computed(arange(tokens, DType::I32) + depth)};
  const Tensor start = computed(randn({tokens, heads, width}));
  const Tensor angles = computed(rand({tokens, 1, width / 2}));
  const auto chain = [=] {
    Tensor x = start;
    for (int64_t i = 0; i < links; ++i) {
      if (tokens == 1) {
        paged_write(caches[2 * i], rope(x.slice(1, 0, kv_heads), angles, angles, RopeLayout::Halves), place);
        paged_write(caches[2 * i + 1], x.slice(1, 0, kv_heads), place);
        x = rope(x, angles, angles, RopeLayout::Halves);
      }
      x = start + paged_attention(x, caches[2 * i], caches[2 * i + 1], place,
                                  1 / std::sqrt(static_cast<float>(width)));
    }
    return x;
  };
  return {chain, links, bytes, 4 * tokens * heads * width * (depth + tokens / 2 + 1)};
}

Case sampling(int64_t columns, int64_t top_k, int64_t top_p_percent) {
  const Tensor logits = computed(randn({1, columns}) * 2);
  const Tensor settings = tensor<float>(
      {top_k == 1 ? 0 : 0.8F, static_cast<float>(top_k), static_cast<float>(top_p_percent) / 100, 0, 0.5F},
      {1, 5});
  const auto chain = [=] {
    Tensor shift = zeros({1});
    for (int64_t i = 0; i < kMinLinks; ++i) shift = sample(logits + shift, logits, settings).log_probability;
    return shift;
  };
  return {chain, kMinLinks, 4 * columns, 0};
}

Case make_case(const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  const auto number = [&](size_t i) { return std::stoll(parts[i]); };
  if ((parts[0] == "product" || parts[0] == "gated") && parts.size() == 5) {
    return product(parts[0] == "gated", parse_dtype(parts[1]), number(2), number(3), number(4));
  }
  if (parts[0] == "attention" && parts.size() == 6)
    return attention(number(1), number(2), number(3), number(4), number(5));
  if (parts[0] == "sample" && parts.size() == 4) return sampling(number(1), number(2), number(3));
  fail("unknown case '{}'", text);
}

// A GPU's clocks fall while a kernel compiles, and take a tenth of a second of work to come back.
double best_seconds(Program& program) {
  using Clock = std::chrono::steady_clock;
  constexpr int kReplays = 8;
  double best = INFINITY;
  for (const auto end = Clock::now() + std::chrono::milliseconds(300); Clock::now() < end;) {
    const auto start = Clock::now();
    program.run(kReplays);
    Device::get_default().synchronize();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count() / kReplays);
  }
  return best;
}

double relative_difference(const std::vector<float>& values, const std::vector<float>& expected) {
  double difference = 0;
  double magnitude = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    difference += std::pow(values[i] - expected[i], 2);
    magnitude += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / magnitude);
}

void run_case(const std::string& name, const std::vector<std::string>& tunings) {
  setenv("RONDO_TUNING", "", 1);
  const Case timed = make_case(name);
  std::vector<float> expected;
  fmt::print("{}\n", name);
  for (const std::string& tuning : tunings) {
    setenv("RONDO_TUNING", tuning == "-" ? "" : tuning.c_str(), 1);
    try {
      Program program = compile(timed.chain);
      const std::vector<float> values = program().to_vector();
      if (expected.empty()) expected = values;
      const double seconds = best_seconds(program) / static_cast<double>(timed.links);
      fmt::print("  {:8.2f} us {:6.0f} GB/s {:6.1f} TFLOP/s  {:.1f} dispatches  differs by {:.0e}  {}\n",
                 seconds * 1e6, static_cast<double>(timed.bytes) / seconds / 1e9,
                 static_cast<double>(timed.flops) / seconds / 1e12,
                 static_cast<double>(program.dispatches()) / static_cast<double>(timed.links),
                 relative_difference(values, expected), tuning);
    } catch (const Error& error) {
      fmt::print("  {}: {}\n", tuning, error.what());
    }
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) try {
  if (argc < 2) rondo::fail("usage: bench_kernels CASE[,CASE...] [TUNING...]");
  std::vector<std::string> tunings(argv + 2, argv + argc);
  if (tunings.empty()) tunings.emplace_back("-");
  fmt::print("{}\n", rondo::Device::get_default().info().name);
  for (const std::string& name : rondo::split(argv[1], ',')) rondo::run_case(name, tunings);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
