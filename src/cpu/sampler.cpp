#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "cpu/interpreter.h"
#include "cpu/kernel.h"

namespace rondo::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();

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

constexpr int64_t kPiece = Interpreter::kTileSize;
constexpr int64_t kRun = 64;

// What all threads together learn of a row, so that the draw itself reads little of it.
struct Piece {
  float scores[kPiece];
  float run_maxima[kPiece / kRun];  // Of the scores.
  float best_logit;
  float logit_weight;  // The sum of exp(logit - best_logit).
};

class Sampler final : public Kernel {
 public:
  Sampler(const SampleStep& step, Context& context)
      : routines_(context.routines.tiles),
        maximum_(routines_.reducer(Reduction::Max, DType::F32)),
        rows_(step.before.rows),
        columns_(step.before.columns),
        pieces_(ceil_div(columns_, kPiece)),
        before_(step.before, context),
        settings_(context.address<float>(step.settings)),
        choices_(context.address<int32_t>(step.choice)),
        log_probabilities_(context.address<float>(step.log_probability)) {
    context.reserve({.shared = rows_ * pieces_ * int64_t{sizeof(Piece)},
                     .per_thread = 3 * pieces_ * kPiece * int64_t{sizeof(float)}});
  }

  void run(Team& team) const override {
    auto* pieces = team.shared<Piece>();
    team.run_ranges(rows_ * pieces_, before_.cycles(kPiece) + kPiece,
                    [&](int64_t first, int64_t count, const Worker& worker) {
                      for (int64_t i = first; i < first + count; ++i)
                        survey(i / pieces_, i % pieces_ * kPiece, pieces[i], worker);
                    });
    team.run_ranges(rows_, columns_, [&](int64_t first, int64_t count, const Worker& worker) {
      for (int64_t row = first; row < first + count; ++row)
        sample(row, std::span(pieces + row * pieces_, pieces_), worker);
    });
  }

 private:
  // NaN if any is.
  void find_maxima(const float* values, int64_t rows, int64_t columns, float* out) const {
    maximum_(reinterpret_cast<const Word*>(values), rows, columns, reinterpret_cast<Word*>(out));
  }

  void survey(int64_t row, int64_t column, Piece& piece, const Worker& worker) const {
    const int64_t count = std::min(kPiece, columns_ - column);
    before_.stream({row, 1, column, count}, worker, [&](const Region&, int result, const float* values) {
      if (result == 0) {
        std::fill(std::copy_n(values, count, piece.scores), std::end(piece.scores), -kInfinity);
        find_maxima(piece.scores, kPiece / kRun, kRun, piece.run_maxima);
      } else {
        find_maxima(values, 1, count, &piece.best_logit);
        piece.best_logit = std::max(piece.best_logit, kLowest);
        piece.logit_weight =
            static_cast<float>(routines_.exponentiate(values, count, piece.best_logit, 1, worker.scratch));
      }
    });
  }

  void sample(int64_t row, std::span<const Piece> pieces, const Worker& worker) const {
    float best = -kInfinity;
    float best_logit = kLowest;
    bool valid = true;
    for (const Piece& piece : pieces) {
      for (const float score : piece.run_maxima) {
        best = std::max(best, score);
        valid = valid && score < kInfinity;
      }
      best_logit = std::max(best_logit, piece.best_logit);
      valid = valid && piece.best_logit < kInfinity;
    }
    if (!valid || best == -kInfinity) {
      choices_[row] = -1;
      log_probabilities_[row] = std::numeric_limits<float>::quiet_NaN();
      return;
    }

    const Settings settings = reinterpret_cast<const Settings*>(settings_)[row];
    const int64_t choice = settings.temperature > 0 ? draw(pieces, best, settings, worker)
                                                    : gather(pieces, best, worker).columns[0];
    choices_[row] = static_cast<int32_t>(choice);

    double total = 0;
    for (const Piece& piece : pieces)
      total += piece.logit_weight * std::exp(double{piece.best_logit} - best_logit);
    before_.stream({row, 1, choice, 1}, worker, [&](const Region&, int result, const float* logit) {
      if (result == 1)
        log_probabilities_[row] = static_cast<float>(double{*logit} - best_logit - std::log(total));
    });
  }

  // The columns whose score reaches `floor`.
  Candidates gather(std::span<const Piece> pieces, float floor, const Worker& worker) const {
    const int64_t capacity = pieces_ * kPiece;
    Candidates found = {worker.scratch, worker.scratch + capacity,
                        reinterpret_cast<int32_t*>(worker.scratch + 2 * capacity)};
    for (int64_t first = 0; first < columns_; first += kRun) {
      const Piece& piece = pieces[first / kPiece];
      if (piece.run_maxima[first % kPiece / kRun] < floor) continue;
      for (int64_t i = 0; i < kRun; ++i) {
        const float score = piece.scores[first % kPiece + i];
        if (score < floor) continue;
        found.scores[found.count] = score;
        found.columns[found.count++] = static_cast<int32_t>(first + i);
      }
    }
    return found;
  }

  // A finite score that the k largest reach, unless they are minus infinity.
  static float floor_of_top(std::span<const Piece> pieces, int64_t k, float* maxima) {
    if (k > std::ssize(pieces) * kPiece / kRun) return kLowest;
    float* end = maxima;
    for (const Piece& piece : pieces) end = std::ranges::copy(piece.run_maxima, end).out;
    std::nth_element(maxima, maxima + k - 1, end, std::greater());
    return std::max(maxima[k - 1], kLowest);
  }

  int64_t draw(std::span<const Piece> pieces, float best, const Settings& settings,
               const Worker& worker) const {
    const bool limited = settings.top_k >= 1 && settings.top_k < static_cast<float>(columns_);
    const int64_t k = limited ? static_cast<int64_t>(settings.top_k) : columns_;
    Candidates candidates = gather(pieces, floor_of_top(pieces, k, worker.scratch), worker);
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
  Reducer maximum_;
  int64_t rows_;
  int64_t columns_;
  int64_t pieces_;
  Interpreter before_;
  const float* settings_;
  int32_t* choices_;
  float* log_probabilities_;
};

}  // namespace

std::unique_ptr<Kernel> make_sampler(const SampleStep& step, Context& context) {
  return make_kernel<Sampler>(step, context);
}

}  // namespace rondo::cpu
