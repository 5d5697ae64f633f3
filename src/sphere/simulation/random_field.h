#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rondo::sphere {

// `randnfun3` at points [3, count]: a sum of plane waves with random amplitudes over the points' bounding
// box, with unit variance and no wave shorter than `wavelength`.
std::vector<float> random_plane_waves(std::span<const float> points, double wavelength, uint32_t seed);

}  // namespace rondo::sphere
