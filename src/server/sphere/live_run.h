#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondo/sphere_simulation.h"

namespace rondo::server {

// A simulation, with what the page has asked of it. A change that throws leaves it running as it was.
class LiveRun {
 public:
  explicit LiveRun(sphere::Simulation simulation);

  const sphere::Simulation& simulation() const { return simulation_; }
  // Grows with every change other than steps.
  int64_t revision() const { return revision_; }
  // The revision at which the surface or its grid last changed.
  int64_t surface_revision() const { return surface_revision_; }
  bool paused() const { return paused_; }
  std::optional<double> speed() const { return speed_; }
  // Why the last step failed, or "".
  const std::string& failure() const { return failure_; }
  // Whether the present values have held since `init`, so that a new run would repeat this one.
  bool from_start() const { return from_start_; }
  // Whether this is a file that the program was started with, unedited.
  bool is_on_disk(const sphere::Source& source) const;

  void pause(bool paused);
  // In steps a second. None is as fast as the device goes.
  void limit_speed(std::optional<double> speed);
  void set(const sphere::Values& values);
  void restart(uint32_t seed, const sphere::Values& values);
  // Starts anew. Values that the user chose carry over, where a file of the same name has the same default.
  void load(const sphere::Model& model, const std::optional<sphere::Geometry>& geometry, int64_t lmax);
  // A failure pauses the run rather than throwing.
  void advance(int64_t steps);

 private:
  void change(const sphere::Values& values, std::optional<uint32_t> restart_seed);
  void started();

  sphere::Simulation simulation_;
  std::vector<sphere::Source> on_disk_;
  int64_t revision_;
  int64_t surface_revision_;
  bool paused_ = false;
  std::optional<double> speed_;
  std::string failure_;
  bool from_start_;
};

}  // namespace rondo::server
