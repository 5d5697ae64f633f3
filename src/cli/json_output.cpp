#include "cli/json_output.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "cli/names.h"
#include "cli/output.h"
#include "rondo/program.h"

namespace rondo::cli {
namespace {

using Json = nlohmann::ordered_json;

// Names from a file or a driver need not be valid UTF-8.
std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}
Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json memory_json(const MemoryUse& memory) {
  return {{"weights", memory.weights}, {"kv_cache", memory.kv_cache}, {"other", memory.other}};
}

Json peak_json(const tools::Peak& peak) {
  return peak.rate > 0 ? Json{{"rate", peak.rate}, {"source", peak.source}} : Json();
}

Json step_json(const StepTime& step, const tools::Peaks& peaks) {
  const auto share = tools::share_of_peak(step, peaks);
  return {{"label", step.label},
          {"seconds", step.seconds},
          {"bytes", step.bytes},
          {"flops", step.flops},
          {"peak_share", share ? Json(share->fraction) : Json()},
          {"bound", share ? Json(share->bound) : Json()}};
}

Json profile_json(const std::vector<StepTime>& steps, const tools::Peaks& peaks) {
  Json list = Json::array();
  for (const StepTime& step : steps) list.push_back(step_json(step, peaks));
  return list;
}

Json run_json(const BenchRun& run, const tools::Peaks& peaks) {
  const auto& [options, result] = run;
  Json json = {{"prefill", or_null(result.prefill)},
               {"decode", or_null(result.decode)},
               {"prefill_tokens", options.prefill},
               {"decode_tokens", options.decode},
               {"depth", options.depth},
               {"parallel", options.parallel},
               {"context", result.context},
               {"bytes_per_token", result.bytes_per_token},
               {"dispatches", result.dispatches},
               {"memory", memory_json(result.memory)}};
  if (options.profile)
    json["profile"] = {{"prefill", profile_json(result.prefill_profile, peaks)},
                       {"decode", profile_json(result.decode_profile, peaks)}};
  return json;
}

}  // namespace

void print_json(const Json& json) { print(line_of(json)); }

void print_completion_json(const Completion& completion) {
  print_json({{"text", completion.text},
              {"reasoning", completion.reasoning},
              {"tokens", completion.tokens},
              {"logprobs", completion.logprobs},
              {"prompt_tokens", completion.prompt_tokens},
              {"finish_reason", name(completion.finish_reason)},
              {"cached_tokens", completion.cached_tokens},
              {"drafted_tokens", completion.drafted_tokens},
              {"accepted_drafts", completion.accepted_drafts},
              {"prefill_seconds", completion.prefill_seconds},
              {"decode_seconds", completion.decode_seconds}});
}

void print_tokens_json(std::span<const int32_t> tokens) { print_json({{"tokens", tokens}}); }

void print_server_json(const std::string& url, const std::vector<std::string>& models) {
  print_json({{"url", url}, {"models", models}});
}

void print_conversion_json(const std::string& file, int64_t bytes, const std::map<DType, int64_t>& tensors) {
  Json counts = Json::object();
  for (const auto& [type, count] : tensors) counts[std::string(name(type))] = count;
  print_json({{"file", file}, {"bytes", bytes}, {"tensors", counts}});
}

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
                               {"bytes", byte_size(tensor.type, numel(tensor.shape))}});
  if (engine != nullptr) {
    json["dispatches"] = engine->decode_program().dispatches();
    json["plan"] = engine->decode_program().describe();
    json["memory"] = memory_json(engine->memory());
  }
  print_json(json);
}

