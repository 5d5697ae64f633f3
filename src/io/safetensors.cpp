#include "io/safetensors.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "io/json.h"

namespace rondo::io {
namespace {

using nlohmann::json;

constexpr uint64_t kMaxHeaderSize = 100'000'000;  // The format's own limit.
constexpr size_t kMaxRank = 16;
constexpr const char* kChecksumKey = "rondo.checksum";

using Metadata = std::map<std::string, std::string>;

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"F32", DType::F32},
    {"F16", DType::F16},
    {"BF16", DType::BF16},
    {"I32", DType::I32},
    {"U32", DType::U32},
    {"I8", DType::I8},
    {"U8", DType::U8},
    {"BOOL", DType::Bool},
    {"I64", DType::I64},
});

// One tensor's description in the header of the file at `path`.
struct Description {
  const std::string& path;
  const std::string& name;
  const json& fields;

  DType type() const {
    const auto field = fields.find("dtype");
    if (field == fields.end() || !field->is_string()) fail("{}: tensor '{}' has no valid dtype", path, name);
    const auto& text = field->get_ref<const std::string&>();
    for (const auto& [known, type] : kTypes) {
      if (text == known) return type;
    }
    fail("{}: tensor '{}' has the unsupported type {}; weights can be F32, F16 or BF16", path, name, text);
  }

  std::vector<int64_t> sizes(const char* key, size_t fewest, size_t most) const {
    const auto field = fields.find(key);
    const auto is_size = [](const json& item) {
      return item.is_number_integer() && item.get<int64_t>() >= 0;
    };
    if (field == fields.end() || !field->is_array() || field->size() < fewest || field->size() > most ||
        !std::all_of(field->begin(), field->end(), is_size)) {
      fail("{}: tensor '{}' has no valid {}", path, name, key);
    }
    return field->get<std::vector<int64_t>>();
  }
};

// Returns the strings of the file's metadata.
Metadata add_file(const std::string& path, StoredTensors& tensors) {
  const MappedFile file = map_weights(path);
  const std::string_view text = file.text();
  uint64_t header_size = 0;
  std::memcpy(&header_size, text.data(), std::min(sizeof(header_size), text.size()));
  if (header_size > kMaxHeaderSize) fail("{} is not a safetensors file", path);
  const uint64_t start = sizeof(header_size) + header_size;
  if (start > text.size())
    fail("{} is truncated: it has {} bytes, and its header needs {}", path, text.size(), start);
  const json header = parse_json(text.substr(sizeof(header_size), header_size), "the header of " + path);
  if (!header.is_object()) fail("{} is not a safetensors file", path);

  std::vector<StoredTensors::Entry> entries;
  std::vector<std::pair<std::string_view, int64_t>> declared_sizes;
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") continue;
    const Description tensor{path, name, fields};
    const std::vector<int64_t> range = tensor.sizes("data_offsets", 2, 2);
    entries.push_back(
        {name, tensor.type(), tensor.sizes("shape", 0, kMaxRank), static_cast<uint64_t>(range[0])});
    declared_sizes.emplace_back(name, range[1] - range[0]);
  }
  tensors.add(file, start, std::move(entries));

  for (const auto& [name, size] : declared_sizes) {
    const StoredTensor& tensor = tensors.at(name);
    if (std::ssize(tensor.bytes) != size) {
      fail("{}: tensor '{}' has {} bytes, but {} {} takes {}", path, name, size, rondo::name(tensor.type),
           to_string(tensor.shape), tensor.bytes.size());
    }
  }

  Metadata metadata;
  if (const auto found = header.find("__metadata__"); found != header.end() && found->is_object()) {
    for (const auto& [key, value] : found->get_ref<const json::object_t&>()) {
      if (value.is_string()) metadata[key] = value.get<std::string>();
    }
  }
  return metadata;
}

// Of the metadata and the tensors, in any order, so it survives a copy by another writer.
class Checksum {
 public:
  explicit Checksum(const Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != kChecksumKey) add(key, std::as_bytes(std::span(value)));
    }
  }

  void add(const std::string& name, DType type, const Shape& shape, std::span<const std::byte> bytes) {
    add(fmt::format("{} {} {}", name, rondo::name(type), to_string(shape)), bytes);
  }
  std::string text() const { return fmt::format("{:016x}", sum_); }

 private:
  void add(std::string_view label, std::span<const std::byte> bytes) {
    sum_ += XXH3_64bits_withSeed(bytes.data(), bytes.size(), XXH3_64bits(label.data(), label.size()));
  }

  uint64_t sum_ = 0;
};

