#pragma once

#include <string>
#include <vector>

#include "io/stored_tensors.h"

namespace rondo::io {

// Maps a safetensors file, or the weights of a Hugging Face folder: its model.safetensors, or else the shards
// that its model.safetensors.index.json lists. Every size and range has been checked against the files.
StoredTensors read_safetensors(const std::string& path);

// The shards that an index file lists, relative to its folder, which none of them leaves.
std::vector<std::string> safetensors_shards(const std::string& index_path);

}  // namespace rondo::io
