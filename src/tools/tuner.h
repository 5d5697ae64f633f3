#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/backend.h"

namespace rondo::tools {

// What became of the fields that one kind of kernel reads.
struct GroupResult {
  std::string name;
  std::string settings;  // Empty if the defaults stay.
  double speedup = 1;    // Over the defaults: the geometric mean of the cases.
  int timed = 0;
  int skipped = 0;                 // Candidates that do not fit the device.
  std::vector<std::string> wrong;  // The settings of those whose results differ from the defaults'.
};

struct TuningResult {
  gpu::Tuning tuning;
  std::string settings;  // What turns the defaults into `tuning`.
  std::vector<GroupResult> groups;
};

// What a search asks of a device, about the cases of one group.
class Trials {
 public:
  virtual ~Trials() = default;

  // These candidates come next.
  virtual void expect(const std::vector<gpu::Tuning>& candidates) = 0;
  // Whether every result is the starting point's, but for rounding. Throws Error if the tuning does not fit.
  virtual bool agrees(const gpu::Tuning& tuning) = 0;
  // The seconds of each case.
  virtual std::vector<double> time(const gpu::Tuning& tuning) = 0;
};

struct Search {
  std::vector<int gpu::Tuning::*> fields;
  int rounds = 3;
  size_t candidates = SIZE_MAX;  // In a round, at most.
};

// Moves `tuning` to its fastest neighbour, for as long as that wins by more than the noise. A neighbour has
// one field doubled or halved, or trades the first two against each other.
GroupResult climb(gpu::Tuning& tuning, const Search& search, const gpu::Capabilities& capabilities,
                  Trials& trials);

using TuningProgress = std::function<void(double share, std::string_view activity)>;

// Climbs from the defaults in each group that the device uses, and leaves the result set. It stores nothing.
// `backend` is the default device's.
TuningResult tune(gpu::GpuBackend& backend, const TuningProgress& progress);

}  // namespace rondo::tools
