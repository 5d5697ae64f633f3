#include <utility>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/distributed.h"
#include "rondo/mode.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/autograd/filters.h"

namespace rondo::distributed {

class DataParallel::Averager final : public autograd::GradientFilter {
 public:
  Averager(std::vector<Tensor> parameters, int64_t bucket_bytes)
      : parameters_(std::move(parameters)), bucket_bytes_(bucket_bytes) {}

  void set_sync(bool enabled) const { syncs_.set(enabled ? 1 : 0); }

  std::vector<Tensor> leaves() const override {
    std::vector<Tensor> trained;
    if (syncs_.get() == 0) return trained;
    for (const Tensor& parameter : parameters_) {
      if (parameter.requires_grad()) trained.push_back(parameter);
    }
    return trained;
  }

  // Buckets fill from the last parameter, whose gradient is usually ready first.
  void filter(std::vector<Tensor>& gradients) const override {
    const NoGrad no_grad;
    const std::vector<Tensor> trained = leaves();
    for (size_t end = trained.size(), first = end; end > 0; end = first) {
      int64_t bytes = 4 * trained[--first].numel();
      while (first > 0 && bytes + 4 * trained[first - 1].numel() <= bucket_bytes_)
        bytes += 4 * trained[--first].numel();
      average(std::span(trained).subspan(first, end - first), std::span(gradients).subspan(first));
    }
  }

 private:
  static void average(std::span<const Tensor> parameters, std::span<Tensor> gradients) {
    std::vector<Tensor> parts;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Shape flat = {parameters[i].numel()};
      parts.push_back(gradients[i].defined() ? gradients[i].to(DType::F32).reshape(flat)
                                             : zeros(flat, DType::F32, parameters[i].device()));
    }
    const Tensor bucket = cat(std::exchange(parts, {})).clone();
    all_reduce(bucket, ReduceOp::Average);
    int64_t start = 0;
    for (size_t i = 0; i < parameters.size(); start += parameters[i++].numel()) {
      const Tensor part = bucket.slice(0, start, start + parameters[i].numel());
      gradients[i] = part.reshape(parameters[i].shape()).to(parameters[i].dtype()).clone();
    }
  }

  std::vector<Tensor> parameters_;
  int64_t bucket_bytes_;
  Mode syncs_{1};
};

DataParallel::DataParallel(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers,
                           const DataParallelOptions& options)
    : averager_(std::make_shared<Averager>(parameters, options.bucket_bytes)) {
  if (parameters.empty()) fail("DataParallel: there are no parameters");
  if (options.bucket_bytes < 1) fail("DataParallel: a bucket cannot hold {} bytes", options.bucket_bytes);
  for (const Tensor& parameter : parameters) check_same_device("DataParallel", parameters[0], parameter);
  if (world_size() == 1) return;
  for (const std::vector<Tensor>* tensors : {&parameters, &buffers}) {
    for (const Tensor& x : *tensors) {
      if (!TensorAccess::storage(x).is_packed()) broadcast(x);
    }
  }
  autograd::add_gradient_filter(averager_);
}

void DataParallel::set_sync(bool enabled) { averager_->set_sync(enabled); }

}  // namespace rondo::distributed
