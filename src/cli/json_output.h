#pragma once

#include <cstdint>
#include <span>

#include "generate/benchmark.h"
#include "generate/perplexity.h"
#include "rondo/device.h"

// What `--json` prints: one object on one line. Scripts depend on the keys, which docs/cli.md lists.
namespace rondo::cli {

struct BenchRun {
  BenchmarkOptions options;
  BenchmarkResult result;
};

void print_completion_json(const Completion& completion);
void print_tokens_json(std::span<const int32_t> tokens);
void print_perplexity_json(const Perplexity& perplexity);
// With the plan, if there is an engine.
void print_model_json(const Checkpoint& checkpoint, Engine* engine);
// `runs` is not empty.
void print_bench_json(const DeviceInfo& device, std::span<const BenchRun> runs);
void print_devices_json(std::span<const DeviceInfo> devices);

}  // namespace rondo::cli
