#include "generate/perplexity.h"

#include <fmt/core.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "text/utf8.h"

namespace rondo::cli {
namespace {

Perplexity measure_with_progress(LanguageModel& model, std::string_view text) {
  ProgressBar bar;
  return measure_perplexity(model, text, [&](const Perplexity& so_far) {
    bar.update(so_far.chunks, so_far.total_chunks, fmt::format("Perplexity so far: {:.4f}", so_far.value));
  });
}

}  // namespace

void perplexity(const PerplexityOptions& options) {
  const std::string text = read_file(options.file);
  utf8::require_valid(text, options.file);
  ModelOptions load = options.model;
  load.context = load.context.value_or(kPerplexityContext);
  LanguageModel model = load_model(load);

  const Perplexity result = measure_with_progress(model, normalize_text(text));
  if (options.json) return print_perplexity_json(result);
  print(fmt::format("Perplexity {:.4f}, over {} tokens in chunks of {}\n", result.value, result.tokens,
                    model.engine().context()));
}

}  // namespace rondo::cli
