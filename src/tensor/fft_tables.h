#pragma once

#include <cstdint>

#include "graph/node.h"
#include "rondo/device.h"

// The constants of Fourier transforms, as f32 pairs. They are computed in f64 on the host, since a device's
// sine is far too coarse, and the most recent ones stay on their device. The direction is that of exp(-2 pi i
// / n), or of its conjugate if `inverse`.
namespace rondo {

// What graph::Fft needs, in either direction.
graph::NodePtr stage_twiddles(const Device& device, int64_t length);
// [rows * columns]: entry [k, j] is the root of unity of that order, to the power k * j.
graph::NodePtr pass_twiddles(const Device& device, int64_t rows, int64_t columns, bool inverse);
// [length + 1]: -i exp(-pi i k / length), which separates a real signal's odd samples from its even ones.
graph::NodePtr real_twiddles(const Device& device, int64_t length, bool inverse);

// For Bluestein's algorithm, both [padded]. The chirp is exp(-pi i j^2 / length), and then zeros. The other
// is the spectrum of its conjugate, wrapped around and divided by `padded`.
graph::NodePtr chirp(const Device& device, int64_t length, int64_t padded, bool inverse);
graph::NodePtr chirp_spectrum(const Device& device, int64_t length, int64_t padded, bool inverse);

}  // namespace rondo
