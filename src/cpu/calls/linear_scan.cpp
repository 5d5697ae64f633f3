// A line is a block of channels, followed through time. A few long lines are cut into chunks: a first pass
// finds what each chunk does to a state, and the second starts each from the state that those before it give.
#include "graph/calls/linear_scan.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "cpu/calls/calls.h"
#include "cpu/calls/word_operands.h"

namespace rondo::cpu {
namespace {

// One channel's steps. A float is carried in f64, so a long sum loses nothing.
template <typename Element, typename Carried>
Carried scan_channel(Carried state, const Word* a, const Word* x, Word* h, int64_t stride, int64_t steps) {
  const auto at = [stride](const Word* words, int64_t t) {
    return Carried{std::bit_cast<Element>(words[t * stride])};
  };
  const auto run = [&](const auto& step) {
    for (int64_t t = 0; t < steps; ++t) {
      state = step(t);
      h[t * stride] = std::bit_cast<Word>(static_cast<Element>(state));
    }
  };
  if (a == nullptr) {
    run([&](int64_t t) { return state + at(x, t); });
  } else if (x == nullptr) {
    run([&](int64_t t) { return state * at(a, t); });
  } else {
    run([&](int64_t t) { return state * at(a, t) + at(x, t); });
  }
  return state;
}

template <typename Element, typename Carried>
class LinearScanKernel final : public Kernel {
 public:
  LinearScanKernel(const CallStep& step, Context& context)
      : call_(step.parameters<graph::LinearScan>()),
        narrow_(call_.inner < kLeastVectorised),
        width_(std::min(call_.inner, kMostChannels)),
        blocks_(ceil_div(call_.inner, width_)),
        stride_(narrow_ ? width_ : round_up(width_, kMaxLanes)),
        // They depend on the shape alone, so that results do not depend on the number of threads.
        chunks_(call_.outer * blocks_ >= kEnoughLines
                    ? 1
                    : std::clamp<int64_t>(call_.steps * width_ / kLeastChunk, 1, kMostChunks)),
        result_(step.results[0], kType, call_.inner, context),
        multiply_(context.routines.tiles.operation(Op::Mul, kType)),
        add_(context.routines.tiles.operation(Op::Add, kType)) {
    auto input = step.inputs.begin();
    if (call_.has_factor) factor_.emplace(*input++, kType, call_.inner, context);
    if (call_.has_term) term_.emplace(*input++, kType, call_.inner, context);
    if (call_.has_state) state_.emplace(*input, kType, call_.inner, context);
    context.reserve({.shared = chunks_ > 1 ? kEnoughLines * chunks_ * int64_t{sizeof(Effect)} : 0,
                     .per_thread = sizeof(Tiles)});
  }

  void run(Team& team) const override {
    const int64_t lines = call_.outer * blocks_;
    if (narrow_ && call_.steps * width_ <= kTile / 2) return run_short_lines(team);
    Effect* effects = team.shared<Effect>();
    const auto each_chunk = [&](const auto& body) {
      team.run_ranges(lines * chunks_, 4 * call_.steps / chunks_ * width_,
                      [&](int64_t first, int64_t count, const Worker& worker) {
                        for (int64_t i = first; i < first + count; ++i)
                          body(i / chunks_, i % chunks_, worker);
                      });
    };
    if (chunks_ > 1) {
      each_chunk([&](int64_t line, int64_t chunk, const Worker& worker) {
        if (chunk + 1 < chunks_) summarise(line, chunk, worker, effects[line * chunks_ + chunk]);
      });
    }
    each_chunk([&](int64_t line, int64_t chunk, const Worker& worker) {
      scan(line, chunk, worker, {effects + line * chunks_, static_cast<size_t>(chunk)});
    });
  }

 private:
  static constexpr DType kType = std::is_floating_point_v<Element> ? DType::F32 : DType::I32;
  static constexpr int64_t kTile = 2048;
  static constexpr int64_t kLeastVectorised = 8;
  static constexpr int64_t kMostChannels = 128;
  static constexpr int64_t kEnoughLines = 8;
  static constexpr int64_t kLeastChunk = 1 << 16;  // Elements.
  static constexpr int64_t kMostChunks = 64;

  using Channels = std::array<Carried, kMostChannels>;

  // A chunk takes the state h to factor * h + term.
  struct Effect {
    Channels factor, term;
  };

  struct Tiles {
    Word a[kTile], x[kTile], h[kTile + kMaxLanes], states[kTile];
  };

  static Tiles& tiles_of(const Worker& worker) { return *reinterpret_cast<Tiles*>(worker.scratch); }

  Strided<const Word> read(const std::optional<WordReader>& input, const Region& region, const Worker& worker,
                           Word* spare) const {
    return input ? input->read(region, worker, spare, stride_) : Strided<const Word>{};
  }

  Carried first_state(Strided<const Word> given, int64_t at) const {
    return given.data != nullptr ? std::bit_cast<Element>(given.data[at]) : call_.has_term ? 0 : 1;
  }

  // Takes rows [first, first + steps) of the tiles, for one channel.
  Carried advance_channel(Carried state, Strided<const Word> a, Strided<const Word> x, Word* h, int64_t first,
                          int64_t steps, int64_t channel) const {
    const int64_t at = (call_.reverse ? first + steps - 1 : first) * width_ + channel;
    return scan_channel<Element>(state, a.data == nullptr ? nullptr : a.data + at,
                                 x.data == nullptr ? nullptr : x.data + at, h + at,
                                 call_.reverse ? -width_ : width_, steps);
  }

