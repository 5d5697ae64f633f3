#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generate/benchmark.h"
#include "generate/perplexity.h"
#include "rondo/device.h"
#include "tools/peaks.h"
#include "tools/standard_set.h"
#include "tools/tuner.h"

// What `--json` prints: one object on one line. Scripts depend on the keys, which docs/cli.md lists.
namespace rondo::cli {

struct BenchRun {
  BenchmarkOptions options;
  BenchmarkResult result;
};

void print_json(const nlohmann::ordered_json& json);

void print_completion_json(const Completion& completion);
void print_tokens_json(std::span<const int32_t> tokens);
void print_server_json(const std::string& url, const std::vector<std::string>& models);
void print_perplexity_json(const Perplexity& perplexity);
// With the plan, if there is an engine.
void print_model_json(const Checkpoint& checkpoint, Engine* engine);
void print_conversion_json(const std::string& file, int64_t bytes, const std::map<DType, int64_t>& tensors);
// `runs` is not empty.
void print_bench_json(const DeviceInfo& device, const tools::Peaks& peaks, std::span<const BenchRun> runs);
// `file` is empty if nothing is stored.
void print_tuning_json(const DeviceInfo& device, const tools::TuningResult& result, const std::string& file);
void print_reset_json(const DeviceInfo& device, bool removed);
void print_devices_json(std::span<const DeviceInfo> devices);

// The profiles in the Trace Event Format of Chrome, with a track for each.
std::string trace_json(const DeviceInfo& device, const tools::Peaks& peaks, std::span<const BenchRun> runs);
// How to call each kernel.
std::string manifest_json(std::string_view target, std::string_view extension,
                          std::span<const tools::StandardKernel> kernels);

}  // namespace rondo::cli
