#include "io/safetensors.h"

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

void add_file(const std::string& path, StoredTensors& tensors) {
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
