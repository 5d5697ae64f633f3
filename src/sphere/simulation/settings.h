#pragma once

#include <cstdint>
#include <string>

#include "rondo/sphere_simulation.h"

namespace rondo::sphere {

// What a new value of a parameter changes.
enum class ParameterRole : uint8_t { Scalar, Constant, Shape };

// Throws for a name that neither the model nor the geometry has.
ParameterRole role_of(const Model& model, const Settings& settings, const std::string& name);

void check_parameter_value(const std::string& name, double value);

// Checks the settings, and gives a value to exactly those parameters that are not swept.
Settings with_defaults(const Model& model, Settings settings);

int64_t count_runs(const Settings& settings);

// [runs] for a sweep, and otherwise [].
Shape batch_axes(const Settings& settings);

// Both throw if the device has too little memory. The first estimates from sizes alone.
void check_capacity(const Model& model, const Settings& settings, const Grid& grid);
void check_free_memory(const Settings& settings, double bytes);

}  // namespace rondo::sphere
