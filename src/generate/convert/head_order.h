#pragma once

#include <string>

#include "io/stored_tensors.h"
#include "models/config.h"

namespace rondo {

// A folder's tensor with its heads, and the values within them, in GGUF's order. `name` is GGUF's.
io::StoredTensor in_gguf_order(const ModelConfig& config, const std::string& name,
                               const io::StoredTensor& stored);

}  // namespace rondo
