#pragma once

#include "cli/sphere_options.h"
#include "sphere/output/run_file.h"

namespace rondo::cli {

// Reads the files that the options name. With a saved run, they may change its parameters and nothing else.
sphere::Experiment choose_experiment(const SphereOptions& options, const sphere::RunReader* saved);

// Sets the number of threads, and opens the device. The ranks of one machine take its GPUs in turn.
Device open_sphere_device(const SphereOptions& options);

// For `count` of the runs, from `first` on.
sphere::Settings settings_for(const sphere::Experiment& experiment, const Device& device, int64_t first,
                              int64_t count);

}  // namespace rondo::cli
