#pragma once

#include <string>

#include "rondo/state.h"

namespace rondo {

// Writes a safetensors file. Each tensor is named by its keys, joined with dots, and the rest of the tree
// goes into the metadata. If the process dies or the disk fills, the path still holds what it held before.
void save(const State& state, const std::string& path);

// Reads what `save` wrote, or any other safetensors file as a dict of tensors.
State load(const std::string& path, const Device& device = Device::get_default());

}  // namespace rondo
