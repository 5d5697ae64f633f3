#include "io/gguf.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/system.h"
#include "io/gguf_types.h"
#include "io/packed_weights.h"

namespace rondo::io {
namespace {

constexpr uint64_t kMaxKeys = 65536;
constexpr uint64_t kMaxTensors = 1 << 20;
constexpr uint64_t kMaxNameLength = 1024;
constexpr uint32_t kMaxGgufRank = 4;

std::string supported_weight_types() {
  std::string names;
  for (const gguf::TensorType& known : gguf::kTensorTypes) {
    if (known.type ? is_float(*known.type) || is_quantized(*known.type)
                   : find_packed_format(known.name) != nullptr)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", known.name);
  }
  return names;
}

}  // namespace

// Reads the header of one file.
class GgufReader {
 public:
  explicit GgufReader(MappedFile mapped) : file(std::move(mapped)) {
    if (!file.text().starts_with("GGUF")) fail("{} is not a GGUF file", file.path());
    take(4);
    const auto version = read<uint32_t>();
    if (version != 0 && (version & 0xFFFF) == 0)
      fail("{} is big-endian, which is not supported", file.path());
    if (version != 2 && version != 3)
      fail("{} has GGUF version {}; 2 and 3 are supported", file.path(), version);
    tensor_count = read_count("tensors", kMaxTensors);
    const uint64_t key_count = read_count("metadata keys", kMaxKeys);

    for (uint64_t i = 0; i < key_count; ++i) {
      const std::string_view key = read_name();
      if (!metadata.emplace(key, read_value(key)).second)
        fail("{}: key '{}' appears twice", file.path(), key);
    }
    const int64_t alignment = integer_or("general.alignment", gguf::kDefaultAlignment);
    if (alignment > kGiB || alignment < 1 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
      fail("{}: general.alignment is {}, not a power of two up to 2^30", file.path(), alignment);
    }
    for (uint64_t i = 0; i < tensor_count; ++i) read_tensor(alignment);
    data_start = round_up(static_cast<int64_t>(position_), alignment);
  }

  int64_t integer_or(std::string_view key, int64_t fallback) const {
    const auto found = metadata.find(key);
    return found == metadata.end() ? fallback : found->second.integer();
  }

  MappedFile file;
  Gguf::Metadata metadata;
  uint64_t tensor_count;
  std::vector<StoredTensors::Entry> entries;  // Those of supported types.
  std::optional<std::string> unsupported;
  uint64_t data_start;

 private:
  // Checks that `count` items of `size` bytes can follow.
  void expect(uint64_t count, uint64_t size) const {
    if (count > (file.text().size() - position_) / size) {
      fail("{} is truncated or damaged: it has {} bytes, and its header needs at least {:.0f}", file.path(),
           file.text().size(),
           static_cast<double>(position_) + static_cast<double>(count) * static_cast<double>(size));
    }
  }

  std::string_view take(uint64_t size) {
    expect(size, 1);
    position_ += size;
    return file.text().substr(position_ - size, size);
  }

  template <typename T>
  T read() {
    return gguf::load<T>(take(sizeof(T)));
  }

  uint64_t read_count(std::string_view what, uint64_t limit) {
    const auto count = read<uint64_t>();
    if (count > limit)
      fail("{} is damaged: it declares {} {}, and the limit is {}", file.path(), count, what, limit);
    return count;
  }

  std::string_view read_name() { return take(read_count("bytes in a name", kMaxNameLength)); }

  GgufValue read_value(std::string_view key) {
    GgufValue value;
    value.origin_ = fmt::format("{}: {}", file.path(), key);
    value.type_ = read<uint32_t>();
    uint64_t count = 1;
    if (value.type_ == gguf::Array) {
      value.is_array_ = true;
      value.type_ = read<uint32_t>();
      count = read<uint64_t>();
    }
    if (value.type_ == gguf::Array) fail("{} is an array of arrays, which is not supported", value.origin_);
    if (value.type_ >= gguf::kTypes.size()) fail("{} has the unknown type {}", value.origin_, value.type_);

    expect(count, gguf::kTypes[value.type_].size);
    const uint64_t start = position_;
    if (value.type_ == gguf::String) {
      for (uint64_t i = 0; i < count; ++i) take(read<uint64_t>());
    } else {
      take(count * gguf::kTypes[value.type_].size);
    }
    value.size_ = static_cast<int64_t>(count);
    value.bytes_ = file.text().substr(start, position_ - start);
    return value;
  }

