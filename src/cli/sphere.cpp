#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/ranks.h"
#include "cli/sphere_ensemble.h"
#include "cli/sphere_recorder.h"
#include "cli/sphere_report.h"
#include "cli/sphere_setup.h"
#include "cli/stop_signals.h"
#include "server/sphere_export.h"
#include "server/sphere_view.h"
#include "sphere/simulation/surface.h"

namespace rondo::cli {
namespace {

void note_if_only_drawn(const sphere::Experiment& experiment) {
  if (experiment.geometry && std::ranges::none_of(experiment.model.inputs(), sphere::Surface::is_metric_term))
    note(fmt::format("{} takes no metric term, so it is solved on the unit sphere and only drawn on {}",
                     experiment.model.source().name, experiment.geometry->source().name));
}

std::string progress_text(int64_t step, const FrameSchedule& schedule, double seconds) {
  const double rate = static_cast<double>(step - schedule.first()) / seconds;
  const double left = static_cast<double>(schedule.last() - step) / rate;
  return fmt::format("step {} of {}, {:.0f} steps/s, {} left", step, schedule.last(), rate,
                     left < 120    ? fmt::format("{:.0f} s", left)
                     : left < 7200 ? fmt::format("{:.0f} min", left / 60)
                                   : fmt::format("{:.1f} h", left / 3600));
}

// Steps up to the schedule's last, or until something stops the run. Only rank 0 has a recorder.
void advance(Ensemble& ensemble, const FrameSchedule& schedule, Recorder* recorder) {
  // Signals and the progress bar wait about this long.
  constexpr double kStrideSeconds = 0.1;
  const Stopwatch clock;
  ProgressBar bar;
  for (int64_t stride = 1; ensemble.step() < schedule.last() && !ensemble.has_blown_up();) {
    if (schedule.is_due(ensemble.step())) {
      const sphere::Snapshot snapshot = ensemble.snapshot();
      if (recorder != nullptr) recorder->add(snapshot, false);
    }
    const bool stop = StopSignals::received() || (recorder != nullptr && !recorder->failure().empty());
    if (std::ranges::max(share_with_ranks(stop ? 1 : 0)) == 1) return;

    const int64_t count = std::min(stride, schedule.next_after(ensemble.step()) - ensemble.step());
    const double before = ensemble.seconds();
    ensemble.run(count);
    const double growth = kStrideSeconds / std::max(ensemble.seconds() - before, kStrideSeconds / 8);
    stride = std::max<int64_t>(static_cast<int64_t>(growth * static_cast<double>(count)), 1);
    if (recorder == nullptr) continue;
    bar.update(ensemble.step() - schedule.first(), schedule.last() - schedule.first(),
               progress_text(ensemble.step(), schedule, clock.seconds()));
  }
}

std::string describe_blow_up(const sphere::Experiment& experiment, const sphere::BlowUp& first) {
  if (experiment.sweep.empty()) return first.what();
  return fmt::format("every run blew up, first the field '{}' at step {} with {}", first.field, first.step,
                     sphere::describe_values(experiment.swept(first.run)));
}

[[noreturn]] void fail_after_keeping(std::string_view reason, const std::vector<std::string>& files) {
  if (files.empty()) fail("{}", reason);
  fail("{}. What was computed is in {}", reason, fmt::join(files, " and "));
}

void print_report(const SphereOptions& options, const SphereReport& report) {
  if (options.json) {
    print_sphere_json(report, options.plan);
  } else if (!options.plan || report.steps_per_second) {
    print_sphere_table(report);
  }
  const int64_t runs = report.experiment.runs();
  if (report.steps_per_second)
    note(fmt::format("Reached step {} at {:.0f} steps/s{}", report.step, *report.steps_per_second,
                     runs > 1 ? fmt::format(", in each of {} runs", runs) : ""));
  if (!report.blow_ups.empty()) note(fmt::format("{} of the {} runs blew up", report.blow_ups.size(), runs));
  if (!report.outputs.empty()) note(fmt::format("Wrote {}", fmt::join(report.outputs, " and ")));
}

void run_ensemble(const SphereOptions& options, Ensemble& ensemble, const sphere::RunReader* saved) {
  const sphere::Experiment& experiment = ensemble.experiment();
  const int64_t steps =
      options.steps.value_or(options.plan && options.outputs.empty() ? 0 : SphereOptions::kDefaultSteps);
  const FrameSchedule schedule(options, ensemble.step(), ensemble.step() + steps);
  const StopSignals signals;
  std::unique_ptr<Recorder> recorder;
  on_all_ranks([&] {
    if (distributed::rank() != 0) return;
    recorder = std::make_unique<Recorder>(options, schedule, experiment, ensemble.first_share(), saved);
    announce(ensemble.first_share().settings().device);
    note_if_only_drawn(experiment);
    if (options.plan && !options.json) print(ensemble.first_share().plan());
  });

  try {
    advance(ensemble, schedule, recorder.get());
    if (!options.outputs.empty()) {
      const sphere::Snapshot last = ensemble.snapshot();
      if (recorder) recorder->add(last, true);
    }
  } catch (const Error& error) {  // The device failed, so the frames so far are all there is.
    if (!recorder) throw;
    fail_after_keeping(error.what(), recorder->finish(Recorder::Ending::Failed));
  }

  const std::vector<sphere::BlowUp> blow_ups = ensemble.blow_ups();
  std::vector<std::string> files;
  on_all_ranks([&] {
    if (!recorder) return;
    if (ensemble.has_blown_up())
      fail_after_keeping(describe_blow_up(experiment, blow_ups[0]),
                         recorder->finish(Recorder::Ending::Failed));
    const bool complete = ensemble.step() == schedule.last();
    files = recorder->finish(complete ? Recorder::Ending::Complete : Recorder::Ending::Interrupted);
    if (!recorder->failure().empty()) fail_after_keeping(recorder->failure(), files);
    if (!complete) fail_after_keeping(fmt::format("interrupted at step {}", ensemble.step()), files);
  });

  const std::vector<double> times = ensemble.times();
  const auto fields = ensemble.statistics();
  if (!recorder) return;
  const auto rate = steps > 0 ? std::optional(static_cast<double>(steps) / ensemble.seconds()) : std::nullopt;
  print_report(options,
               {experiment, ensemble.first_share(), ensemble.step(), rate, times, fields, blow_ups, files});
}

void export_page(const SphereOptions& options, const Ensemble& ensemble) {
  note_if_only_drawn(ensemble.experiment());
  server::export_sphere(ensemble.first_share(), *options.export_web, options.style.colormap);
  note(fmt::format(
      "Wrote the page to {}. To try it, run `python3 -m http.server` there and open http://localhost:8000",
      *options.export_web));
}

}  // namespace

void simulate_sphere(const SphereOptions& options) try {
  std::unique_ptr<sphere::RunReader> saved;
  std::optional<sphere::Snapshot> start;
  std::optional<sphere::Experiment> experiment;
  std::optional<Device> device;
  on_all_ranks([&] {
    if (options.resume) {
      saved = std::make_unique<sphere::RunReader>(*options.resume);
      start = saved->frame(saved->frames() - 1).snapshot;
    }
    experiment = choose_experiment(options, saved.get());
    device = open_sphere_device(options);
  });
  Ensemble ensemble(*experiment, *device, start ? &*start : nullptr);
  start.reset();
  if (!options.view && !options.export_web) return run_ensemble(options, ensemble, saved.get());
  if (distributed::rank() != 0) return;
  if (options.export_web) return export_page(options, ensemble);
  announce(*device);
  note_if_only_drawn(*experiment);
  const auto show = [](const std::string& address) {
    print(address + "\n");
    note("Open this address in a browser. Ctrl-C ends the run.");
  };
  server::view_sphere(ensemble.first_share(),
                      {.port = options.port, .colormap = options.style.colormap, .announce = show});
} catch (const ReportedElsewhere&) {
}

}  // namespace rondo::cli
