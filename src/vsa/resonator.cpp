// Resonator networks (Frady, Kent, Olshausen and Sommer, 2020). They work on floats, whatever the kind.
#include "search/metrics.h"
#include "vsa/common.h"

namespace rondo::vsa {
namespace {

// Returns the number of factors.
int64_t check_domains(std::string_view op, const Hypervectors& x, const Hypervectors& domains) {
  check_alike(op, x, domains);
  if (domains.data().dim() != 3 || domains.data().numel() == 0)
    fail("{}: expected domains [factors, count], got {}", op, described(domains));
  return domains.data().size(0);
}

// How much x resembles each entry of one factor's codebook, once the other estimates are unbound from it.
Tensor evidence_for(size_t factor, Hypervectors x, const std::vector<Hypervectors>& estimates,
                    const Hypervectors& codebook) {
  for (size_t other = 0; other < estimates.size(); ++other) {
    if (other != factor) x = unbind(x, estimates[other]);
  }
  return dot_similarity(x, codebook);
}

// Any two block codes have a positive product, and that common part would drown the differences.
Tensor above_the_least(const Tensor& evidence) {
  const Tensor excess = evidence - amin(evidence, -1, true);
  return where(amax(excess, -1, true) == 0, 1, excess);
}

Hypervectors estimate_from(const Tensor& evidence, const Hypervectors& codebook) {
  const Tensor weights = has_blocks(codebook.model()) ? above_the_least(evidence) : evidence;
  return normalize(like(codebook, linear_in_f32(weights, codebook.data().transpose(0, 1))));
}

std::vector<Hypervectors> floats_along(const Hypervectors& x, int axis) {
  const Hypervectors floats = as_floats(x);
  std::vector<Hypervectors> parts;
  for (int64_t i = 0; i < x.data().size(axis); ++i) parts.push_back(floats.select(axis, i));
  return parts;
}

}  // namespace

Hypervectors resonator(const Hypervectors& x, const Hypervectors& estimates, const Hypervectors& domains) {
  constexpr std::string_view kOp = "resonator";
  const int64_t factors = check_domains(kOp, x, domains);
  check_alike(kOp, x, estimates);
  if (check_set(kOp, estimates) != factors)
    fail("{}: there are {} domains, but the estimates are {}", kOp, factors, described(estimates));
  check_pair(kOp, x, estimates.select(-2, 0));

  const Hypervectors target = as_floats(x);
  const std::vector<Hypervectors> codebooks = floats_along(domains, 0);
  const std::vector<Hypervectors> current = floats_along(estimates, -2);
  std::vector<Hypervectors> next;
  next.reserve(factors);
  for (size_t i = 0; i < codebooks.size(); ++i)
    next.push_back(estimate_from(evidence_for(i, target, current, codebooks[i]), codebooks[i]));
  return narrowed(convert(stack(next, -2), x.model()), estimates);
}

Matches factorize(const Hypervectors& x, const Hypervectors& domains, int64_t iterations) {
  constexpr int64_t kMostSteps = 10000;  // They are unrolled.
  const int64_t factors = check_domains("factorize", x, domains);
  if (iterations < 1 || iterations > kMostSteps / factors) {
    fail("factorize: {} factors take from 1 to {} iterations, got {}; for more, replay `resonator`", factors,
         kMostSteps / factors, iterations);
  }

  const NoGrad no_grad;
  const Hypervectors given = as_floats(x);
  const Hypervectors target = narrowed(like(given, search::ScaledRows(given.data()).rows), given);
  const std::vector<Hypervectors> codebooks = floats_along(domains, 0);
  std::vector<Hypervectors> estimates = floats_along(normalize(multibundle(as_floats(domains))), 0);
  std::vector<Tensor> evidence(factors);
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    for (size_t i = 0; i < codebooks.size(); ++i) {
      evidence[i] = evidence_for(i, target, estimates, codebooks[i]);
      estimates[i] = estimate_from(evidence[i], codebooks[i]);
    }
  }

  // Negating two factors leaves their binding as it is, so the network may settle on either sign.
  const Tensor indices = argmax(abs(rondo::stack(evidence, -2)), -1);
  for (int64_t i = 0; i < factors; ++i) estimates[i] = codebooks[i].index_select(0, indices.select(-1, i));
  return {rondo::cosine_similarity(target.data(), multibind(stack(estimates, -2)).data(), -1), indices};
}

}  // namespace rondo::vsa