// With its length in front, and padded so that the data is aligned.
std::string header_for(const std::string& path, const std::vector<TensorToWrite>& tensors,
                       const Metadata& metadata) {
  json header = {{"__metadata__", metadata}};
  int64_t end = 0;
  for (const TensorToWrite& tensor : tensors) {
    const auto known = std::ranges::find(kTypes, tensor.type, &std::pair<std::string_view, DType>::second);
    if (known == kTypes.end() || tensor.shape.size() > kMaxRank) {
      fail("cannot write {}: tensor '{}' is {} {}, which safetensors cannot hold", path, tensor.name,
           name(tensor.type), to_string(tensor.shape));
    }
    if (header.contains(tensor.name)) fail("cannot write {}: the name '{}' is taken", path, tensor.name);
    const int64_t begin = end;
    end += byte_size(tensor.type, numel(tensor.shape));
    header[tensor.name] = {{"dtype", known->first}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    fail("cannot write {}: a name or a string is not UTF-8", path);
  }
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t size = text.size();
  if (size > kMaxHeaderSize)
    fail("cannot write {}: its names and plain values take {} bytes, and the limit is {}", path, size,
         kMaxHeaderSize);
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text;
}

}  // namespace

StoredTensors read_safetensors(const std::string& path) {
  StoredTensors tensors(path);
  const std::string whole = is_directory(path) ? path + "/model.safetensors" : path;
  const std::string index = whole + ".index.json";
  if (!is_directory(path) || is_file(whole)) {
    add_file(whole, tensors);
  } else if (is_file(index)) {
    for (const std::string& shard : safetensors_shards(index)) add_file(path + "/" + shard, tensors);
  } else {
    fail("{} has neither model.safetensors nor model.safetensors.index.json", path);
  }
  return tensors;
}

SafetensorsFile read_checked_safetensors(const std::string& path) {
  SafetensorsFile file = {StoredTensors(path), {}};
  file.metadata = add_file(path, file.tensors);
  if (const auto expected = file.metadata.find(kChecksumKey); expected != file.metadata.end()) {
    Checksum checksum(file.metadata);
    for (const StoredTensor& tensor : file.tensors.all())
      checksum.add(tensor.name, tensor.type, tensor.shape, tensor.bytes);
    if (checksum.text() != expected->second)
      fail("{} is damaged: its contents do not match its checksum", path);
  }
  return file;
}

void write_safetensors(const std::string& path, std::vector<TensorToWrite> tensors, Metadata metadata) {
  // Wider elements first, so that each tensor is aligned without gaps, which the format forbids.
  std::stable_sort(tensors.begin(), tensors.end(), [](const TensorToWrite& a, const TensorToWrite& b) {
    return block_bytes(a.type) > block_bytes(b.type);
  });
  Checksum checksum(metadata);
  metadata[kChecksumKey] = checksum.text();  // Holds the place of the final one.
  const std::string header = header_for(path, tensors, metadata);
  replace_file(path, [&](const File& file) {
    file.append(header);
    std::string buffer;
    for (const TensorToWrite& tensor : tensors) {
      buffer.resize(byte_size(tensor.type, numel(tensor.shape)));
      tensor.read(std::as_writable_bytes(std::span(buffer)));
      checksum.add(tensor.name, tensor.type, tensor.shape, std::as_bytes(std::span(buffer)));
      file.append(buffer);
    }
    metadata[kChecksumKey] = checksum.text();
    file.overwrite(0, header_for(path, tensors, metadata));
    file.sync();
  });
}

std::vector<std::string> safetensors_shards(const std::string& index_path) {
  const json index = read_json(index_path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    fail("{} has no weight_map", index_path);
  }
  std::set<std::string> shards;
  for (const json& shard : *weight_map) {
    if (!shard.is_string()) fail("{} has a {} where a file's name should be", index_path, shard.type_name());
    const auto& name = shard.get_ref<const std::string&>();
    if (!stays_inside_folder(name))
      fail("{} lists '{}', which is not a file inside its folder", index_path, name);
    shards.insert(name);
  }
  return {shards.begin(), shards.end()};
}

}  // namespace rondo::io
