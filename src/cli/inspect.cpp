#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "rondo/program.h"

namespace rondo::cli {
namespace {

void print_summary(const Checkpoint& checkpoint) {
  const ModelConfig& config = checkpoint.config();
  int64_t parameters = 0;
  int64_t bytes = 0;
  for (const auto& [gguf_name, tensor] : checkpoint.tensors()) {
    parameters += numel(tensor.shape);
    bytes += byte_size(tensor.type, numel(tensor.shape));
  }
  print_table("<<", {{"Architecture", config.architecture},
                     {"Parameters", fmt::format("{:.1f} million, in {}",
                                                static_cast<double>(parameters) / 1e6, format_bytes(bytes))},
                     {"Layers", std::to_string(config.layers)},
                     {"Width", fmt::format("{}, and {} in the MLP", config.width, config.mlp_width)},
                     {"Heads", fmt::format("{} of width {}, sharing {} for keys and values", config.heads,
                                           config.head_width, config.kv_heads)},
                     {"Vocabulary", std::to_string(config.vocabulary)},
                     {"Context", std::to_string(config.context)}});
  print("\n");
}

// Pads numbers, so that layer 2 sorts before layer 10.
std::string sort_key(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t start = std::min(name.find_first_of(kDigits), name.size());
  const size_t end = std::min(name.find_first_not_of(kDigits, start), name.size());
  return fmt::format("{}{:0>20}{}", name.substr(0, start), name.substr(start, end - start), name.substr(end));
}

void print_tensors(const Checkpoint& checkpoint) {
  std::vector<Row> rows = {{"Tensor", "Type", "Shape", "Size"}};
  for (const auto& [gguf_name, tensor] : checkpoint.tensors())
    rows.push_back({tensor.name, std::string(name(tensor.type)), to_string(tensor.shape),
                    format_bytes(byte_size(tensor.type, numel(tensor.shape)))});
  std::sort(rows.begin() + 1, rows.end(),
            [](const Row& a, const Row& b) { return sort_key(a[0]) < sort_key(b[0]); });
  print_table("<<<>", rows);
}

void print_plan(Engine& engine) {
  Program& step = engine.decode_program();
  print(step.describe());
  print(fmt::format("\n{} dispatches for each token\n", step.dispatches()));
  const MemoryUse memory = engine.memory();
  print(fmt::format("Device memory: {} of weights, {} of KV cache for {} tokens, {} other\n",
                    format_bytes(memory.weights), format_bytes(memory.kv_cache), engine.context(),
                    format_bytes(memory.other)));
}

}  // namespace

void inspect(const InspectOptions& options) {
  const Checkpoint checkpoint(fetch(options.model.name));
  std::optional<Engine> engine;
  if (options.plan) {
    engine = load_engine(checkpoint, options.model);
    engine->decode_program().prepare();
    engine->device().synchronize();  // Nothing else would wait for the uploads before the process ends.
  }
  if (options.json) return print_model_json(checkpoint, engine ? &*engine : nullptr);
  print_summary(checkpoint);
  if (engine) return print_plan(*engine);
  print_tensors(checkpoint);
}

}  // namespace rondo::cli
