#include "cli/loading.h"

#include <fmt/core.h>

#include "base/parallel.h"
#include "base/system.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "io/hub.h"
#include "nn/distributed/world.h"

namespace rondo::cli {
namespace {

template <typename Loaded, typename Source>
Loaded load_with_progress(const Source& source, LoadOptions load) {
  ProgressBar bar;
  load.progress = [&](int64_t loaded, int64_t total) { bar.update(loaded, total, "Loading the weights"); };
  return Loaded(source, load);
}

void introduce(const Device& device, int64_t context, int64_t trained_context) {
  announce(device);
  if (context > trained_context)
    note(fmt::format("The model was trained on contexts of {} tokens, and may answer badly beyond them",
                     trained_context));
}

}  // namespace

std::string fetch(const std::string& name, Files files) {
  ProgressBar bar;
  const auto show = [&](const io::DownloadProgress& progress) {
    bar.update(progress.received, progress.total,
               fmt::format("{} of {}  {}", format_bytes(progress.received), format_bytes(progress.total),
                           progress.file));
  };
  return io::resolve_model(name, {.weights = files == Files::All, .progress = show});
}

std::string device_name(const std::optional<std::string>& option) {
  return option.value_or(environment("RONDO_DEVICE").value_or("auto"));
}

LoadOptions prepare_device(const ModelOptions& options) {
  if (options.threads) set_thread_count(*options.threads);
  LoadOptions load = {.split = options.split,
                      .quantize = options.quantize,
                      .kv_cache = options.kv_cache,
                      .context = options.context,
                      .cache_tokens = options.cache_tokens,
                      .lora = options.lora,
                      .report = [](const std::string& line) { note(line); }};
  load.set_devices(device_name(options.device));
  load.split.across_ranks = distributed::is_one_of_several();
  return load;
}

void announce(const Device& device) {
  note(fmt::format("Device: {} ({})", device.info().name, device.info().id));
}

LanguageModel load_model(const ModelOptions& options) {
  const LoadOptions load = prepare_device(options);  // Before a download that a bad device would waste.
  auto model = load_with_progress<LanguageModel>(fetch(options.name), load);
  introduce(model.device(), model.context(), model.trained_context());
  return model;
}

TextEncoder load_encoder(const ModelOptions& options) {
  const LoadOptions load = prepare_device(options);
  auto model = load_with_progress<TextEncoder>(fetch(options.name), load);
  announce(model.device());
  return model;
}

Engine load_engine(const Checkpoint& checkpoint, const ModelOptions& options) {
  auto engine = load_with_progress<Engine>(checkpoint, prepare_device(options));
  introduce(engine.device(), engine.context(), engine.config().context);
  return engine;
}

}  // namespace rondo::cli
