#include "nn/dense_attention.h"

#include "base/fail.h"
#include "rondo/attention.h"

namespace rondo::nn {

Tensor attend_densely(const Tensor& query, const Tensor& key, const Tensor& value, int64_t sequences,
                      const PagedScores& scores) {
  if (scores.sinks.defined()) fail("attention with sinks needs a cache");
  const auto by_head = [&](const Tensor& x) {
    return x.reshape({sequences, -1, x.size(1), x.size(2)}).transpose(1, 2);
  };
  AttentionOptions options = {.is_causal = true, .scale = scores.scale, .enable_gqa = true};
  if (scores.window > 0) options.window = scores.window;
  const Tensor y = scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), options);
  return y.transpose(1, 2).reshape(query.shape());
}

}  // namespace rondo::nn
