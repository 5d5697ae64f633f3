#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "gpu/compiler.h"
#include "gpu/driver.h"
#include "gpu/generator/launch.h"

namespace rondo::gpu {

// The kernels that a driver has loaded, by their source and shape. Past a limit, it drops those that no
// executable holds.
class KernelCache {
 public:
  explicit KernelCache(Driver& driver);

  // Has the next `load` compile these too, since one large batch keeps more cores busy than several small
  // ones.
  void expect(std::span<const Launch> launches);

  // A kernel for each launch. Those that are new are compiled and loaded in parallel.
  std::vector<std::shared_ptr<const Kernel>> load(std::span<const Launch> launches);

  int64_t loaded_count() const { return loaded_count_; }

 private:
  struct Entry {
    std::shared_ptr<const Kernel> kernel;
    int64_t last_use = 0;
  };

  struct Expected {
    KernelSource source;
    KernelShape shape;
  };

  void load_expected();
  void evict();

  Driver* driver_;
  Compiler compiler_;
  std::unordered_map<std::string, Entry> entries_;
  std::map<std::string, Expected> expected_;
  int64_t loaded_count_ = 0;
  int64_t clock_ = 0;
};

}  // namespace rondo::gpu
