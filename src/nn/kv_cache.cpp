#include "nn/kv_cache.h"

namespace rondo::nn {

Tensor KvCache::Layer::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                              const TokenBatch& batch, float scale) const {
  paged_write(keys, key, batch.places);
  paged_write(values, value, batch.places);
  return paged_attention(query, keys, values, batch.places, scale);
}

int64_t KvCache::slot_bytes(int64_t kv_heads, int64_t head_width) {
  return byte_size(DType::F16, kv_heads * head_width);
}

KvCache::KvCache(int64_t layers, int64_t pages, int64_t kv_heads, int64_t head_width, const Device& device)
    : layers_(layers) {
  const Shape shape = {pages, kPageSize, kv_heads, head_width};
  for (Layer& layer : layers_) layer = {empty(shape, DType::F16, device), empty(shape, DType::F16, device)};
}

}  // namespace rondo::nn
