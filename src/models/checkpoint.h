#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/gguf.h"
#include "models/architectures.h"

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

  // A folder's have GGUF's names, shapes and values, but keep their order of heads and of RoPE's pairs.
  const NamedTensors& tensors() const { return tensors_; }
  // Null if there is no such tensor.
  const io::StoredTensor* find(std::string_view name) const;
  // What this kind of file would call a tensor.
  std::string name_in_file(std::string_view name) const;
  // From one kind of file's name for a tensor to the other's.
  std::string folder_name(std::string_view name) const;
  std::string gguf_name(std::string_view name) const;

 private:
  void name_folder_tensors();

  std::string path_;
  std::optional<io::Gguf> gguf_;
  ModelConfig config_;
  io::StoredTensors files_;  // Keeps the tensors mapped.
  NamedTensors tensors_;
};

}  // namespace rondo