  // Takes the steps of a tile, and leaves their results in tiles.h.
  void advance(Channels& state, Strided<const Word> a, Strided<const Word> x, const Region& region,
               Tiles& tiles) const {
    if (narrow_) {
      for (int64_t j = 0; j < width_; ++j)
        state[j] = advance_channel(state[j], a, x, tiles.h, 0, region.rows, j);
      return;
    }
    for (int64_t j = 0; j < region.columns; ++j)
      tiles.states[j] = std::bit_cast<Word>(static_cast<Element>(state[j]));
    const Word* previous = tiles.states;
    for (int64_t step = 0; step < region.rows; ++step) {
      const int64_t t = call_.reverse ? region.rows - 1 - step : step;
      Word* h = tiles.h + t * stride_;
      for (const auto& [input, operation] : {std::pair(a, multiply_), std::pair(x, add_)}) {
        if (input.data == nullptr) continue;
        const Operand arguments[] = {{previous}, {input.data + t * input.row_stride}, {}};
        operation(arguments, region.columns, h);
        previous = h;
      }
    }
    for (int64_t j = 0; j < region.columns; ++j) state[j] = std::bit_cast<Element>(previous[j]);
  }

  Region channels_of(int64_t line) const {
    const int64_t column = line % blocks_ * width_;
    return {line / blocks_, 1, column, std::min(width_, call_.inner - column)};
  }

  // Calls visit(region, a, x) for each tile of a chunk, in the order of the scan.
  template <typename Visit>
  void each_tile(int64_t line, int64_t chunk, const Worker& worker, const Visit& visit) const {
    Tiles& tiles = tiles_of(worker);
    Region region = channels_of(line);
    const int64_t first_row = region.row * call_.steps;
    const int64_t end = call_.steps * (chunk + 1) / chunks_;
    for (int64_t step = call_.steps * chunk / chunks_; step < end; step += region.rows) {
      region.rows = std::min(kTile / stride_, end - step);
      region.row = first_row + (call_.reverse ? call_.steps - step - region.rows : step);
      visit(region, read(factor_, region, worker, tiles.a), read(term_, region, worker, tiles.x));
    }
  }

  void summarise(int64_t line, int64_t chunk, const Worker& worker, Effect& effect) const {
    effect.factor.fill(1);
    effect.term.fill(0);
    each_tile(line, chunk, worker, [&](const Region& region, Strided<const Word> a, Strided<const Word> x) {
      if (call_.has_term) advance(effect.term, a, x, region, tiles_of(worker));
      if (!call_.has_factor) return;
      advance(effect.factor, a, {}, region, tiles_of(worker));
      // Decaying products would pass through the subnormal numbers, which some processors take slowly.
      if constexpr (kType == DType::F32) {
        for (Carried& factor : effect.factor)
          factor = std::abs(factor) < std::numeric_limits<float>::min() ? 0 : factor;
      }
    });
  }

  void scan(int64_t line, int64_t chunk, const Worker& worker, std::span<const Effect> earlier) const {
    Tiles& tiles = tiles_of(worker);
    const Region channels = channels_of(line);
    const Strided<const Word> given = read(state_, channels, worker, tiles.x);
    Channels state;
    for (int64_t j = 0; j < channels.columns; ++j) {
      state[j] = first_state(given, j);
      for (const Effect& effect : earlier) state[j] = effect.factor[j] * state[j] + effect.term[j];
    }
    each_tile(line, chunk, worker, [&](const Region& region, Strided<const Word> a, Strided<const Word> x) {
      advance(state, a, x, region, tiles);
      result_.write(region, worker, {tiles.h, stride_});
    });
  }

  // Several whole lines to a tile.
  void run_short_lines(Team& team) const {
    const int64_t tile_lines = kTile / (call_.steps * width_);
    team.run_ranges(
        call_.outer, 4 * call_.steps * width_, [&](int64_t first, int64_t count, const Worker& worker) {
          Tiles& tiles = tiles_of(worker);
          for (int64_t line = first; line < first + count; line += tile_lines) {
            const int64_t lines = std::min(tile_lines, first + count - line);
            const Region region = {line * call_.steps, lines * call_.steps, 0, width_};
            const Strided<const Word> a = read(factor_, region, worker, tiles.a);
            const Strided<const Word> x = read(term_, region, worker, tiles.x);
            const Strided<const Word> given = read(state_, {line, lines, 0, width_}, worker, tiles.states);
            for (int64_t i = 0; i < lines; ++i) {
              for (int64_t j = 0; j < width_; ++j)
                advance_channel(first_state(given, i * width_ + j), a, x, tiles.h, i * call_.steps,
                                call_.steps, j);
            }
            result_.write(region, worker, {tiles.h, width_});
          }
        });
  }

  const graph::LinearScan& call_;
  bool narrow_;  // The channels are too few for vectors.
  int64_t width_;
  int64_t blocks_;
  int64_t stride_;  // Between the steps of a tile.
  int64_t chunks_;
  std::optional<WordReader> factor_, term_, state_;
  WordWriter result_;
  Elementwise multiply_, add_;
};

}  // namespace

std::unique_ptr<Kernel> make_linear_scan(const CallStep& step, Context& context) {
  if (step.call->results[0].type == DType::F32)
    return make_kernel<LinearScanKernel<float, double>>(step, context);
  return make_kernel<LinearScanKernel<Word, Word>>(step, context);
}

}  // namespace rondo::cpu