  void read_tensor(int64_t alignment) {
    const std::string_view name = read_name();
    const auto rank = read<uint32_t>();
    if (rank > kMaxGgufRank)
      fail("{}: tensor '{}' has {} axes, and the limit is {}", file.path(), name, rank, kMaxGgufRank);
    Shape shape(rank);
    for (auto size = shape.rbegin(); size != shape.rend(); ++size) *size = read<int64_t>();
    const auto code = read<uint32_t>();
    const auto offset = read<uint64_t>();
    if (offset % alignment != 0) {
      fail("{}: tensor '{}' has the offset {}, not a multiple of {}", file.path(), name, offset, alignment);
    }

    const auto* known = std::find_if(gguf::kTensorTypes.begin(), gguf::kTensorTypes.end(),
                                     [&](const gguf::TensorType& type) { return type.code == code; });
    const bool is_known = known != gguf::kTensorTypes.end();
    const PackedFormat* packed = is_known ? find_packed_format(known->name) : nullptr;
    if (is_known && (known->type || packed != nullptr)) {
      entries.push_back(
          {std::string(name), known->type.value_or(DType::U8), std::move(shape), offset, packed});
    } else if (!unsupported) {
      unsupported =
          fmt::format("{}: tensor '{}' has the unsupported type {}; weights can be {}", file.path(), name,
                      is_known ? std::string(known->name) : std::to_string(code), supported_weight_types());
    }
  }

  uint64_t position_ = 0;
};

Gguf::Gguf(const std::string& path) : file_(map_weights(path)), tensors_(path) {
  GgufReader named(file_);
  const int64_t count = std::max<int64_t>(named.integer_or("split.count", 1), 1);
  const std::vector<std::string> paths = count == 1 ? std::vector{path} : gguf_parts(path);
  if (std::ssize(paths) != count) {
    fail("{} is one of {} parts, so its name must end like -00001-of-{:05}.gguf", path, count, count);
  }

  int64_t declared_tensors = 0;
  int64_t found_tensors = 0;
  const auto add_part = [&](GgufReader part, int64_t index) {
    if (count > 1 &&
        (part.integer_or("split.no", -1) != index || part.integer_or("split.count", 1) != count)) {
      fail("{} is not part {} of {}, as its name says", part.file.path(), index + 1, count);
    }
    tensors_.add(part.file, part.data_start, std::move(part.entries));
    found_tensors += static_cast<int64_t>(part.tensor_count);
    if (!unsupported_) unsupported_ = std::move(part.unsupported);
    if (index > 0) return;
    declared_tensors = part.integer_or("split.tensors.count", -1);
    file_ = part.file;
    metadata_ = std::move(part.metadata);
  };
  for (int64_t i = 0; i < count; ++i) {
    if (!is_file(paths[i])) fail("part {} of {} is missing: {}", i + 1, count, paths[i]);
    // NOLINTNEXTLINE(bugprone-use-after-move): the paths differ, so this moves once.
    add_part(paths[i] == path ? std::move(named) : GgufReader(map_weights(paths[i])), i);
  }
  if (count > 1 && found_tensors != declared_tensors) {
    fail("the parts of {} hold {} tensors, but should hold {}", path, found_tensors, declared_tensors);
  }
}

const GgufValue* Gguf::find(std::string_view key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? nullptr : &found->second;
}

const GgufValue& Gguf::at(std::string_view key) const {
  const GgufValue* value = find(key);
  if (value == nullptr) fail("{} lacks the key {}", path(), key);
  return *value;
}

const StoredTensors& Gguf::tensors() const {
  if (unsupported_) throw Error(*unsupported_);
  return tensors_;
}

std::vector<std::string> gguf_parts(const std::string& name) {
  constexpr size_t kSuffix = std::string_view("-00001-of-00003.gguf").size();
  if (name.size() < kSuffix) return {name};
  const std::string stem = name.substr(0, name.size() - kSuffix);
  const int64_t count = leading_integer(name.substr(stem.size() + 10, 5)).value_or(0);
  std::vector<std::string> parts;
  for (int64_t i = 1; i <= count; ++i) parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, i, count));
  if (std::find(parts.begin(), parts.end(), name) == parts.end()) return {name};
  return parts;
}

}  // namespace rondo::io
