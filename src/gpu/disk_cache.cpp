#include "gpu/disk_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/log.h"
#include "rondo/error.h"

namespace rondo::gpu {
namespace {

namespace fs = std::filesystem;

// A file is named for its key. It holds the digest of the key and the bytes, then the bytes.
constexpr size_t kHexLength = 32;

// The folder is listed once for each such share of its limit that is written.
constexpr int64_t kEvictionsPerLimit = 16;

// Also true of the temporary file that a killed writer leaves.
bool is_entry(const std::string& name) {
  const size_t digits = std::min(name.find_first_not_of("0123456789abcdef"), name.size());
  return digits == kHexLength && (name.size() == digits || name.ends_with(".tmp"));
}

}  // namespace

Digest Digest::with(std::span<const std::byte> entry) const {
  const XXH128_hash_t hash = XXH3_128bits(entry.data(), entry.size());
  const std::array<uint64_t, 4> chain = {words_[0], words_[1], hash.low64, hash.high64};
  const XXH128_hash_t chained = XXH3_128bits(chain.data(), sizeof(chain));
  Digest result;
  result.words_ = {chained.low64, chained.high64};
  return result;
}

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", words_[0], words_[1]); }

DiskCache::DiskCache(std::string folder, int64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {}

std::optional<std::vector<std::byte>> DiskCache::load(const Digest& key) const {
  const std::string path = folder_ + "/" + key.hex();
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size > static_cast<uintmax_t>(max_bytes_)) return std::nullopt;

  std::string contents;
  try {
    contents = read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (contents.size() < kHexLength) return std::nullopt;
  const auto bytes = std::as_bytes(std::span(contents)).subspan(kHexLength);
  if (!contents.starts_with(key.with(bytes).hex())) return std::nullopt;

  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::vector(bytes.begin(), bytes.end());
}

void DiskCache::store(const Digest& key, std::span<const std::byte> bytes) {
  std::string contents = key.with(bytes).hex();
  contents.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (std::ssize(contents) > max_bytes_) return;
  try {
    write_file_atomically(folder_ + "/" + key.hex(), contents);
  } catch (const Error& error) {
    debug(Debug::Devices, "not cached: {}", error.what());
    return;
  }
  if ((bytes_until_eviction_ -= std::ssize(contents)) < 0) {
    bytes_until_eviction_ = max_bytes_ / kEvictionsPerLimit;
    evict();
  }
}

// Files may vanish meanwhile, since other processes evict too.
void DiskCache::evict() const {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; !error && file != end; file.increment(error)) {
    if (!is_entry(file->path().filename())) continue;
    std::error_code gone;
    const auto bytes = static_cast<int64_t>(file->file_size(gone));
    if (!gone) entries.push_back({file->last_write_time(gone), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);

  // Leaves room for what is written before the next eviction.
  int64_t room = max_bytes_ - max_bytes_ / kEvictionsPerLimit;
  for (const Entry& entry : entries) {
    room -= entry.bytes;
    if (room < 0) fs::remove(entry.path, error);
  }
}

}  // namespace rondo::gpu
