#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::gpu {

// A 128-bit hash of a list of strings.
class Digest {
 public:
  // The digest of this list with one more entry.
  Digest with(std::span<const std::byte> entry) const;
  Digest with(std::string_view entry) const { return with(std::as_bytes(std::span(entry))); }

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;

 private:
  std::array<uint64_t, 2> words_ = {};
};

// Bytes that are costly to make, one file for each. Any number of threads and processes may share a folder. A
// damaged file is a miss, and a folder that cannot be written keeps nothing: neither is an error.
class DiskCache {
 public:
  // Once the files exceed `max_bytes`, the least recently used are removed.
  DiskCache(std::string folder, int64_t max_bytes);

  std::optional<std::vector<std::byte>> load(const Digest& key) const;
  void store(const Digest& key, std::span<const std::byte> bytes);

 private:
  void evict() const;

  std::string folder_;
  int64_t max_bytes_;
  std::atomic<int64_t> bytes_until_eviction_ = 0;
};

}  // namespace rondo::gpu
