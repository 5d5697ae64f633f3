#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "rondo/dtype.h"
#include "rondo/shape.h"

namespace rondo::io {

struct PackedFormat;

// A tensor as it lies in a mapped file.
struct StoredTensor {
  std::string name;
  DType type;
  Shape shape;                       // Outermost first in every format, so a weight is [out, in].
  std::span<const std::byte> bytes;  // Exactly the tensor, row-major. Not necessarily aligned.
  // Set if `bytes` are in a layout of their own (packed_weights.h). It writes one row as `type`.
  std::function<void(int64_t row, std::span<std::byte>)> unpack_row = nullptr;

  // Copies or unpacks whole rows of the last axis, in parallel.
  void read_rows(int64_t first, std::span<std::byte> to) const;
};

// The tensors of a model's files, in file order. It keeps the files mapped, as does each copy of it.
class StoredTensors {
 public:
  // `path` is what errors call the whole set.
  explicit StoredTensors(std::string path) : path_(std::move(path)) {}

  const std::vector<StoredTensor>& all() const { return tensors_; }
  // Null if there is no such tensor.
  const StoredTensor* find(std::string_view name) const;
  // Throws if there is no such tensor.
  const StoredTensor& at(std::string_view name) const;

  // A tensor as a file's header declares it.
  struct Entry {
    std::string name;
    DType type;
    Shape shape;
    uint64_t offset;                       // From the start of the file's data.
    const PackedFormat* packed = nullptr;  // If set, it stands in for `type`.
  };

  // For readers: adds the tensors of a file whose data begins at byte `start`, after checking names, shapes
  // and ranges.
  void add(const MappedFile& file, uint64_t start, std::vector<Entry> entries);

 private:
  std::string path_;
  std::vector<MappedFile> files_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, size_t, std::less<>> index_;
};

// Maps a file of weights. Throws for an empty one, and for the pointer that Git leaves where Git LFS is
// missing.
MappedFile map_weights(const std::string& path);

}  // namespace rondo::io
