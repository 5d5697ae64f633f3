#include "tensor/fft_tables.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <list>
#include <mutex>
#include <numbers>
#include <vector>

#include "base/arithmetic.h"
#include "graph/calls/fft.h"
#include "runtime/runtime.h"

namespace rondo {
namespace {

using Complex64 = std::complex<double>;
using FftTable = std::vector<std::complex<float>>;

// The powers of a root of unity, each the product of two from short tables.
class UnitRoots {
 public:
  UnitRoots(int64_t order, bool inverse)
      : order_(order), step_(static_cast<int64_t>(std::sqrt(static_cast<double>(order))) + 1) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(order);
    for (int64_t i = 0; i < step_; ++i) {
      fine_.push_back(std::polar(1.0, angle * static_cast<double>(i)));
      coarse_.push_back(std::polar(1.0, angle * static_cast<double>(i * step_)));
    }
  }

  Complex64 operator()(int64_t power) const {
    power %= order_;
    const Complex64 root = coarse_[power / step_] * fine_[power % step_];
    // On the axes, one part must be exactly zero.
    return 4 * power % order_ == 0 ? Complex64(std::round(root.real()), std::round(root.imag())) : root;
  }

 private:
  int64_t order_;
  int64_t step_;
  std::vector<Complex64> fine_, coarse_;
};

// For a length without large prime factors.
std::vector<Complex64> host_transform(std::vector<Complex64> x) {
  const int64_t length = std::ssize(x);
  const UnitRoots root(length, false);
  std::vector<Complex64> next(length);
  int64_t done = 1;
  for (const int radix : graph::fft_radices(length)) {
    const int64_t butterflies = length / radix;
    std::vector<Complex64> matrix(size_t{1} * radix * radix);
    for (int i = 0; i < radix * radix; ++i) matrix[i] = root(butterflies * (i / radix) * (i % radix));
    std::ranges::fill(next, 0);
    for (int64_t j = 0; j < butterflies; ++j) {
      const int64_t k = j % done;
      const Complex64 turn = root(k * (butterflies / done));
      Complex64 twiddle = 1;
      for (int r = 0; r < radix; ++r, twiddle *= turn) {
        const Complex64 term = x[j + r * butterflies] * twiddle;
        for (int s = 0; s < radix; ++s) next[(j - k) * radix + k + s * done] += term * matrix[r * radix + s];
      }
    }
    x.swap(next);
    done *= radix;
  }
  return x;
}

struct FftTableKey {
  enum class Kind : uint8_t { Stages, Pass, Real, Chirp, ChirpSpectrum };

  Kind kind = Kind::Stages;
  int64_t first = 0, second = 0;
  bool inverse = false;

  bool operator==(const FftTableKey&) const = default;
};

graph::NodePtr cached_table(const Device& device, const FftTableKey& key,
                            const std::function<FftTable()>& compute) {
  constexpr size_t kMostTables = 256;
  constexpr int64_t kMostBytes = 256 * kMiB;
  struct Cache {
    std::mutex mutex;
    std::list<std::pair<FftTableKey, std::shared_ptr<graph::Memory>>> tables;  // The last used is first.
  };
  // Never destroyed, as the devices are not.
  static auto* const cache = new Cache;
  const std::scoped_lock lock(cache->mutex);
  auto& tables = cache->tables;
  const auto is_here = [&](const auto& table) { return table.second->backend.get() == &device.backend(); };
  const auto found =
      std::ranges::find_if(tables, [&](const auto& table) { return table.first == key && is_here(table); });
  if (found != tables.end()) {
    tables.splice(tables.begin(), tables, found);
    return graph::source(found->second);
  }

  const FftTable values = compute();
  const auto memory = Runtime::of(device).allocate(DType::F32, {std::ssize(values), 2});
  device.backend().write(*memory->buffer, 0, std::as_bytes(std::span(values)));
  // Another thread may be using another device, so only this one's tables are released.
  size_t count = 0;
  int64_t bytes = 0;
  tables.remove_if([&](const auto& table) {
    if (!is_here(table)) return false;
    bytes += byte_size(DType::F32, numel(table.second->shape));
    return ++count >= kMostTables || bytes > kMostBytes;
  });
  tables.emplace_front(key, memory);
  return graph::source(memory);
}

}  // namespace

graph::NodePtr stage_twiddles(const Device& device, int64_t length) {
  return cached_table(device, {FftTableKey::Kind::Stages, length}, [=] {
    const UnitRoots root(2 * length, false);
    FftTable table(2 * length + 1, 1);
    int64_t done = 1;
    for (const int radix : graph::fft_radices(length)) {
      for (int64_t i = done; i < radix * done; ++i)
        table[i] = root((i / done) * (i % done) * (2 * length / (radix * done)));
      done *= radix;
    }
    for (int64_t k = 0; k <= length; ++k) table[length + k] = root(k);
    return table;
  });
}

graph::NodePtr pass_twiddles(const Device& device, int64_t rows, int64_t columns, bool inverse) {
  return cached_table(device, {FftTableKey::Kind::Pass, rows, columns, inverse}, [=] {
    const UnitRoots root(rows * columns, inverse);
    FftTable table(rows * columns);
    for (int64_t k = 0; k < rows; ++k) {
      for (int64_t j = 0; j < columns; ++j) table[k * columns + j] = root(k * j);
    }
    return table;
  });
}

graph::NodePtr real_twiddles(const Device& device, int64_t length, bool inverse) {
  return cached_table(device, {FftTableKey::Kind::Real, length, 0, inverse}, [=] {
    const UnitRoots root(2 * length, inverse);
    FftTable table(length + 1);
    for (int64_t k = 0; k <= length; ++k) table[k] = root(k) * Complex64(0, inverse ? 1 : -1);
    return table;
  });
}

graph::NodePtr chirp(const Device& device, int64_t length, int64_t padded, bool inverse) {
  return cached_table(device, {FftTableKey::Kind::Chirp, length, padded, inverse}, [=] {
    const UnitRoots root(2 * length, inverse);
    FftTable table(padded);
    for (int64_t j = 0; j < length; ++j) table[j] = root(j * j);
    return table;
  });
}

graph::NodePtr chirp_spectrum(const Device& device, int64_t length, int64_t padded, bool inverse) {
  return cached_table(device, {FftTableKey::Kind::ChirpSpectrum, length, padded, inverse}, [=] {
    const UnitRoots root(2 * length, !inverse);
    std::vector<Complex64> wrapped(padded);
    for (int64_t j = 0; j < length; ++j)
      wrapped[j] = wrapped[(padded - j) % padded] = root(j * j) / static_cast<double>(padded);
    const std::vector<Complex64> spectrum = host_transform(std::move(wrapped));
    FftTable table(padded);
    std::ranges::transform(spectrum, table.begin(), [](Complex64 term) { return std::complex<float>(term); });
    return table;
  });
}

}  // namespace rondo
