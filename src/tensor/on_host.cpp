#include "tensor/on_host.h"

#include <utility>

#include "graph/calls/host.h"
#include "runtime/runtime.h"
#include "tensor/access.h"

namespace rondo {

Tensor on_host(std::string_view op, const Tensor& x, std::function<void(std::span<std::byte>)> transform) {
  const Device& device = x.device();
  if (Trace::current() == nullptr) {
    Tensor result = x.detach().clone();
    Buffer& buffer = *TensorAccess::storage(result).for_writing(false).buffer;
    std::vector<std::byte> bytes(graph::device_bytes(x.dtype(), x.numel()));
    device.backend().read(buffer, 0, bytes);
    transform(bytes);
    device.backend().write(buffer, 0, bytes);
    return result;
  }
  auto call = std::make_shared<graph::HostCall>();
  call->family = graph::Call::Family::Host;
  call->label = op;
  call->forms.assign(2, graph::Call::Form::Contiguous);
  call->results = {{x.dtype(), x.shape()}, {DType::U32, {1}}};
  call->transform = std::move(transform);
  graph::NodePtr data = operand_node(op, x, x.dtype(), x.shape());
  Storage& turn = *Runtime::of(device).host_turn();
  const std::vector<graph::NodePtr> results = graph::call(std::move(call), {std::move(data), turn.value()});
  turn.assign(results[1]);
  return tensor_of(results[0], device);
}

}  // namespace rondo
