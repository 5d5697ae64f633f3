#include "rondo/serialize.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "io/json.h"
#include "io/safetensors.h"

// The metadata's "rondo.tree" is JSON. Null, bools, integers, finite floats, strings and lists are
// themselves. The rest are {"float": "inf"}, {"tensor": name}, {"tuple": [items]} and {"dict": [[key, value],
// ...]}.
namespace rondo {
namespace {

using nlohmann::json;

constexpr const char* kVersionKey = "rondo.version";
constexpr const char* kTreeKey = "rondo.tree";
constexpr const char* kCheckpointVersion = "1";
constexpr int kDeepestTree = 32;

class TreeWriter {
 public:
  std::vector<io::TensorToWrite> tensors;

  json encode(const State& state, const std::string& name, int depth) {
    if (depth > kDeepestTree) fail("save: the state is nested more than {} deep", kDeepestTree);
    switch (state.kind()) {
      case State::Kind::None:
        return nullptr;
      case State::Kind::Bool:
        return state.integer() != 0;
      case State::Kind::Integer:
        return state.integer();
      case State::Kind::Float:
        if (std::isfinite(state.number())) return state.number();
        return {{"float", std::isnan(state.number()) ? "nan" : state.number() > 0 ? "inf" : "-inf"}};
      case State::Kind::String:
        return state.text();
      case State::Kind::Tensor:
        return {{"tensor", add(state.tensor(), depth == 0 ? "tensor" : name)}};
      default:
        return encode_items(state, depth == 0 ? "" : name + ".", depth + 1);
    }
  }

 private:
  json encode_items(const State& state, const std::string& prefix, int depth) {
    json items = json::array();
    for (size_t i = 0; i < state.items().size(); ++i) {
      if (state.kind() == State::Kind::Dict) {
        const State::Key& key = state.keys()[i];
        items.push_back(json::array({std::visit([](const auto& value) { return json(value); }, key),
                                     encode(state.items()[i], prefix + to_string(key), depth)}));
      } else {
        items.push_back(encode(state.items()[i], prefix + std::to_string(i), depth));
      }
    }
    if (state.kind() == State::Kind::List) return items;
    return json::object({{state.kind() == State::Kind::Dict ? "dict" : "tuple", std::move(items)}});
  }

  // {"a.b": x, "a": {"b": y}} joins to one name twice.
  std::string add(const Tensor& tensor, std::string name) {
    while (!names_.insert(name).second) name += "'";
    tensors.push_back({name, tensor.dtype(), tensor.shape(),
                       [tensor](std::span<std::byte> bytes) { tensor.read_bytes(bytes); }});
    return name;
  }

  std::set<std::string> names_ = {"__metadata__"};
};

struct TreeReader {
  const std::string& path;
  const io::StoredTensors& tensors;
  const Device& device;
  std::set<std::string> used;

  [[noreturn]] void fail_as_damaged() const { fail("{} is damaged: its {} is malformed", path, kTreeKey); }

  Tensor upload(const std::string& name) {
    if (!used.insert(name).second) fail_as_damaged();
    const io::StoredTensor& stored = tensors.at(name);
    return Tensor::from_bytes(stored.type, stored.shape, stored.bytes, device);
  }

  std::vector<State> decode_items(const json& items) {
    std::vector<State> states;
    for (const json& item : items) states.push_back(decode(item));
    return states;
  }

  State decode_dict(const json& entries) {
    State dict = State::dict();
    for (const json& entry : entries) {
      if (!entry.is_array() || entry.size() != 2 || !(entry[0].is_string() || entry[0].is_number_integer()))
        fail_as_damaged();
      dict.set(entry[0].is_string() ? State::Key(entry[0].get<std::string>()) : entry[0].get<int64_t>(),
               decode(entry[1]));
    }
    return dict;
  }

  State decode(const json& value) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (value.is_null()) return {};
    if (value.is_boolean()) return value.get<bool>();
    if (value.is_number_integer()) return value.get<int64_t>();
    if (value.is_number()) return value.get<double>();
    if (value.is_string()) return value.get<std::string>();
    if (value.is_array()) return State::list(decode_items(value));
    if (value.size() != 1) fail_as_damaged();
    const std::string tag = value.begin().key();
    const json& content = value.front();
    if (tag == "tensor" && content.is_string()) return upload(content.get<std::string>());
    if (tag == "tuple" && content.is_array()) return State::tuple(decode_items(content));
    if (tag == "dict" && content.is_array()) return decode_dict(content);
    if (tag == "float" && content == "nan") return std::nan("");
    if (tag == "float" && (content == "inf" || content == "-inf"))
      return content == "inf" ? kInfinity : -kInfinity;
    fail_as_damaged();
  }
};

}  // namespace

void save(const State& state, const std::string& path) {
  TreeWriter writer;
  const json tree = writer.encode(state, "", 0);
  std::string text;
  try {
    text = tree.dump();
  } catch (const json::type_error&) {
    fail("save: a key or a string is not UTF-8");
  }
  // transformers wants "format" in any file that has metadata.
  io::write_safetensors(path, std::move(writer.tensors),
                        {{"format", "pt"}, {kVersionKey, kCheckpointVersion}, {kTreeKey, std::move(text)}});
}

State load(const std::string& path, const Device& device) {
  io::SafetensorsFile file = io::read_checked_safetensors(path);
  TreeReader reader = {path, file.tensors, device, {}};
  if (!file.metadata.contains(kVersionKey) && !file.metadata.contains(kTreeKey)) {
    State dict = State::dict();
    for (const io::StoredTensor& stored : file.tensors.all())
      dict.set(stored.name, reader.upload(stored.name));
    return dict;
  }
  if (file.metadata[kVersionKey] != kCheckpointVersion) {
    fail("{} has format version '{}', and this Rondo reads version {}; it needs a newer one", path,
         file.metadata[kVersionKey], kCheckpointVersion);
  }
  State state = reader.decode(io::parse_json(file.metadata[kTreeKey], "the metadata of " + path));
  if (reader.used.size() != file.tensors.all().size()) reader.fail_as_damaged();
  return state;
}

}  // namespace rondo
