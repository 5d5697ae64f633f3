#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "runtime/runtime.h"
#include "tensor/access.h"

namespace rondo {

Tensor empty(Shape shape, DType type, const Device& device) {
  check_plain_type("empty", type);
  if (Trace::current() != nullptr) return zeros(std::move(shape), type, device);
  return TensorAccess::whole(Storage::state(device, Runtime::of(device).allocate(type, std::move(shape))));
}

Tensor full(Shape shape, double value, DType type, const Device& device) {
  check_plain_type("full", type);
  return tensor_of(constant_node("full", value, type, std::move(shape)), device);
}

Tensor zeros(Shape shape, DType type, const Device& device) {
  return full(std::move(shape), 0, type, device);
}
Tensor ones(Shape shape, DType type, const Device& device) { return full(std::move(shape), 1, type, device); }

Tensor arange(int64_t count, DType type, const Device& device) {
  check_plain_type("arange", type);
  if (count < 0 || count > INT32_MAX)
    fail("arange: the count is {}, but must be from 0 to {}", count, INT32_MAX);
  const graph::NodePtr places =
      graph::make_node({.kind = graph::Kind::Iota, .type = DType::I32, .shape = {count}});
  return tensor_of(graph::cast(places, type), device);
}

}  // namespace rondo
