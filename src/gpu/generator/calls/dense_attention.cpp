#include "gpu/generator/calls/attention_pass.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_dense_attention(const Context& context, const CallStep& step) {
  return {generate_attention_pass(context, step, AttentionPass::Output)};
}

std::vector<Launch> generate_attention_gradient(const Context& context, const CallStep& step) {
  return {generate_attention_pass(context, step, AttentionPass::Queries),
          generate_attention_pass(context, step, AttentionPass::Keys)};
}

}  // namespace rondo::gpu
