#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cli/sphere_options.h"
#include "sphere/output/run_file.h"

namespace rondo::cli {

// The steps at which the files of a run from `first` to `last` take a frame. Each also takes the step that
// the run ends at.
class FrameSchedule {
 public:
  FrameSchedule(const SphereOptions& options, int64_t first, int64_t last);

  int64_t first() const { return first_; }
  int64_t last() const { return last_; }
  bool is_due(SphereOutput::Kind kind, int64_t step) const;
  // The same for any of the files, and the next such step, or else the last.
  bool is_due(int64_t step) const;
  int64_t next_after(int64_t step) const;
  // At most.
  int64_t frames(SphereOutput::Kind kind) const;

 private:
  int64_t interval(SphereOutput::Kind kind) const;  // Or 0.

  const SphereOptions& options_;
  int64_t first_;
  int64_t last_;
};

// Writes a run's files, none of which replaces an older one before it is whole.
class Recorder {
 public:
  enum class Ending : uint8_t { Complete, Interrupted, Failed };

  // What cannot be written is refused here, before the run. The file of `saved` keeps its frames if it is an
  // output.
  Recorder(const SphereOptions& options, const FrameSchedule& schedule, const sphere::Experiment& experiment,
           const sphere::Simulation& simulation, const sphere::RunReader* saved);
  ~Recorder();

  // A file that fails is given up, and the others go on.
  void add(const sphere::Snapshot& snapshot, bool is_last);
  // Returns the names of the files. Those of a run that stopped early replace none, except that an
  // interrupted one extends the file that it resumed.
  std::vector<std::string> finish(Ending ending);
  // Why the first file was given up, or empty.
  const std::string& failure() const { return failure_; }

 private:
  struct Sink;

  std::unique_ptr<Sink> open(const SphereOutput& output, const sphere::Simulation& simulation,
                             const sphere::RunReader* saved);
  void write(Sink& sink, const sphere::Snapshot& snapshot);
  // Drops those for which `work` throws.
  void for_each_sink(const std::function<void(Sink&)>& work);

  const SphereOptions& options_;
  const FrameSchedule& schedule_;
  const sphere::Experiment& experiment_;
  std::vector<float> points_;
  std::optional<sphere::Figure> figure_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  std::string failure_;
};

}  // namespace rondo::cli
