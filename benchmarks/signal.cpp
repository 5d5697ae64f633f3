// Times scatter-add, sorting, scans and Fourier transforms on the default device. signal_torch.py times the
// same cases in PyTorch.
//
//   bench_signal [--check] [PREFIX...]
//
// With --check, the results are compared with those of the CPU instead.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "rondo/fft.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "rondo/scan.h"
#include "rondo/sorting.h"

namespace rondo {
namespace {

using Tensors = std::vector<Tensor>;

struct SignalCase {
  std::string name;
  std::vector<Shape> shapes;  // Of the inputs, which are uniform in [0, 1).
  std::function<Tensors(const Tensors&)> function;
};

std::vector<SignalCase> signal_cases() {
  std::vector<SignalCase> cases;
  const auto add = [&](const std::string& name, const std::vector<Shape>& shapes, const auto& function) {
    cases.push_back({name + " " + to_string(shapes[0]), shapes, function});
  };
  // The indices are spread over `used` of the rows.
  const auto scatter = [&](const char* name, int64_t count, int64_t width, int64_t rows, int64_t used) {
    add(fmt::format("index_add {} {}", name, rows), {{count, width}, {count}}, [=](const Tensors& in) {
      return Tensors{index_add(zeros({rows, width}, DType::F32, in[0].device()), 0,
                               (in[1] * used).to(DType::I32), in[0])};
    });
  };
  scatter("spread", 8192, 768, 50257, 50257);
  scatter("equal", 8192, 768, 50257, 1);
  add("adam embedding", {{8192, 768}, {8192}, {50257, 768}, {50257, 768}, {50257, 768}, {50257, 768}},
      [](const Tensors& in) {
        const Tensor gradient = index_add(in[2], 0, (in[1] * 50257).to(DType::I32), in[0]);
        const Tensor mean = 0.9 * in[3] + 0.1 * gradient;
        const Tensor square = 0.999 * in[4] + 0.001 * gradient * gradient;
        return Tensors{mean, square, in[5] - 1e-3 * mean / (sqrt(square) + 1e-8)};
      });
  scatter("spread", 128, 64, 1000, 1000);
  scatter("spread", 1024, 128, 65, 65);
  scatter("spread", 1 << 22, 1, 1 << 16, 1 << 16);
  scatter("equal", 1 << 22, 1, 1 << 16, 1);

  const auto both = [](const Sorted& sorted) { return Tensors{sorted.values, sorted.indices}; };
  for (const Shape& shape : {Shape{1, 1 << 20}, Shape{64, 32000}, Shape{4096, 1024}})
    add("sort", {shape}, [=](const Tensors& in) { return both(sort(in[0])); });
  for (const auto& [shape, k] :
       {std::pair<Shape, int>{{65536, 64}, 2}, {{1, 151936}, 50}, {{256, 151936}, 8}})
    add(fmt::format("topk {}", k), {shape},
        [=, kept = k](const Tensors& in) { return both(topk(in[0], kept)); });

  for (const Shape& shape : {Shape{1, 1 << 24}, Shape{4096, 4096}, Shape{8, 4096, 512}})
    add("cumsum", {shape}, [](const Tensors& in) { return Tensors{cumsum(in[0], 1)}; });
  for (const Shape& shape : {Shape{64, 512, 512}, Shape{8, 4096, 512}, Shape{1, 65536, 64}})
    add("linear_scan", {shape, shape},
        [](const Tensors& in) { return Tensors{linear_scan(in[0], in[1], 1)}; });

  for (const int64_t length : {16, 64, 1000, 1024, 4096, 1009, 1 << 20}) {
    add("fft", {{(1 << 23) / length, length, 2}}, [](const Tensors& in) { return Tensors{fft(in[0])}; });
  }
  add("fft", {{1, 4096, 2}}, [](const Tensors& in) { return Tensors{fft(in[0])}; });
  add("fft2", {{32, 512, 512, 2}}, [](const Tensors& in) { return Tensors{fft2(in[0])}; });
  for (const Shape& shape : {Shape{16384, 1024}, Shape{4096, 4096}, Shape{1, 1 << 20}})
    add("rfft", {shape}, [](const Tensors& in) { return Tensors{rfft(in[0])}; });
  add("irfft", {{16384, 513, 2}}, [](const Tensors& in) { return Tensors{irfft(in[0])}; });
  for (const Shape& shape : {Shape{256, 512}, Shape{16384, 1024}}) {
    add("filter", {shape, {shape[1] / 2 + 1, 1}},
        [](const Tensors& in) { return Tensors{irfft(rfft(in[0]) * in[1])}; });
  }
  return cases;
}

double seconds_for(Program& program, int64_t runs) {
  const auto start = std::chrono::steady_clock::now();
  program.run(runs);
  Device::get_default().synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Tensors inputs_of(const SignalCase& chosen) {
  Tensors inputs;
  for (const Shape& shape : chosen.shapes) inputs.push_back(rand(shape));
  return inputs;
}

// One program, so that the kernels compile together.
void check_signal_cases(const std::vector<SignalCase>& cases) {
  std::vector<Tensors> inputs;
  for (const SignalCase& checked : cases) inputs.push_back(inputs_of(checked));
  const Tensors results = Program([&](const Tensors& /*none*/) {
                            Tensors all;
                            for (size_t i = 0; i < cases.size(); ++i) {
                              for (const Tensor& result : cases[i].function(inputs[i])) all.push_back(result);
                            }
                            return all;
                          }).call({});
  const Device cpu = Device::open("cpu");
  auto result = results.begin();
  for (size_t i = 0; i < cases.size(); ++i) {
    for (Tensor& input : inputs[i]) input = input.to(cpu);
    for (const Tensor& expected : cases[i].function(inputs[i])) {
      const Tensor difference = amax(abs((result++)->to(cpu) - expected)) / amax(abs(expected));
      fmt::print("{:42} differs by {:.1e}\n", cases[i].name, difference.item());
    }
    inputs[i].clear();
  }
}

void time_signal_case(const SignalCase& timed) {
  const Tensors inputs = inputs_of(timed);
  int64_t bytes = 0;
  const auto count = [&](const Tensors& tensors) {
    for (const Tensor& tensor : tensors) bytes += 4 * tensor.numel();
    return tensors;
  };
  Program program([&](const Tensors& /*none*/) { return count(timed.function(count(inputs))); });
  seconds_for(program, 1);
  const auto runs = std::clamp<int64_t>(static_cast<int64_t>(0.01 / seconds_for(program, 1)), 1, 1000);
  double best = 1e9;
  for (int i = 0; i < 3; ++i) best = std::min(best, seconds_for(program, runs) / static_cast<double>(runs));
  fmt::print("{:42} {:10.1f} us {:6.0f} GB/s {:3} dispatches\n", timed.name, best * 1e6,
             static_cast<double>(bytes) / best / 1e9, program.dispatches());
  std::fflush(stdout);
}

}  // namespace
}  // namespace rondo

int main(int argc, char** argv) try {
  std::vector<std::string> prefixes(argv + 1, argv + argc);
  const bool checks = std::erase(prefixes, "--check") > 0;
  std::vector<rondo::SignalCase> cases = rondo::signal_cases();
  std::erase_if(cases, [&](const rondo::SignalCase& other) {
    const auto chooses = [&](const std::string& prefix) { return other.name.starts_with(prefix); };
    return !prefixes.empty() && std::ranges::none_of(prefixes, chooses);
  });
  fmt::print("{}\n", rondo::Device::get_default().info().name);
  if (checks) {
    rondo::check_signal_cases(cases);
  } else {
    for (const rondo::SignalCase& timed : cases) rondo::time_signal_case(timed);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
