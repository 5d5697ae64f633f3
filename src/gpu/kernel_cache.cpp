#include "gpu/kernel_cache.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace rondo::gpu {
namespace {

constexpr size_t kMaxKernels = 2048;

std::string key_of(const KernelSource& source, KernelShape shape) {
  return fmt::format("{} {} {} {}", source.text, shape.threads, shape.resident, shape.dynamic_shared_bytes);
}

}  // namespace

KernelCache::KernelCache(Driver& driver)
    : driver_(&driver), compiler_(driver.capabilities().language, library_defines(driver.capabilities())) {}

void KernelCache::expect(std::span<const Launch> launches) {
  for (const Launch& launch : launches) {
    std::string key = key_of(launch.source, launch.shape);
    if (!entries_.contains(key) && !expected_.contains(key))
      expected_[std::move(key)] = {launch.source, launch.shape};
  }
}

void KernelCache::load_expected() {
  std::vector<Expected> batch;
  for (auto& [key, kernel] : std::exchange(expected_, {})) batch.push_back(std::move(kernel));
  // The quickest family goes last, so that no slow kernel is left to compile alone at the end.
  std::stable_partition(batch.begin(), batch.end(),
                        [](const Expected& kernel) { return kernel.source.name != "map"; });
  std::vector<KernelSource> sources;
  for (const Expected& kernel : batch) {
    debug(Debug::Sources, "{}", kernel.source.text);
    sources.push_back(kernel.source);
  }

  std::vector<std::shared_ptr<const Kernel>> loaded(sources.size());
  compiler_.compile(sources, [&](size_t i, std::span<const std::byte> code) {
    loaded[i] = driver_->load(sources[i].name, code, batch[i].shape);
  });
  for (size_t i = 0; i < sources.size(); ++i)
    entries_[key_of(sources[i], batch[i].shape)] = {loaded[i], ++clock_};
  loaded_count_ += std::ssize(sources);
  driver_->save_pipelines();
}

std::vector<std::shared_ptr<const Kernel>> KernelCache::load(std::span<const Launch> launches) {
  expect(launches);
  if (!expected_.empty()) load_expected();

  std::vector<std::shared_ptr<const Kernel>> kernels;
  for (const Launch& launch : launches) {
    Entry& entry = entries_.at(key_of(launch.source, launch.shape));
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
