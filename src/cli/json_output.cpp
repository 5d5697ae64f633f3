#include "cli/json_output.h"

#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "cli/names.h"
#include "cli/output.h"
#include "rondo/program.h"

namespace rondo::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names from a file or a driver need not be valid UTF-8.
void print_json(const Json& json) { print(json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"); }

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json memory_json(const MemoryUse& memory) {
  return {{"weights", memory.weights}, {"kv_cache", memory.kv_cache}, {"other", memory.other}};
}

Json profile_json(const std::vector<StepTime>& steps) {
  Json list = Json::array();
  for (const auto& step : steps)
    list.push_back(
        {{"label", step.label}, {"seconds", step.seconds}, {"bytes", step.bytes}, {"flops", step.flops}});
  return list;
}

Json run_json(const BenchRun& run) {
  const auto& [options, result] = run;
  Json json = {{"prefill", or_null(result.prefill)},
               {"decode", or_null(result.decode)},
               {"prefill_tokens", options.prefill},
               {"decode_tokens", options.decode},
               {"depth", options.depth},
               {"context", result.context},
               {"bytes_per_token", result.bytes_per_token},
               {"dispatches", result.dispatches},
               {"memory", memory_json(result.memory)}};
  if (options.profile)
    json["profile"] = {{"prefill", profile_json(result.prefill_profile)},
                       {"decode", profile_json(result.decode_profile)}};
  return json;
}

}  // namespace

void print_completion_json(const Completion& completion) {
  print_json({{"text", completion.text},
              {"tokens", completion.tokens},
              {"logprobs", completion.logprobs},
              {"prompt_tokens", completion.prompt_tokens},
              {"finish_reason", name(completion.finish_reason)},
              {"cached_tokens", completion.cached_tokens},
              {"prefill_seconds", completion.prefill_seconds},
              {"decode_seconds", completion.decode_seconds}});
}

void print_tokens_json(std::span<const int32_t> tokens) { print_json({{"tokens", tokens}}); }

void print_perplexity_json(const Perplexity& perplexity) {
  print_json(
      {{"perplexity", perplexity.value}, {"tokens", perplexity.tokens}, {"chunks", perplexity.chunks}});
}

void print_model_json(const Checkpoint& checkpoint, Engine* engine) {
  const ModelConfig& config = checkpoint.config();
  Json json = {{"architecture", config.architecture},
               {"layers", config.layers},
               {"width", config.width},
               {"mlp_width", config.mlp_width},
               {"heads", config.heads},
               {"kv_heads", config.kv_heads},
               {"head_width", config.head_width},
               {"vocabulary", config.vocabulary},
               {"context", config.context},
               {"tensors", Json::array()}};
  for (const auto& [gguf_name, tensor] : checkpoint.tensors())
    json["tensors"].push_back({{"name", tensor.name},
                               {"type", name(tensor.type)},
                               {"shape", tensor.shape},
                               {"bytes", tensor.bytes.size()}});
  if (engine != nullptr) {
    json["dispatches"] = engine->decode_program().dispatches();
    json["plan"] = engine->decode_program().describe();
    json["memory"] = memory_json(engine->memory());
  }
  print_json(json);
}

void print_bench_json(const DeviceInfo& device, std::span<const BenchRun> runs) {
  Json json = run_json(runs[0]);
  json["device"] = device.id;
  json["device_name"] = device.name;
  json["threads"] = thread_count();
  for (const BenchRun& run : runs) json["runs"].push_back(run_json(run));
  print_json(json);
}

void print_devices_json(std::span<const DeviceInfo> devices) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices)
    list.push_back({{"id", device.id},
                    {"name", device.name},
                    {"kind", kind_name(device.kind)},
                    {"memory", device.memory_bytes},
                    {"features", device.features},
                    {"problem", device.problem.empty() ? Json() : Json(device.problem)}});
  print_json({{"devices", list}});
}

}  // namespace rondo::cli
