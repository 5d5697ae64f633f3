#include "io/stored_tensors.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "io/packed_weights.h"

namespace rondo::io {
namespace {

// Beyond any disk, and small enough that sums of sizes and offsets cannot overflow.
constexpr int64_t kMaxExtent = int64_t{1} << 56;

uint64_t checked_size(const StoredTensors::Entry& entry) {
  int64_t extent = 1;  // Leaves out zeros, which would hide the other sizes.
  for (const int64_t size : entry.shape) {
    if (size < 0 || size > kMaxExtent / extent)
      fail("tensor '{}' has the impossible shape {}", entry.name, to_string(entry.shape));
    extent *= std::max<int64_t>(size, 1);
  }
  if (entry.offset > kMaxExtent) fail("tensor '{}' has the impossible offset {}", entry.name, entry.offset);
  if (entry.packed != nullptr) return entry.packed->byte_size(entry.name, entry.shape);
  const int64_t row = entry.shape.empty() ? 1 : entry.shape.back();
  if (row % block_size(entry.type) != 0) {
    fail("tensor '{}' has rows of {} values, which are not whole {} blocks of {}", entry.name, row,
         name(entry.type), block_size(entry.type));
  }
  return byte_size(entry.type, numel(entry.shape));
}

StoredTensor stored_tensor(StoredTensors::Entry entry, std::span<const std::byte> data) {
  const auto bytes = data.subspan(entry.offset, checked_size(entry));
  if (entry.packed != nullptr)
    return entry.packed->unpacked(std::move(entry.name), std::move(entry.shape), bytes);
  return {std::move(entry.name), entry.type, std::move(entry.shape), bytes};
}

// Puts the file's path before any error.
template <typename Action>
auto naming(const MappedFile& file, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", file.path(), error.what());
  }
}

}  // namespace

void StoredTensor::read_rows(int64_t first, std::span<std::byte> to) const {
  if (to.empty()) return;
  const int64_t row_bytes = byte_size(type, shape.empty() ? 1 : shape.back());
  const int64_t rows = std::ssize(to) / row_bytes;
  const int64_t step = ceil_div(256 * kKiB, row_bytes);
  const auto read_piece = [&](int64_t piece) {
    for (int64_t row = piece * step; row < std::min(rows, (piece + 1) * step); ++row) {
      if (unpack_row) {
        unpack_row(first + row, to.subspan(row * row_bytes, row_bytes));
      } else {
        std::memcpy(&to[row * row_bytes], &bytes[(first + row) * row_bytes], row_bytes);
      }
    }
  };
  if (rows <= step) return read_piece(0);
  parallel_for(ceil_div(rows, step), read_piece);
}

const StoredTensor* StoredTensors::find(std::string_view name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &tensors_[found->second];
}

const StoredTensor& StoredTensors::at(std::string_view name) const {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) fail("{} has no tensor '{}'", path_, name);
  return *tensor;
}

void StoredTensors::add(const MappedFile& file, uint64_t start, std::vector<Entry> entries) {
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.offset < b.offset; });
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    const uint64_t size = naming(file, [&] { return checked_size(entry); });
    if (size > 0 && entry.offset < end) fail("{}: tensor '{}' overlaps another", file.path(), entry.name);
    end = std::max(end, entry.offset + size);
  }
  if (!entries.empty() && start + end > file.bytes().size()) {
    fail("{} is truncated: it has {} bytes, and its tensors need {}", file.path(), file.bytes().size(),
         start + end);
  }

  files_.push_back(file);
  for (Entry& entry : entries) {
    if (!index_.emplace(entry.name, tensors_.size()).second) {
      fail("{}: tensor '{}' appears twice", file.path(), entry.name);
    }
    tensors_.push_back(
        naming(file, [&] { return stored_tensor(std::move(entry), file.bytes().subspan(start)); }));
  }
}

MappedFile map_weights(const std::string& path) {
  MappedFile file(path);
  if (file.bytes().empty()) fail("{} is empty", path);
  if (file.text().starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the weights; run `git lfs pull` in its repository", path);
  }
  return file;
}

}  // namespace rondo::io
