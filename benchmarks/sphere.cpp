// Times spherical-harmonic transforms and a model's steps on the default device, which RONDO_DEVICE chooses.
// It reads no file. sphere.py runs it, and times ducc0 beside it.
//
//   bench_sphere [--threads N] [--profile] [LMAX...]
//
// A round trip is one replay of a synthesis that stores its field, and of the analysis of that field.

#include "rondo/sphere.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>
#include <vector>

#include "base/fail.h"
#include "base/parallel.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "rondo/sphere_simulation.h"

namespace rondo::sphere {
namespace {

constexpr const char* kSchnakenberg = R"(
function [U, V, u, v] = init(noise, a, b)
  u = a + b + noise;
  v = b / (a + b)^2 + 0 * noise;
  U = analys(u);
  V = analys(v);
end

function [Un, Vn, u, v] = step(U, V, lam, a, b, D1, D2, dt)
  u = synth(U);
  v = synth(V);
  growth = u .* u .* v;
  Un = (U + dt * analys(a - u + growth)) ./ (1 + dt * D1 * lam);
  Vn = (V + dt * analys(b - growth)) ./ (1 + dt * D2 * lam);
end
)";

// Seconds for each repeat in the best of several batches. Those on a GPU are long enough to hide the wait at
// their end, and those on the CPU short enough that some are not interrupted.
double best_seconds(const std::function<void(int64_t)>& repeat) {
  const Device device = Device::get_default();
  const auto seconds_for = [&](int64_t count) {
    const auto start = std::chrono::steady_clock::now();
    repeat(count);
    device.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const double batch_seconds = device.info().kind == DeviceKind::Cpu ? 0.002 : 0.05;
  int64_t count = 1;
  seconds_for(count);
  while (seconds_for(count) < batch_seconds / 2) count *= 2;
  double best = INFINITY, spent = 0;
  for (int batches = 0; batches < 5 || spent < 0.5; ++batches) {
    const double seconds = seconds_for(count);
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best / static_cast<double>(count);
}

// The sum of squares over all orders, of which the negative ones mirror the positive.
double spectrum_power(const Grid& grid, const Tensor& spectrum) {
  const Tensor squares = spectrum * spectrum;
  return (2 * sum(squares) - sum(squares.slice(0, 0, grid.lmax() + 1))).item();
}

void time_round_trip(const Grid& grid, bool profile) {
  Tensor spectrum = randn({grid.nlm(), 2});
  spectrum.slice(0, 0, grid.lmax() + 1).select(1, 1).fill_(0);
  Tensor field = zeros({grid.nlat(), grid.nphi()});
  Tensor result = zeros({grid.nlm(), 2});
  Program program = compile([&] {
    const Tensor values = synth(grid, spectrum);
    field.copy_(values);
    result.copy_(analys(grid, values));
  });
  program.run();

  const double power = spectrum_power(grid, spectrum);
  const double error = std::sqrt(spectrum_power(grid, result - spectrum) / power);
  const double field_error = 4 * std::numbers::pi * area_mean(grid, field * field).item() / power - 1;
  const double tolerance = 2e-7 * static_cast<double>(std::max<int64_t>(grid.lmax(), 15));
  if (!(error <= tolerance && std::abs(field_error) <= 2 * tolerance))
    fail("lmax {}: the round trip is off by {:.1e}, and the field's power by {:.1e}", grid.lmax(), error,
         field_error);

  const double seconds = best_seconds([&](int64_t count) { program.run(count); });
  fmt::print("round trip    lmax {:4}  {:10.1f} us  {:2} dispatches  error {:.1e}\n", grid.lmax(),
             seconds * 1e6, program.dispatches(), error);
  for (const StepTime& step : profile ? program.profile() : std::vector<StepTime>())
    fmt::print("    {:10.1f} us  {}\n", step.seconds * 1e6, step.label);
}

void time_schnakenberg(int64_t lmax) {
  Settings settings;
  settings.lmax = lmax;
  settings.values = {{"a", 0.1}, {"b", 0.9}, {"D1", 4e-4}, {"D2", 8e-3}, {"dt", 0.05}};
  Simulation simulation(Model({"schnakenberg.m", kSchnakenberg}), settings);
  const double seconds = best_seconds([&](int64_t count) { simulation.run(count); });
  // The reactions keep the mean of u near a + b.
  if (const double mean = simulation.statistics("u").mean; !(std::abs(mean - 1) < 0.1))
    fail("lmax {}: the mean of u is {} after {} steps", lmax, mean, simulation.step());
  fmt::print("schnakenberg  lmax {:4}  {:10.1f} us  {:2} dispatches  {:.1f} steps/s\n", lmax, seconds * 1e6,
             simulation.dispatches(), 1 / seconds);
}

void run_benchmark(std::vector<std::string> arguments) {
  const bool profile = std::erase(arguments, "--profile") > 0;
  std::vector<int64_t> degrees;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool threads = arguments[i] == "--threads" && i + 1 < arguments.size();
    const std::string& number = arguments[threads ? ++i : i];
    if (number.empty() || number.size() > 6 || number.find_first_not_of("0123456789") != std::string::npos)
      fail("usage: bench_sphere [--threads N] [--profile] [LMAX...]");
    threads ? set_thread_count(std::stoi(number)) : degrees.push_back(std::stoi(number));
  }
  if (degrees.empty()) degrees = {63, 127, 255, 511, 1023};

  const DeviceInfo info = Device::get_default().info();
  fmt::print("{}: {}{}\n", info.id, info.name,
             info.kind == DeviceKind::Cpu ? fmt::format(", threads: {}", thread_count()) : "");
  for (const int64_t lmax : degrees) time_round_trip(Grid(lmax), profile);
  for (const int64_t lmax : degrees) time_schnakenberg(lmax);
}

}  // namespace
}  // namespace rondo::sphere

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  rondo::sphere::run_benchmark({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
