#include "models/tiny/tiny_model.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/formats.h"

namespace rondo::test {
namespace {

constexpr int kHeads = 4;
constexpr int kKvHeads = 2;
constexpr int kHeadWidth = 16;
constexpr int64_t kAlignment = 32;

// How byte-level BPE spells each byte.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  for (int byte = 0, moved = 256; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int code = printable ? byte : moved++;
    tokens.push_back(
        code < 128 ? std::string(1, static_cast<char>(code))
                   : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
  }
  return tokens;
}

std::string encode(const std::vector<float>& values, DType type) {
  std::string bytes(byte_size(type, std::ssize(values)), '\0');
  quantize(type, values, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

template <typename T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string gguf_string(const std::string& text) { return raw<uint64_t>(text.size()) + text; }

std::string gguf_value(const TinyModel::Value& value) {
  if (const auto* integer = std::get_if<int>(&value)) return raw(5) + raw(*integer);
  if (const auto* number = std::get_if<float>(&value)) return raw(6) + raw(*number);
  if (const auto* text = std::get_if<std::string>(&value)) return raw(8) + gguf_string(*text);
  std::string items;
  if (const auto* integers = std::get_if<std::vector<int>>(&value)) {
    for (const int integer : *integers) items += raw(integer);
    return raw(9) + raw(5) + raw<uint64_t>(integers->size()) + items;
  }
  const auto& strings = std::get<std::vector<std::string>>(value);
  for (const std::string& text : strings) items += gguf_string(text);
  return raw(9) + raw(8) + raw<uint64_t>(strings.size()) + items;
}

void align(std::string& bytes) { bytes.resize(round_up(std::ssize(bytes), kAlignment)); }

// Rows i and i + kHeadWidth / 2 of each head become rows 2i and 2i + 1.
std::vector<float> interleave_halves(const TinyModel::Weight& weight) {
  const int64_t rows = weight.shape.front();
  const int64_t columns = numel(weight.shape) / rows;
  std::vector<float> values;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t source = row / kHeadWidth * kHeadWidth + row % kHeadWidth / 2 + row % 2 * kHeadWidth / 2;
    values.insert(values.end(), &weight.values[source * columns], &weight.values[source * columns] + columns);
  }
  return values;
}

std::string hugging_face_name(std::string name) {
  const std::pair<std::string, std::string> renamings[] = {
      {"blk.", "model.layers."},
      {"token_embd.", "model.embed_tokens."},
      {"output_norm.", "model.norm."},
      {"attn_norm.", "input_layernorm."},
      {"ffn_norm.", "post_attention_layernorm."},
      {"attn_q_norm.", "self_attn.q_norm."},
      {"attn_k_norm.", "self_attn.k_norm."},
      {"attn_q.", "self_attn.q_proj."},
      {"attn_k.", "self_attn.k_proj."},
      {"attn_v.", "self_attn.v_proj."},
      {"attn_output.", "self_attn.o_proj."},
      {"output.", "lm_head."},
      {"ffn_gate.", "mlp.gate_proj."},
      {"ffn_up.", "mlp.up_proj."},
      {"ffn_down.", "mlp.down_proj."},
  };
  for (const auto& [from, to] : renamings) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

std::string json_object(const std::map<std::string, std::string>& fields) {
  std::string text;
  for (const auto& [key, value] : fields)
    text += fmt::format("{}\"{}\": {}", text.empty() ? "" : ", ", key, value);
  return "{" + text + "}";
}

}  // namespace

TinyModel::TinyModel(const std::string& architecture, int layers, int64_t mlp_width)
    : architecture_(architecture) {
  std::mt19937 random;
  const auto add = [&](const std::string& name, const Shape& shape) {
    const bool is_norm = name.find("norm") != std::string::npos;
    std::normal_distribution<float> normal(is_norm ? 1 : 0, 0.2F);
    Weight& weight = tensors[name] = {shape, std::vector<float>(numel(shape))};
    for (float& value : weight.values) value = normal(random);
  };
  add("token_embd.weight", {kVocabulary, kWidth});
  add("output_norm.weight", {kWidth});
  add("output.weight", {kVocabulary, kWidth});
  for (int layer = 0; layer < layers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    add(block + "attn_norm.weight", {kWidth});
    for (const auto& [name, heads] :
         {std::pair("attn_q", kHeads), {"attn_k", kKvHeads}, {"attn_v", kKvHeads}}) {
      add(block + name + ".weight", {heads * kHeadWidth, kWidth});
      if (architecture == "qwen2") add(block + name + ".bias", {heads * kHeadWidth});
    }
    if (architecture == "qwen3") {
      add(block + "attn_q_norm.weight", {kHeadWidth});
      add(block + "attn_k_norm.weight", {kHeadWidth});
    }
    add(block + "attn_output.weight", {kWidth, kHeads * kHeadWidth});
    add(block + "ffn_norm.weight", {kWidth});
    add(block + "ffn_gate.weight", {mlp_width, kWidth});
    add(block + "ffn_up.weight", {mlp_width, kWidth});
    add(block + "ffn_down.weight", {kWidth, mlp_width});
  }

  const std::tuple<std::string, std::string, int> sizes[] = {
      {"num_hidden_layers", "block_count", layers},
      {"hidden_size", "embedding_length", kWidth},
      {"intermediate_size", "feed_forward_length", mlp_width},
      {"num_attention_heads", "attention.head_count", kHeads},
      {"num_key_value_heads", "attention.head_count_kv", kKvHeads},
      {"head_dim", "attention.key_length", kHeadWidth},
      {"max_position_embeddings", "context_length", kContext},
      {"vocab_size", "vocab_size", kVocabulary},
  };
  for (const auto& [json_key, gguf_key, size] : sizes) {
    config[json_key] = std::to_string(size);
    metadata[fmt::format("{}.{}", architecture, gguf_key)] = size;
  }
  config["model_type"] = '"' + architecture + '"';
  metadata["general.architecture"] = architecture;
  metadata[architecture + ".attention.layer_norm_rms_epsilon"] = 1e-6F;

  std::vector<std::string> tokens = byte_tokens();
  tokens.insert(tokens.end(), {"<s>", "</s>"});
  std::vector<int> types(256, 1);
  types.resize(kVocabulary, 3);
  metadata["tokenizer.ggml.model"] = "gpt2";
  metadata["tokenizer.ggml.pre"] = "gpt-2";
  metadata["tokenizer.ggml.tokens"] = tokens;
  metadata["tokenizer.ggml.token_type"] = types;
  metadata["tokenizer.ggml.merges"] = std::vector<std::string>();
  metadata["tokenizer.ggml.bos_token_id"] = kBos;
  metadata["tokenizer.ggml.eos_token_id"] = kEos;
}

TinyModel::~TinyModel() {
  for (const std::string& folder : folders_) std::filesystem::remove_all(folder);
}

std::string TinyModel::new_folder() {
  std::string pattern = testing::TempDir() + "rondo-model-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail("cannot make {}", pattern);
  return folders_.emplace_back(pattern);
}

std::string TinyModel::save(Files files, DType matrix_type) {
  return files == Files::Gguf ? save_split_gguf(1, matrix_type) : save_folder();
}

std::string TinyModel::save_split_gguf(int parts, DType matrix_type) {
  const std::map<DType, int> type_ids = {
      {DType::F32, 0}, {DType::F16, 1}, {DType::Q4_0, 2}, {DType::Q8_0, 8}};
  const std::string folder = new_folder();
  const auto path_of = [&](int part) {
    return parts == 1 ? folder + "/tiny.gguf"
                      : fmt::format("{}/tiny-{:05}-of-{:05}.gguf", folder, part + 1, parts);
  };
  for (int part = 0; part < parts; ++part) {
    std::map<std::string, Value> fields = part == 0 ? metadata : std::map<std::string, Value>();
    if (parts > 1) {
      fields.insert({{"split.no", part},
                     {"split.count", parts},
                     {"split.tensors.count", static_cast<int>(tensors.size())}});
    }
    std::string header, data;
    for (const auto& [key, value] : fields) header += gguf_string(key) + gguf_value(value);
    uint64_t count = 0;
    for (int index = 0; const auto& [name, weight] : tensors) {
      if (index++ % parts != part) continue;
      ++count;
      const DType type = weight.shape.size() == 2 ? matrix_type : DType::F32;
      header += gguf_string(name) + raw<uint32_t>(weight.shape.size());
      for (auto size = weight.shape.rbegin(); size != weight.shape.rend(); ++size) header += raw(*size);
      header += raw(type_ids.at(type)) + raw<uint64_t>(data.size());
      const bool rotated =
          name.find("attn_q.") != std::string::npos || name.find("attn_k.") != std::string::npos;
      data += encode(architecture_ == "llama" && rotated ? interleave_halves(weight) : weight.values, type);
      align(data);
    }
    header.insert(0, "GGUF" + raw(3) + raw(count) + raw<uint64_t>(fields.size()));
    align(header);
    write_file_atomically(path_of(part), header + data);
  }
  return path_of(0);
}

std::string TinyModel::save_folder() {
  std::map<std::string, std::string> entries;
  std::string data;
  for (const auto& [name, weight] : tensors) {
    const size_t start = data.size();
    data += encode(weight.values, DType::F32);
    entries[hugging_face_name(name)] =
        fmt::format(R"({{"dtype": "F32", "shape": {}, "data_offsets": [{}, {}]}})", to_string(weight.shape),
                    start, data.size());
  }
  const std::string header = json_object(entries);
  std::string folder = new_folder();
  write_file_atomically(folder + "/model.safetensors", raw<uint64_t>(header.size()) + header + data);
  write_file_atomically(folder + "/config.json", json_object(config));
  for (const auto& [name, contents] : other_files)
    write_file_atomically(fmt::format("{}/{}", folder, name), contents);
  return folder;
}

}  // namespace rondo::test
