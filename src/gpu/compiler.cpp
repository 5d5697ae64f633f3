#include "gpu/compiler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>

#include "base/arithmetic.h"
#include "base/files.h"
#include "base/log.h"
#include "base/parallel.h"
#include "gpu/disk_cache.h"
#include "gpu/slang_session.h"

namespace rondo::gpu {
namespace {

constexpr int64_t kCacheBytes = 256 * kMiB;

// Starting another Slang takes as long as a few kernels, and some hundred megabytes.
constexpr int64_t kKernelsPerThread = 3;
constexpr int64_t kMaxThreads = 8;

}  // namespace

struct Compiler::State {
  std::shared_ptr<const SlangOptions> options;
  Digest digest;  // Of all that decides a kernel's code, but its own text.
  DiskCache cache{cache_directory() + "/kernels", kCacheBytes};
};

Compiler::Compiler(Language language, Defines defines, std::vector<KernelSource> library)
    : state_(std::make_unique<State>()) {
  Digest digest = Digest().with(slang_identity()).with(std::to_string(static_cast<int>(language)));
  for (const auto& [name, value] : defines) digest = digest.with("define").with(name).with(value);
  for (const auto& [name, text] : library) digest = digest.with("module").with(name).with(text);
  state_->digest = digest;
  state_->options =
      std::make_shared<SlangOptions>(SlangOptions{language, std::move(defines), std::move(library)});
}

Compiler::~Compiler() = default;

std::vector<std::vector<std::byte>> Compiler::compile(std::span<const KernelSource> kernels) {
  std::vector<std::vector<std::byte>> code(kernels.size());
  std::vector<Digest> keys;
  std::map<Digest, size_t> first_with_key;
  std::vector<size_t> misses;
  for (size_t i = 0; i < kernels.size(); ++i) {
    keys.push_back(state_->digest.with(kernels[i].text));
    if (!first_with_key.emplace(keys[i], i).second) continue;
    if (auto cached = state_->cache.load(keys[i])) {
      code[i] = std::move(*cached);
    } else {
      misses.push_back(i);
    }
  }

  std::atomic<size_t> next = 0;
  parallel_for(std::min(ceil_div(std::ssize(misses), kKernelsPerThread), kMaxThreads), [&](int64_t) {
    for (size_t miss = next++; miss < misses.size(); miss = next++) {
      const size_t i = misses[miss];
      const auto start = std::chrono::steady_clock::now();
      code[i] = compile_with_slang(state_->options, kernels[i]);
      const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
      debug(Debug::Timings, "compiled {} in {:.0f} ms", kernels[i].name, taken.count());
      state_->cache.store(keys[i], code[i]);
    }
  });

  for (size_t i = 0; i < kernels.size(); ++i) {
    if (const size_t first = first_with_key.at(keys[i]); first != i) code[i] = code[first];
  }
  return code;
}

}  // namespace rondo::gpu
