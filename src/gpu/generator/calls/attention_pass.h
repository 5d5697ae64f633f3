#pragma once

#include <cstdint>

#include "gpu/generator/launch.h"

namespace rondo::gpu {

// The passes of kernels/dense_attention.slang. That over the keys must follow that over the queries.
enum class AttentionPass : uint8_t { Output, Queries, Keys };

Launch generate_attention_pass(const Context& context, const CallStep& step, AttentionPass pass);

}  // namespace rondo::gpu
