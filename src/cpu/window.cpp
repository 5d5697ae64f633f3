#include "cpu/window.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace rondo::cpu {
namespace {

constexpr int64_t kWindowWords = 32 << 10;
constexpr int64_t kMostBandPixels = 1024;
constexpr int64_t kFewestBandPixels = 128;

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

WindowAxis::WindowAxis(const graph::Convolution::Axis& axis, bool backward)
    : source_size(backward ? axis.output : axis.input),
      source_step(backward ? 1 : axis.stride),
      result_size(backward ? axis.input : axis.output),
      result_step(backward ? axis.stride : 1),
      taps(std::min(result_step, result_size)) {
  std::vector<int64_t> shifts;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t whole = floor_div(axis.place(0, tap), axis.stride);
    const int64_t phase = axis.place(0, tap) - whole * axis.stride;
    if (phase >= axis.input || whole + axis.output <= 0 || axis.place(0, tap) >= axis.input) continue;
    const int64_t source_phase = backward ? 0 : phase;
    const int64_t plane = std::ranges::find(source_phases, source_phase) - source_phases.begin();
    if (plane == std::ssize(source_phases)) source_phases.push_back(source_phase);
    shifts.push_back(backward ? -whole : whole);
    taps[backward ? phase : 0].push_back({tap, plane, shifts.back()});
  }
  if (shifts.empty()) return;
  lowest = std::ranges::min(shifts);
  reach = std::ranges::max(shifts) - lowest;
  for (std::vector<Tap>& phase : taps) {
    for (Tap& tap : phase) tap.shift -= lowest;
  }
}

Window::Window(const graph::Convolution& c, bool backward, int64_t channels)
    : down_(c.down, backward),
      across_(c.across, backward),
      across_taps_(c.across.taps),
      pitch_(across_.positions() + across_.reach),
      planes_(std::ssize(down_.source_phases) * std::ssize(across_.source_phases)) {
  const int64_t fitting = kWindowWords / std::max<int64_t>(channels * planes_, 1);
  const int64_t lines =
      std::max<int64_t>(std::clamp(fitting, kFewestBandPixels, kMostBandPixels) / pitch_, 1);
  band_lines_ = ceil_div(down_.positions(), ceil_div(down_.positions(), lines));
  // An odd number of cache lines spreads the planes over the cache's sets.
  plane_words_ = round_up((band_lines_ + down_.reach) * pitch_, kMaxLanes) | kMaxLanes;
  if (words(channels) > INT32_MAX) fail("convolution: its filter spans too much of the input for the CPU");
}

int64_t Window::words(int64_t channels) const {
  return channels * planes_ * plane_words_ + kStripVectors * kMaxLanes;
}

std::vector<Term> Window::terms(int64_t down_phase, int64_t across_phase, int64_t channels,
                                int64_t weight_stride) const {
  std::vector<Term> all;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const WindowAxis::Tap& r : down_.taps[down_phase]) {
      for (const WindowAxis::Tap& s : across_.taps[across_phase]) {
        const int64_t plane = channel * planes_ + r.plane * std::ssize(across_.source_phases) + s.plane;
        all.push_back({static_cast<int32_t>(channel * weight_stride + r.index * across_taps_ + s.index),
                       static_cast<int32_t>(plane * plane_words_ + r.shift * pitch_ + s.shift)});
      }
    }
  }
  return all;
}

void Window::fill(const float* source, int64_t channels, int64_t band, float* window) const {
  // The positions of a phase that lie inside the source, among `count` from `start`, counted from there.
  const auto inside = [](const WindowAxis& axis, int64_t phase, int64_t start, int64_t count) {
    return std::pair(std::max<int64_t>(-start, 0),
                     std::min(count, ceil_div(axis.source_size - phase, axis.source_step) - start));
  };
  std::fill_n(window, words(channels), 0.0F);
  const int64_t top = band * band_lines_ + down_.lowest;
  const int64_t step = across_.source_step;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (const int64_t down_phase : down_.source_phases) {
      const auto [first_line, end_line] = inside(down_, down_phase, top, band_lines_ + down_.reach);
      for (const int64_t across_phase : across_.source_phases) {
        const auto [first, end] = inside(across_, across_phase, across_.lowest, pitch_);
        for (int64_t line = first_line; line < end_line && first < end; ++line) {
          const int64_t row = channel * down_.source_size + (top + line) * down_.source_step + down_phase;
          const float* from =
              source + row * across_.source_size + (across_.lowest + first) * step + across_phase;
          float* to = window + line * pitch_ + first;
          if (step == 1) std::copy_n(from, end - first, to);
          for (int64_t i = 0; step != 1 && i < end - first; ++i) to[i] = from[i * step];
        }
        window += plane_words_;
      }
    }
  }
}

}  // namespace rondo::cpu
