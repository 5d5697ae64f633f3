#include <fmt/format.h>

#include <utility>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "text/utf8.h"

namespace rondo::cli {
namespace {

// An empty line is an empty text, so that row N of the output belongs to line N.
std::vector<std::string> piped_texts() {
  const std::string input = normalize_text(read_standard_input());
  if (input.empty()) fail("there is no text: standard input is empty");
  const std::vector<std::string_view> lines = split_list(input, '\n');
  return {lines.begin(), lines.end() - (input.ends_with('\n') ? 1 : 0)};
}

Embeddings score_against(TextEncoder& model, const std::string& query, std::vector<std::string> texts,
                         const EmbedOptions& options) {
  std::vector<TextEncoder::Pair> pairs;
  pairs.reserve(texts.size());
  for (std::string& text : texts) pairs.emplace_back(query, std::move(text));
  return model.score(pairs, options);
}

// Each number has the fewest digits that read back as the same f32.
void print_rows(const Embeddings& results, std::string_view before, std::string_view between,
                std::string_view after, std::string_view separator) {
  std::string text;
  for (int64_t i = 0; i < results.rows(); ++i) {
    fmt::format_to(std::back_inserter(text), "{}{}{}{}", i > 0 ? separator : "", before,
                   fmt::join(results.row(i), between), after);
    if (text.size() < 1 << 16) continue;
    print(text);
    text.clear();
  }
  print(text);
}

void print_rows_json(const Embeddings& results, bool are_scores) {
  print(are_scores ? R"({"scores":[)" : R"({"embeddings":[)");
  const bool are_lists = !are_scores || results.width > 1;
  print_rows(results, are_lists ? "[" : "", ",", are_lists ? "]" : "", ",");
  print(fmt::format("],\"tokens\":{}}}\n", results.tokens));
}

}  // namespace

void embed(const EmbedCommand& options) {
  if (options.query) utf8::require_valid(*options.query, "the query");
  std::vector<std::string> texts = options.texts.empty() ? piped_texts() : options.texts;
  TextEncoder model = load_encoder(options.model);
  if (model.is_cross_encoder() && !options.query)
    fail(
        "the model is a cross-encoder, which gives no embeddings; name a --query to score each text against");

  const EmbedOptions settings = {.truncate = options.truncate, .normalize = options.normalize};
  const Stopwatch clock;
  const Embeddings results = options.query ? score_against(model, *options.query, std::move(texts), settings)
                                           : model.embed(texts, settings);
  const double seconds = clock.seconds();

  if (options.json) {
    print_rows_json(results, options.query.has_value());
  } else {
    print_rows(results, "", " ", "\n", "");
  }
  if (options.plan)
    note(fmt::format("{}\n{} dispatches in the last batch", model.program().describe(),
                     model.program().dispatches()));
  note(fmt::format("[{} texts, {} tokens; {:.0f} texts/s]", results.rows(), results.tokens,
                   static_cast<double>(results.rows()) / seconds));
}

}  // namespace rondo::cli
