#pragma once

#include <cstdint>

#include "rondo/sphere_simulation.h"
#include "sphere/simulation/surface.h"

namespace rondo::sphere {

// The parameters, and those inputs that the model takes. The settings come from `with_defaults`.
Arguments bind_inputs(const Model& model, const Settings& settings, const Grid& grid, const Surface& surface);

// The key of the noise of the step that follows `steps` others. The next step's is one more.
uint32_t noise_key(uint32_t seed, int64_t steps);

// [nlat, nphi]: standard normal values that are a function of a u32 key, and of the number of the draw.
Tensor keyed_normals(const Grid& grid, const Tensor& key, uint32_t draw);

}  // namespace rondo::sphere
