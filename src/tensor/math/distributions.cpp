// Random numbers beyond the uniform and the normal.
#include "base/fail.h"
#include "base/powers_of_two.h"
#include "rondo/math.h"
#include "rondo/scan.h"
#include "rondo/sorting.h"
#include "tensor/access.h"
#include "tensor/widening.h"

namespace rondo {
namespace {

// Each class arrives after an exponential time, at the rate of its weight. The first `count` are drawn.
Tensor draw_by_race(const Tensor& weights, int64_t count) {
  const Tensor time = maximum(-log1p(-rand(weights.shape(), weights.device())), 0x1p-26);
  const Tensor earliness = log(weights) - log(time);
  const Tensor chosen = count == 1 ? argmax(earliness, -1, true) : topk(earliness, count).indices;
  return where(gather(weights, -1, chosen) > 0, chosen, -1);
}

// Bisects the running sums. With the zeros sorted last, no rounding of those sums can choose one.
Tensor draw_by_search(const Tensor& weights, int64_t count) {
  const Sorted sorted = sort(weights, -1, true);
  const Tensor sums = cumsum(sorted.values, -1);
  const Tensor last = sum(weights > 0, -1, true) - 1;
  Shape shape = weights.shape();
  shape.back() = count;
  const Tensor target = rand(shape, weights.device()) * sums.select(-1, -1).unsqueeze(-1);
  Tensor place = zeros(shape, DType::I64, weights.device());
  for (int64_t step = power_of_two_up_to(weights.size(-1)); step > 0; step /= 2) {
    const Tensor next = place + step;
    place = where((next <= last) & (gather(sums, -1, next - 1) <= target), next, place);
  }
  return where(last >= 0, gather(sorted.indices, -1, place), -1);
}

}  // namespace

// floor(range * f) for a fraction f of 48 bits, by long multiplication in digits of 16.
Tensor randint(int64_t low, int64_t high, Shape shape, const Device& device) {
  if (low >= high) fail("randint: there is no integer in [{}, {})", low, high);
  if (low < INT32_MIN || high - 1 > INT32_MAX)
    fail("randint: [{}, {}) does not fit the 32 bits that a device gives an integer", low, high);
  const int64_t range = high - low;
  Tensor carry = zeros({}, DType::U32, device);
  for (int place = 0; place < 3; ++place) {
    const Tensor digit = (rand(shape, device) * 0x10000).to(DType::U32);
    carry = digit * (range >> 16) + ((digit * (range & 0xFFFF) + (carry & 0xFFFF)) >> 16) + (carry >> 16);
  }
  return (carry + static_cast<uint32_t>(low)).to(DType::I64);
}

Tensor randperm(int64_t count, const Device& device) {
  if (count < 0) fail("randperm: the count is {}, but must not be negative", count);
  return argsort(randint(INT32_MIN, int64_t{INT32_MAX} + 1, {count}, device));
}

Tensor bernoulli(const Tensor& probability) {
  check_float("bernoulli", probability);
  return (rand(probability.shape(), probability.device()) < probability).to(probability.dtype());
}

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement) {
  check_float("multinomial", weights);
  if (weights.dim() == 0 || weights.size(-1) == 0 || count < 1 ||
      (!replacement && count > weights.size(-1))) {
    fail("multinomial: cannot draw {} {} replacement from weights {}", count,
         replacement ? "with" : "without", to_string(weights.shape()));
  }
  const Tensor wide = widen(weights.detach());
  const Tensor chosen = replacement && count > 1 ? draw_by_search(wide, count) : draw_by_race(wide, count);
  return where(all(isfinite(wide) & (wide >= 0), {-1}, true), chosen, -1);
}

}  // namespace rondo
