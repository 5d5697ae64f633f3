#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "io/stored_tensors.h"

namespace rondo::io {

// Maps a safetensors file, or the weights of a Hugging Face folder: its model.safetensors, or else the shards
// that its model.safetensors.index.json lists. Every size and range has been checked against the files.
StoredTensors read_safetensors(const std::string& path);

// The shards that an index file lists, relative to its folder, which none of them leaves.
std::vector<std::string> safetensors_shards(const std::string& index_path);

struct SafetensorsFile {
  StoredTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Maps one file. If write_safetensors made it, all of it is checked against its checksum.
SafetensorsFile read_checked_safetensors(const std::string& path);

struct TensorToWrite {
  std::string name;
  DType type;
  Shape shape;
  std::function<void(std::span<std::byte>)> read;  // Fills in the elements, row-major.
};

// Writes one tensor at a time, and replaces the file only once the new one is whole and on the disk.
void write_safetensors(const std::string& path, std::vector<TensorToWrite> tensors,
                       std::map<std::string, std::string> metadata);

}  // namespace rondo::io
