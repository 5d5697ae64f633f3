#include "nn/optim/persistent.h"

#include <algorithm>
#include <bit>

#include "runtime/runtime.h"
#include "tensor/access.h"

namespace rondo::optim {

Tensor persistent_full(const Shape& shape, double value, DType type, const Device& device) {
  constexpr int64_t kWordBytes = 4;
  constexpr int64_t kWordsFromHost = 1 << 16;
  const uint32_t word = type == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                           : static_cast<uint32_t>(static_cast<int32_t>(value));
  auto memory = Runtime::of(device).allocate(type, shape);
  const int64_t count = numel(shape);
  const std::vector<uint32_t> words(std::min(count, kWordsFromHost), word);
  if (count > 0) device.backend().write(*memory->buffer, 0, std::as_bytes(std::span(words)));
  for (int64_t filled = std::ssize(words); filled < count; filled *= 2) {
    device.backend().copy(*memory->buffer, 0, *memory->buffer, filled * kWordBytes,
                          std::min(filled, count - filled) * kWordBytes);
  }
  return TensorAccess::whole(Storage::state(device, std::move(memory)));
}

Tensor persistent_copy(const Tensor& scalar) {
  if (!is_tracing()) return scalar.clone();
  const graph::NodePtr value = TensorAccess::storage(scalar).value();
  if (value->kind != graph::Kind::Source) return {};
  const Device& device = scalar.device();
  auto memory = Runtime::of(device).allocate(DType::F32, {});
  device.backend().copy(*value->memory->buffer, 0, *memory->buffer, 0, sizeof(float));
  return TensorAccess::whole(Storage::state(device, std::move(memory)));
}

}  // namespace rondo::optim
