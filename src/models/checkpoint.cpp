#include "models/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/files.h"
#include "io/safetensors.h"

namespace rondo {
namespace {

// The start of a tensor's name in each kind of file.
struct Spelling {
  std::string_view gguf, hugging_face;
};
using Side = std::string_view Spelling::*;

constexpr Spelling kLayer = {"blk.", "model.layers."};
constexpr auto kSpellings = std::to_array<Spelling>({
    {"token_embd.", "model.embed_tokens."},
    {"output_norm.", "model.norm."},
    {"output.", "lm_head."},
    {"attn_norm.", "input_layernorm."},
    {"attn_q.", "self_attn.q_proj."},
    {"attn_k.", "self_attn.k_proj."},
    {"attn_v.", "self_attn.v_proj."},
    {"attn_q_norm.", "self_attn.q_norm."},
    {"attn_k_norm.", "self_attn.k_norm."},
    {"attn_output.", "self_attn.o_proj."},
    {"ffn_norm.", "post_attention_layernorm."},
    {"ffn_gate.", "mlp.gate_proj."},
    {"ffn_up.", "mlp.up_proj."},
    {"ffn_down.", "mlp.down_proj."},
});

// A name that has no other spelling stays as it is.
std::string respell(std::string_view name, Side from, Side to) {
  std::string layer;
  std::string_view rest = name;
  if (rest.starts_with(kLayer.*from)) {
    rest.remove_prefix((kLayer.*from).size());
    const std::string_view number = rest.substr(0, rest.find('.') + 1);
    layer = std::string(kLayer.*to).append(number);
    rest.remove_prefix(number.size());
  }
  for (const Spelling& spelling : kSpellings) {
    if (rest.starts_with(spelling.*from)) {
      return layer.append(spelling.*to).append(rest.substr((spelling.*from).size()));
    }
  }
  return std::string(name);
}

std::optional<io::Gguf> open_gguf(const std::string& path) {
  return is_directory(path) ? std::nullopt : std::optional(io::Gguf(path));
}

bool same_values(const io::StoredTensor& a, const io::StoredTensor& b) {
  return a.type == b.type && a.shape == b.shape &&
         std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0;
}

}  // namespace

Checkpoint::Checkpoint(std::string path)
    : path_(std::move(path)),
      gguf_(open_gguf(path_)),
      config_(gguf_ ? ModelConfig::from_gguf(*gguf_) : ModelConfig::from_json(path_ + "/config.json")),
      files_(gguf_ ? gguf_->tensors() : io::read_safetensors(path_)) {
  for (const io::StoredTensor& tensor : files_.all()) {
    // Old checkpoints saved RoPE's frequencies, which follow from the configuration.
    if (tensor.name.ends_with(".rotary_emb.inv_freq")) continue;
    tensors_.emplace(gguf_ ? tensor.name : respell(tensor.name, &Spelling::hugging_face, &Spelling::gguf),
                     tensor);
  }

  // A tied matrix may be saved under either name or both. As in transformers, two that differ are not tied.
  const io::StoredTensor* output = find("output.weight");
  if (config_.tied_embeddings && output != nullptr) {
    const auto [embedding, only_output] = tensors_.emplace("token_embd.weight", *output);
    config_.tied_embeddings = only_output || same_values(embedding->second, *output);
    if (config_.tied_embeddings) tensors_.erase("output.weight");
  }
}

const io::StoredTensor* Checkpoint::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

std::string Checkpoint::name_in_file(std::string_view name) const {
  return gguf_ ? std::string(name) : respell(name, &Spelling::gguf, &Spelling::hugging_face);
}

}  // namespace rondo
