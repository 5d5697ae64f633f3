#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "cpu/interpreter.h"
#include "cpu/kernel.h"

namespace rondo::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Settings {
  float temperature, top_k, top_p, min_p, u;
};

// Orders as the score does.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // The two zeros tie.
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

// The columns still in the draw, in order.
struct Candidates {
  float* scores;
  float* weights;
  int32_t* columns;
  int64_t count = 0;

  template <typename Predicate>
  void keep(const Predicate& wanted) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!wanted(i)) continue;
      scores[kept] = scores[i];
      weights[kept] = weights[i];
      columns[kept++] = columns[i];
    }
    count = kept;
  }

  // Keeps the fewest largest whose mass reaches `target`, and their ties. It finds the rank of the last one a
  // byte at a time, from a histogram of the mass.
  template <typename Mass>
  void keep_largest(double target, const Mass& mass) {
    uint32_t least = 0;
    double above = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      std::array<double, 256> histogram = {};
      uint32_t digit = 0;
      uint32_t lowest = 255;
      for (int64_t i = 0; i < count; ++i) {
        const uint32_t rank = rank_of(scores[i]);
        if (rank < least || (rank - least) >> shift > 255) continue;
        const uint32_t bin = (rank - least) >> shift;
        histogram[bin] += mass(i);
        digit = std::max(digit, bin);
        lowest = std::min(lowest, bin);
      }
      while (digit > lowest && above + histogram[digit] < target) above += histogram[digit--];
      least |= digit << shift;
      keep([&](int64_t i) { return rank_of(scores[i]) >= least; });
    }
  }

  double total_weight() const {
    double total = 0;
    for (int64_t i = 0; i < count; ++i) total += weights[i];
    return total;
  }
};

class Sampler final : public Kernel {
 public:
  Sampler(const SampleStep& step, Context& context)
      : routines_(context.routines.tiles),
        rows_(step.before.rows),
        columns_(step.before.columns),
        stride_(round_up(columns_, kMaxLanes)),
        before_(step.before, context),
        settings_(context.address<float>(step.settings)),
        choices_(context.address<int32_t>(step.choice)),
        log_probabilities_(context.address<float>(step.log_probability)) {
    context.reserve({.per_thread = 4 * stride_ * int64_t{sizeof(float)}});
  }

  void run(Team& team) const override {
    team.run_ranges(rows_, 4 * columns_, [&](int64_t first, int64_t count, const Worker& worker) {
      for (int64_t row = first; row < first + count; ++row) sample(row, worker);
    });
  }

 private:
  // NaN if any is.
  float largest_of(const float* values, int64_t count) const {
    Word largest = 0;
    routines_.reducer(Reduction::Max, DType::F32)(reinterpret_cast<const Word*>(values), 1, count, &largest);
    return std::bit_cast<float>(largest);
  }

  void sample(int64_t row, const Worker& worker) const {
    float* scores = worker.scratch;
    float* logits = scores + stride_;
    float* weights = logits + stride_;
    before_.stream_rows(row, 1, worker, [&](const Region& tile, int result, const float* values) {
      std::copy_n(values, tile.columns, scores + result * stride_ + tile.column);
    });
    const float best = largest_of(scores, columns_);
    const float best_logit = largest_of(logits, columns_);
    if (!std::isfinite(best) || std::isnan(best_logit) || best_logit == kInfinity) {
      choices_[row] = -1;
      log_probabilities_[row] = std::numeric_limits<float>::quiet_NaN();
      return;
    }
    const Settings settings = reinterpret_cast<const Settings*>(settings_)[row];
    const int64_t choice =
        settings.temperature > 0
            ? draw({scores, weights, reinterpret_cast<int32_t*>(weights + stride_)}, best, settings)
            : std::find(scores, scores + columns_, best) - scores;
    const double total = routines_.exponentiate(logits, columns_, best_logit, 1, weights);
    choices_[row] = static_cast<int32_t>(choice);
    log_probabilities_[row] = static_cast<float>(double{logits[choice]} - best_logit - std::log(total));
  }

  // A score that at least k reach: the least of the maxima of k runs.
  float floor_of_top(const float* scores, int64_t k) const {
    const int64_t length = columns_ / k;
    float floor = kInfinity;
    for (int64_t i = 0; i < k; ++i) floor = std::min(floor, largest_of(scores + i * length, length));
    return floor;
  }

  int64_t draw(Candidates candidates, float best, const Settings& settings) const {
    const bool limited = settings.top_k >= 1 && settings.top_k < static_cast<float>(columns_);
    const int64_t k = limited ? static_cast<int64_t>(settings.top_k) : columns_;
    const float floor = std::max(limited ? floor_of_top(candidates.scores, k) : -kInfinity,
                                 std::numeric_limits<float>::lowest());
    for (int32_t column = 0; column < columns_; ++column) {
      if (candidates.scores[column] < floor) continue;
      candidates.scores[candidates.count] = candidates.scores[column];
      candidates.columns[candidates.count++] = column;
    }
    if (limited) candidates.keep_largest(static_cast<double>(k), [](int64_t) { return 1.0; });

    const float* weights = candidates.weights;
    const double total = routines_.exponentiate(candidates.scores, candidates.count, best,
                                                settings.temperature, candidates.weights);
    // The other filter can go first, since this one's target is already fixed. The best, of weight 1, stays.
    if (settings.min_p > 0)
      candidates.keep([&](int64_t i) { return weights[i] >= std::min(settings.min_p, 1.0F); });
    if (settings.top_p < 1)
      candidates.keep_largest(settings.top_p * total, [&](int64_t i) { return weights[i]; });

    const double target = settings.u * candidates.total_weight();
    double sum = 0;
    int64_t chosen = 0;
    for (int64_t i = 0; i < candidates.count && sum <= target; ++i) {
      sum += weights[i];
      if (weights[i] > 0) chosen = i;
    }
    return candidates.columns[chosen];
  }

  const TileRoutines& routines_;
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  Interpreter before_;
  const float* settings_;
  int32_t* choices_;
  float* log_probabilities_;
};

}  // namespace

std::unique_ptr<Kernel> make_sampler(const SampleStep& step, Context& context) {
  return std::make_unique<Sampler>(step, context);
}

}  // namespace rondo::cpu
