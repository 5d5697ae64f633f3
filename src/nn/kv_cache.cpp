#include "nn/kv_cache.h"

#include <algorithm>

namespace rondo::nn {

Tensor KvCache::Layer::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                              const TokenBatch& batch, const PagedScores& scores) const {
  paged_write(keys, key, batch.places);
  paged_write(values, value, batch.places);
  return paged_attention(query, keys, values, batch.places, scores);
}

Tensor KvCache::Layer::convolve(const Tensor& x, const Tensor& taps, const TokenBatch& batch) const {
  // Padding, and positions before the first, have no row.
  const auto rows_back = [&](int64_t distance) {
    const Tensor position = batch.places.positions - distance;
    return where(position >= 0, position % history.size(0), -1);
  };
  history.index_copy_(0, rows_back(0), x);
  const auto term = [&](int64_t tap) {
    return index_select(history, 0, rows_back(taps.size(0) - 1 - tap)) * taps.select(0, tap);
  };
  Tensor y = term(0);
  for (int64_t tap = 1; tap < taps.size(0); ++tap) y = y + term(tap);
  return y;
}

int64_t KvCache::Sizes::page_bytes() const {
  return std::count(attends.begin(), attends.end(), true) * 2 * kPageSize * slot_bytes(kv_heads, head_width);
}

int64_t KvCache::Sizes::recurrent_bytes() const {
  return std::count(attends.begin(), attends.end(), false) *
         byte_size(DType::F32, numel(history) + numel(state));
}

int64_t KvCache::slot_bytes(int64_t kv_heads, int64_t head_width) {
  return byte_size(DType::F16, kv_heads * head_width);
}

KvCache::KvCache(Sizes sizes, const Device& device) : sizes_(std::move(sizes)) {
  const Shape pages = {sizes_.pages, kPageSize, sizes_.kv_heads, sizes_.head_width};
  for (const bool attends : sizes_.attends) {
    Layer& layer = layers_.emplace_back();
    if (attends) {
      layer = {empty(pages, DType::F16, device), empty(pages, DType::F16, device)};
      continue;
    }
    layer.history = empty(sizes_.history, DType::F32, device);
    if (numel(sizes_.state) > 0) layer.state = empty(sizes_.state, DType::F32, device);
  }
}

}  // namespace rondo::nn
