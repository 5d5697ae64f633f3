#include "base/fail.h"
#include "nn/distributed/world.h"
#include "plan/expr.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "tensor/access.h"
#include "tensor/on_host.h"

namespace rondo::distributed {
namespace {

Tensor exchanged(std::string_view op, const Tensor& x, const Collective& collective) {
  if (world_size() == 1 || x.numel() == 0) return x.clone();
  return on_host(op, x, [collective](std::span<std::byte> bytes) { run_collective(collective, bytes); });
}

}  // namespace

void all_reduce(const Tensor& x, ReduceOp op) {
  const NoGrad no_grad;
  check_plain_type("all_reduce", x.dtype());
  if (op == ReduceOp::Average) check_float("all_reduce", x);
  const DType type = x.dtype() == DType::Bool ? DType::I32 : held_type(x.dtype());
  const Tensor all =
      exchanged("all_reduce", x.to(type), {Collective::Kind::AllReduce, type, static_cast<int64_t>(op)});
  x.copy_(op == ReduceOp::Average ? all / world_size() : all);
}

void broadcast(const Tensor& x, int source) {
  const NoGrad no_grad;
  check_plain_type("broadcast", x.dtype());
  if (source < 0 || source >= world_size())
    fail("broadcast: there is no rank {} among {}", source, world_size());
  x.copy_(exchanged("broadcast", x, {Collective::Kind::Broadcast, x.dtype(), source}));
}

Tensor all_gather(const Tensor& x) {
  const NoGrad no_grad;
  check_plain_type("all_gather", x.dtype());
  Shape shape = x.shape();
  shape.insert(shape.begin(), world_size());
  return exchanged("all_gather", x.unsqueeze(0).expand(shape), {Collective::Kind::AllGather, x.dtype()});
}

void barrier() {
  if (is_tracing()) fail("barrier: it cannot be compiled");
  if (world_size() > 1) run_collective({Collective::Kind::Barrier}, {});
}

}  // namespace rondo::distributed
