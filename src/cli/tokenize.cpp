#include <fmt/format.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "io/gguf.h"

namespace rondo::cli {

void tokenize(const TokenizeOptions& options) {
  // No Checkpoint: a tokenizer serves even without weights, or beside a network that Rondo cannot run.
  const std::string path = fetch(options.model, Files::WithoutWeights);
  const Tokenizer tokenizer =
      is_directory(path) ? Tokenizer::from_folder(path) : Tokenizer::from_gguf(io::Gguf(path));
  const std::vector<int32_t> tokens = tokenizer.encode(options.text ? *options.text : read_standard_input());
  if (options.json) return print_tokens_json(tokens);

  print(fmt::format("{}\n", fmt::join(tokens, " ")));
}

}  // namespace rondo::cli
