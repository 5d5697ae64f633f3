#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rondo/program.h"
#include "rondo/sphere_simulation.h"

namespace rondo::sphere {

// A copy, on the device, of states and fields that were finite. A step spends nothing on finding a blow-up:
// the simulation looks now and then, and goes back to here if it has to.
class Checkpoint {
 public:
  Checkpoint(const Outputs& live, int64_t runs);

  void save();
  void load() const;
  // Only for those runs of a sweep.
  void load(const std::vector<BlowUp>& stopped) const;

  // One for each run in which something is not finite now. Waits for the device.
  std::vector<BlowUp> inspect(int64_t step);

 private:
  int64_t runs_;
  std::vector<std::string> names_;
  std::vector<Tensor> live_, saved_;  // Not views, so that saving is a copy with no kernel.
  Program largest_;                   // [tensors, runs]: magnitudes.
};

}  // namespace rondo::sphere
