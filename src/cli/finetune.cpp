#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/pending_file.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"
#include "generate/trainer.h"

namespace rondo::cli {
namespace {

// A folder that is written under another name, and takes its own once it is whole.
class NewFolder {
 public:
  // Throws unless it could be written now.
  explicit NewFolder(const std::string& path) {
    std::error_code error;
    std::filesystem::path target =
        std::filesystem::weakly_canonical(std::filesystem::current_path() / path, error);
    if (error) fail("cannot write {}: {}", path, error.message());
    path_ = target.has_filename() ? target : target.parent_path();
    if (std::filesystem::exists(path_) && !(is_directory(path_) && std::filesystem::is_empty(path_)))
      fail("{} already exists; remove it, or choose another --output", path);
    remove_unfinished();
    for (int number = getpid(); temporary_.empty() || is_directory(temporary_); ++number)
      temporary_ = fmt::format("{}.{}.tmp", path_, number);
    std::filesystem::create_directories(temporary_, error);
    if (error) fail("cannot write {}: {}", path, error.message());
    std::filesystem::remove(temporary_);
  }

  void write(const std::function<void(const std::string& folder)>& fill) const {
    std::error_code error;
    try {
      fill(temporary_);
    } catch (...) {
      std::filesystem::remove_all(temporary_, error);
      throw;
    }
    std::filesystem::rename(temporary_, path_, error);
    if (error) fail("cannot write {}: {}; the adapter is in {}", path_, error.message(), temporary_);
  }

 private:
  // What runs left that were killed as they wrote. The configuration is written last.
  void remove_unfinished() const {
    std::error_code ignored;
    for (const std::string& folder : temporaries_of(path_)) {
      if (!is_directory(folder) || is_file(folder + "/adapter_config.json")) continue;
      std::filesystem::remove(folder + "/adapter_model.safetensors", ignored);
      std::filesystem::remove(folder, ignored);
    }
  }

  std::string path_, temporary_;
};

struct TrainingRun {
  std::vector<float> losses;
  int64_t tokens = 0;
  double seconds = 0;
};

// Besides the bar, a line gives the mean loss of each twentieth of the run. A signal ends it after the step
// under way, and there is always one.
TrainingRun train_with_progress(Trainer& trainer) {
  const int64_t total = trainer.total_steps();
  const int64_t period = ceil_div(total, 20);
  const Stopwatch clock;
  TrainingRun run;
  int64_t done = 0;
  bool goes_on = true;
  while (goes_on) {
    const int64_t first = done;
    double sum = 0;
    for (ProgressBar bar; goes_on && done < first + period;) {
      const Trainer::Step step = trainer.step();
      run.losses.push_back(step.loss);
      run.tokens += step.tokens;
      sum += step.loss;
      goes_on = ++done < total && !StopSignals::received();
      bar.update(done, total, fmt::format("Step {} of {}, loss {:.4f}", done, total, step.loss));
    }
    run.seconds = clock.seconds();
    note(fmt::format("Step {} of {}: loss {:.4f}, {:.0f} tokens a second", done, total,
                     sum / static_cast<double>(done - first), static_cast<double>(run.tokens) / run.seconds));
  }
  return run;
}

}  // namespace

void finetune(const FinetuneOptions& options) {
  const NewFolder output(options.output);
  LoadOptions load = prepare_device(options.model);
  const Checkpoint checkpoint(fetch(options.model.name));
  std::vector<TrainingExample> examples =
      read_training_data(options.data, checkpoint, training_context(checkpoint.config(), load.context));
  const size_t count = examples.size();

  std::optional<Trainer> trainer;
  {
    ProgressBar bar;
    load.progress = [&](int64_t loaded, int64_t total) { bar.update(loaded, total, "Loading the weights"); };
    trainer.emplace(checkpoint, load, std::move(examples), options.training);
  }
  const StopSignals signals;
  announce(trainer->device());
  note(fmt::format("Training {} parameters on {} example{}", trainer->parameters(), count,
                   count == 1 ? "" : "s"));

  const TrainingRun run = train_with_progress(*trainer);
  output.write([&](const std::string& folder) { trainer->save(folder, options.model.name); });
  if (std::ssize(run.losses) < trainer->total_steps()) {
    fail("interrupted after step {} of {}; the adapter so far is in {}", run.losses.size(),
         trainer->total_steps(), options.output);
  }

  if (!options.json) return print(fmt::format("Saved the adapter in {}\n", options.output));
  print_json({{"output", options.output},
              {"parameters", trainer->parameters()},
              {"examples", count},
              {"tokens", run.tokens},
              {"seconds", run.seconds},
              {"losses", run.losses}});
}

}  // namespace rondo::cli
