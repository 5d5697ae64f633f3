#pragma once

#include <cstdint>
#include <vector>

#include "cpu/routines.h"
#include "graph/calls/convolution.h"

namespace rondo::cpu {

// How a convolution's result reads its source along one axis, with every stride turned into phases. Position
// j of a result phase is element j * result_step + phase. A tap makes it read position j + shift of one of
// the source's phases.
struct WindowAxis {
  struct Tap {
    int64_t index = 0;
    int64_t plane = 0;  // Into source_phases.
    int64_t shift = 0;  // From `lowest`.
  };

  // From x to y, or `backward` from y to x. Taps that reach only padding are left out.
  WindowAxis(const graph::Convolution::Axis& axis, bool backward);

  int64_t positions() const { return (result_size + result_step - 1) / result_step; }

  int64_t source_size, source_step;
  int64_t result_size, result_step;
  std::vector<int64_t> source_phases;
  std::vector<std::vector<Tap>> taps;  // For each result phase.
  int64_t lowest = 0;
  int64_t reach = 0;  // From the lowest shift to the highest.
};

// A band of lines of the source's channels, padded and split by phase, so that each tap is one offset for all
// the pixels. Pixel (p, q) of the band's result reads at p * pitch() + q.
class Window {
 public:
  // Bands are no larger than suits the cache for this many channels.
  Window(const graph::Convolution& c, bool backward, int64_t channels);

  const WindowAxis& down() const { return down_; }
  const WindowAxis& across() const { return across_; }
  int64_t pitch() const { return pitch_; }
  int64_t band_lines() const { return band_lines_; }
  int64_t bands() const { return (down_.positions() + band_lines_ - 1) / band_lines_; }
  int64_t words(int64_t channels) const;

  // For a result phase. Each term's `a` is its weight, with channels `weight_stride` apart, and `b` its
  // offset.
  std::vector<Term> terms(int64_t down_phase, int64_t across_phase, int64_t channels,
                          int64_t weight_stride) const;

  void fill(const float* source, int64_t channels, int64_t band, float* window) const;

 private:
  WindowAxis down_, across_;
  int64_t across_taps_;
  int64_t pitch_;
  int64_t planes_;  // Of a channel.
  int64_t band_lines_ = 0;
  int64_t plane_words_ = 0;
};

}  // namespace rondo::cpu
