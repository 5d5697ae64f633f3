// The Gray-Scott model on a torus: one step is compiled, and replayed 1,000 times. The feed rate is a tensor,
// so changing it halfway compiles nothing.
#include <rondo/rondo.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

namespace {

using rondo::Tensor;

constexpr int64_t kSide = 64;
constexpr int kSteps = 1000;
constexpr double kDiffusionU = 0.16;
constexpr double kDiffusionV = 0.08;
constexpr double kKill = 0.06;
constexpr double kEarlyFeed = 0.035;
constexpr double kLateFeed = 0.045;

Tensor laplacian(const Tensor& x) {
  return roll(x, 1, 0) + roll(x, -1, 0) + roll(x, 1, 1) + roll(x, -1, 1) - 4 * x;
}

struct HostFields {
  std::vector<double> u, v;
};

HostFields step_on_host(const HostFields& old, double feed) {
  HostFields next = old;
  for (int64_t row = 0; row < kSide; ++row) {
    for (int64_t column = 0; column < kSide; ++column) {
      const auto at = [&](int64_t down, int64_t right) {
        return (row + down + kSide) % kSide * kSide + (column + right + kSide) % kSide;
      };
      const int64_t cell = at(0, 0);
      const auto spread = [&](const std::vector<double>& x) {
        return x[at(1, 0)] + x[at(-1, 0)] + x[at(0, 1)] + x[at(0, -1)] - 4 * x[cell];
      };
      const double reaction = old.u[cell] * old.v[cell] * old.v[cell];
      next.u[cell] += kDiffusionU * spread(old.u) - reaction + feed * (1 - old.u[cell]);
      next.v[cell] += kDiffusionV * spread(old.v) + reaction - (feed + kKill) * old.v[cell];
    }
  }
  return next;
}

void draw(const std::vector<float>& v) {
  constexpr std::string_view kShades = " .:-=+*#%@";
  for (int64_t row = 0; row < kSide; row += 2) {
    for (int64_t column = 0; column < kSide; ++column) {
      std::putchar(kShades[std::clamp<long>(std::lround(v[row * kSide + column] * 22), 0, 9)]);
    }
    std::putchar('\n');
  }
}

}  // namespace

int main() try {
  const Tensor u = rondo::ones({kSide, kSide});
  const Tensor v = rondo::zeros({kSide, kSide});
  const Tensor feed = rondo::full({}, kEarlyFeed);
  u.slice(0, 24, 36).slice(1, 20, 40).fill_(0.5);
  v.slice(0, 24, 36).slice(1, 20, 40).copy_(0.2 + 0.1 * rondo::rand({12, 20}));

  const std::vector<float> first_u = u.to_vector();
  const std::vector<float> first_v = v.to_vector();

  rondo::Program step = rondo::compile([&] {
    const Tensor reaction = u * v * v;
    u.add_(kDiffusionU * laplacian(u) - reaction + feed * (1 - u));
    v.add_(kDiffusionV * laplacian(v) + reaction - (feed + kKill) * v);
  });
  step.run(kSteps / 2);
  feed.fill_(kLateFeed);
  step.run(kSteps / 2);
  const std::vector<float> pattern = v.to_vector();

  HostFields expected = {{first_u.begin(), first_u.end()}, {first_v.begin(), first_v.end()}};
  for (int i = 0; i < kSteps; ++i) expected = step_on_host(expected, i < kSteps / 2 ? kEarlyFeed : kLateFeed);
  int wrong = 0;
  for (size_t i = 0; i < pattern.size(); ++i) wrong += std::abs(pattern[i] - expected.v[i]) < 1e-4 ? 0 : 1;

  draw(pattern);
  std::printf("%s\n%s", v.device().info().name.c_str(), step.describe().c_str());
  std::printf("%d cells differ from the host's after %d steps\n", wrong, kSteps);
  return wrong == 0 ? 0 : 1;
} catch (const rondo::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
