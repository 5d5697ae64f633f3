#include "gpu/kernel_cache.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "base/log.h"
#include "base/parallel.h"

namespace rondo::gpu {
namespace {

constexpr size_t kMaxKernels = 2048;

}  // namespace

KernelCache::KernelCache(Driver& driver)
    : driver_(&driver), compiler_(driver.capabilities().language, library_defines(driver.capabilities())) {}

std::vector<std::shared_ptr<const Kernel>> KernelCache::load(std::span<const Launch> launches) {
  std::unordered_set<std::string_view> seen;
  std::vector<KernelSource> sources;
  std::vector<KernelShape> shapes;
  for (const Launch& launch : launches) {
    if (entries_.contains(launch.source.text) || !seen.insert(launch.source.text).second) continue;
    debug(Debug::Sources, "{}", launch.source.text);
    sources.push_back(launch.source);
    shapes.push_back(launch.shape);
  }

  if (!sources.empty()) {
    const std::vector<std::vector<std::byte>> codes = compiler_.compile(sources);
    std::vector<std::shared_ptr<const Kernel>> loaded(sources.size());
    parallel_for(std::ssize(sources),
                 [&](int64_t i) { loaded[i] = driver_->load(sources[i].name, codes[i], shapes[i]); });
    for (size_t i = 0; i < sources.size(); ++i) entries_[sources[i].text].kernel = loaded[i];
    loaded_count_ += std::ssize(sources);
    driver_->save_pipelines();
  }

  std::vector<std::shared_ptr<const Kernel>> kernels;
  for (const Launch& launch : launches) {
    Entry& entry = entries_.at(launch.source.text);
    entry.last_use = ++clock_;
    kernels.push_back(entry.kernel);
  }
  evict();
  return kernels;
}

void KernelCache::evict() {
  if (entries_.size() <= kMaxKernels) return;
  std::vector<int64_t> uses;
  uses.reserve(entries_.size());
  for (const auto& [source, entry] : entries_) uses.push_back(entry.last_use);
  const auto middle = uses.begin() + std::ssize(uses) / 2;
  std::ranges::nth_element(uses, middle);
  std::erase_if(entries_, [&](const auto& item) {
    return item.second.last_use < *middle && item.second.kernel.use_count() == 1;
  });
}

}  // namespace rondo::gpu
