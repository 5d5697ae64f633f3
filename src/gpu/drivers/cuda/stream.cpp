#include "gpu/drivers/cuda/stream.h"

namespace rondo::gpu::cuda {
namespace {

// With this many objects waiting for a busy stream, the host waits too.
constexpr size_t kMaxRetired = 64;

}  // namespace

Stream::Stream(const Context& context) : context_(context) {
  const Context::Current current(context);
  CUstream stream = nullptr;
  context.check(context.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  stream_ = context.own(stream, context.cuStreamDestroy);
  retired_.reserve(kMaxRetired);
}

Stream::~Stream() {
  const Context::Current current(context_);
  context_.cuStreamSynchronize(get());
}

void Stream::wait() {
  context_.check(context_.cuStreamSynchronize(get()), "run its work");
  retired_.clear();
}

// A stream that has failed runs nothing more, and reports the failure again to every later call.
void Stream::retire(std::shared_ptr<const void> object) noexcept {
  const Context::Current current(context_);
  retired_.push_back(std::move(object));
  if (retired_.size() < kMaxRetired && context_.cuStreamQuery(get()) == CUDA_ERROR_NOT_READY) return;
  context_.cuStreamSynchronize(get());
  retired_.clear();
}

}  // namespace rondo::gpu::cuda
