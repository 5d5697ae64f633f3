#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "io/gguf.h"
#include "io/stored_tensors.h"
#include "models/config.h"

namespace rondo {

// A model's files, mapped: its configuration, and its tensors under their GGUF names. Opening one reads no
// weights.
class Checkpoint {
 public:
  // A GGUF file, any part of a split one, or a Hugging Face folder.
  explicit Checkpoint(std::string path);

  const std::string& path() const { return path_; }
  // Null for a folder.
  const io::Gguf* gguf() const { return gguf_ ? &*gguf_ : nullptr; }
  const ModelConfig& config() const { return config_; }

  // The keys are GGUF's names, such as "blk.0.attn_q.weight". Each tensor keeps the name it has in its file.
  const std::map<std::string, io::StoredTensor, std::less<>>& tensors() const { return tensors_; }
  // Null if there is no such tensor.
  const io::StoredTensor* find(std::string_view name) const;
  // What this kind of file would call a tensor.
  std::string name_in_file(std::string_view name) const;

 private:
  std::string path_;
  std::optional<io::Gguf> gguf_;
  ModelConfig config_;
  io::StoredTensors files_;  // Keeps the tensors mapped.
  std::map<std::string, io::StoredTensor, std::less<>> tensors_;
};

}  // namespace rondo
