#include "gpu/kernel_cache.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace rondo::gpu {
namespace {

constexpr size_t kMaxKernels = 2048;

}  // namespace

KernelCache::KernelCache(Driver& driver)
    : driver_(&driver), compiler_(driver.capabilities().language, library_defines(driver.capabilities())) {}

void KernelCache::expect(std::span<const Launch> launches) {
  for (const Launch& launch : launches) {
    if (entries_.contains(launch.source.text)) continue;
    expected_.try_emplace(launch.source.text, Expected{launch.source.name, launch.shape});
  }
}

void KernelCache::load_expected() {
  const auto expected = std::exchange(expected_, {});
  std::vector<KernelSource> sources;
  for (const auto& [text, kernel] : expected) {
    debug(Debug::Sources, "{}", text);
    sources.push_back({kernel.name, text});
  }
  // The quickest family goes last, so that no slow kernel is left to compile alone at the end.
  std::ranges::stable_partition(sources, [](const KernelSource& source) { return source.name != "map"; });

  std::vector<std::shared_ptr<const Kernel>> loaded(sources.size());
  compiler_.compile(sources, [&](size_t i, std::span<const std::byte> code) {
    loaded[i] = driver_->load(sources[i].name, code, expected.at(sources[i].text).shape);
  });
  for (size_t i = 0; i < sources.size(); ++i) entries_[sources[i].text] = {loaded[i], ++clock_};
  loaded_count_ += std::ssize(sources);
  driver_->save_pipelines();
}

std::vector<std::shared_ptr<const Kernel>> KernelCache::load(std::span<const Launch> launches) {
  expect(launches);
  if (!expected_.empty()) load_expected();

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