void print_bench_json(const DeviceInfo& device, const tools::Peaks& peaks, std::span<const BenchRun> runs) {
  Json json = run_json(runs[0], peaks);
  json["device"] = device.id;
  json["device_name"] = device.name;
  json["threads"] = thread_count();
  if (runs[0].options.profile)
    json["peaks"] = {{"bandwidth", peak_json(peaks.bandwidth)}, {"arithmetic", peak_json(peaks.arithmetic)}};
  for (const BenchRun& run : runs) json["runs"].push_back(run_json(run, peaks));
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

void print_tuning_json(const DeviceInfo& device, const tools::TuningResult& result, const std::string& file) {
  Json groups = Json::array();
  for (const tools::GroupResult& group : result.groups)
    groups.push_back({{"name", group.name},
                      {"settings", group.settings},
                      {"speedup", group.speedup},
                      {"timed", group.timed},
                      {"skipped", group.skipped},
                      {"wrong", group.wrong}});
  print_json({{"device", device.id},
              {"device_name", device.name},
              {"settings", result.settings},
              {"file", file.empty() ? Json() : Json(file)},
              {"groups", groups}});
}

void print_reset_json(const DeviceInfo& device, bool removed) {
  print_json({{"device", device.id}, {"device_name", device.name}, {"removed", removed}});
}

std::string trace_json(const DeviceInfo& device, const tools::Peaks& peaks, std::span<const BenchRun> runs) {
  // Viewers round to nanoseconds, and drop steps that then overlap.
  constexpr double kGapMicroseconds = 0.002;
  Json events = Json::array();
  int track = 0;
  const auto add_name = [&](std::string_view what, const std::string& text) {
    events.push_back({{"ph", "M"}, {"name", what}, {"pid", 1}, {"tid", track}, {"args", {{"name", text}}}});
  };
  const auto add_track = [&](const std::string& title, const std::vector<StepTime>& steps) {
    if (steps.empty()) return;
    ++track;
    add_name("thread_name", title);
    double start = 0;
    for (const StepTime& step : steps) {
      events.push_back({{"ph", "X"},
                        {"name", step.label},
                        {"pid", 1},
                        {"tid", track},
                        {"ts", start},
                        {"dur", 1e6 * step.seconds},
                        {"args", step_json(step, peaks)}});
      start += 1e6 * step.seconds + kGapMicroseconds;
    }
  };
  add_name("process_name", fmt::format("{} ({})", device.name, device.id));
  for (const auto& [options, result] : runs) {
    add_track(fmt::format("Prefill {} at depth {}", options.prefill, options.depth), result.prefill_profile);
    add_track(fmt::format("Decode at depth {}", options.depth), result.decode_profile);
  }
  return line_of({{"traceEvents", events}, {"displayTimeUnit", "ns"}});
}

std::string manifest_json(std::string_view target, std::string_view extension,
                          std::span<const tools::StandardKernel> kernels) {
  constexpr int kManifestVersion = 1;  // A new key leaves it as it is.
  Json list = Json::array();
  for (const tools::StandardKernel& kernel : kernels) {
    Json json = {{"name", kernel.name},
                 {"file", kernel.path() + std::string(extension)},
                 {"feature", kernel.feature.empty() ? Json() : Json(kernel.feature)},
                 {"computes", kernel.computes},
                 {"entry", kernel.entry()},
                 {"buffers", Json::object()},
                 {"bindings", Json::array()},
                 {"parameters", Json::object()},
                 {"threads", kernel.shape.threads},
                 {"dynamic_shared_bytes", kernel.shape.dynamic_shared_bytes},
                 {"workgroups", kernel.workgroups},
                 {"arguments", kernel.arguments},
                 {"more_arguments", kernel.more_arguments}};
    for (const auto& [buffer, layout] : kernel.buffers) json["buffers"][buffer] = layout;
    for (const tools::StandardBinding& binding : kernel.bindings) {
      json["bindings"].push_back({{"buffer", binding.buffer},
                                  {"access", binding.written ? "read_write" : "read"},
                                  {"slot", binding.slot ? Json(*binding.slot) : Json()}});
    }
    for (const auto& [parameter, type] : kernel.parameters) json["parameters"][parameter] = type;
    list.push_back(json);
  }
  return line_of({{"version", kManifestVersion}, {"target", target}, {"kernels", list}});
}

}  // namespace rondo::cli
