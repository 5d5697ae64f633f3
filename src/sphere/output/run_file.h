#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "sphere/output/experiment.h"
#include "sphere/output/netcdf_file.h"

// The NetCDF files of `rondo sphere` (docs/sphere.md). Any frame of one is enough to continue its run
// exactly.
namespace rondo::sphere {

struct Frame {
  Values values;  // The parameters that led to it, other than swept ones.
  Snapshot snapshot;
};

// The variables that hold what a model names. One whose name is taken gets underscores after it.
struct VariableNames {
  explicit VariableNames(const Experiment& experiment);

  std::map<std::string, std::string> fields, states, parameters;
};

class RunWriter {
 public:
  // `path` is an empty file. `points` is [3, nlat, nphi].
  RunWriter(const std::string& path, Experiment experiment, const Grid& grid, std::span<const float> points);

  static int64_t frame_bytes(const Experiment& experiment, const Grid& grid);

  void add(const Values& values, const Snapshot& snapshot);
  void finish() { file_.close(); }

 private:
  void define(const Grid& grid) const;
  void write_coordinates(const Grid& grid, std::span<const float> points) const;

  NetcdfFile file_;
  Experiment experiment_;
  VariableNames names_;
  int64_t frames_ = 0;
};

// Throws Error, naming the file, if it is foreign, damaged or of a later format.
class RunReader {
 public:
  explicit RunReader(std::string path);

  const std::string& path() const { return path_; }
  // With the values of the last frame.
  const Experiment& experiment() const { return *experiment_; }
  int64_t frames() const { return frames_; }
  Frame frame(int64_t index) const;

 private:
  void read_experiment();
  Frame read_frame(int64_t index) const;

  std::string path_;
  std::optional<NetcdfFile> file_;
  std::optional<Experiment> experiment_;
  int64_t frames_ = 0;
};

}  // namespace rondo::sphere
