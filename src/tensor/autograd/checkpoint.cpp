#include "tensor/autograd/checkpoint.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "runtime/runtime.h"
#include "tensor/access.h"

namespace rondo {
namespace autograd {

constinit thread_local Checkpoint* Checkpoint::current_ = nullptr;

class Checkpoint::Running {
 public:
  explicit Running(Checkpoint& checkpoint)
      : autocast_(checkpoint.autocast_), previous_(std::exchange(current_, &checkpoint)) {
    set_grad_enabled(true);
    checkpoint.first_storage_ = Storage::next_serial();
  }
  ~Running() { current_ = previous_; }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

 private:
  const NoGrad restores_grad_mode_;
  const Autocast autocast_;
  Checkpoint* previous_;
};

std::vector<Tensor> Checkpoint::run(const std::vector<Tensor>& inputs) {
  autocast_ = autocast_type();
  const Running running(*this);
  for (const Tensor& input : inputs) {
    // The second run gets tensors of its own, so that it changes no history.
    inputs_.push_back(input.defined() ? input.detach() : input);
    if (!input.defined()) continue;
    TensorAccess::impl(inputs_.back()).edge = edge_of(input);
    if (const auto found = older_.find(&TensorAccess::storage(input)); found != older_.end())
      found->second.is_input = true;
  }
  std::vector<Tensor> results = function_(inputs);
  for (auto& [storage, older] : older_) {
    older.mutated = older.traced_value != nullptr ? older.storage->value() != older.traced_value
                                                  : older.snapshot->storage != older.storage;
  }
  return results;
}

std::shared_ptr<Storage> Checkpoint::stand_in(const Older& older, const graph::NodePtr& gradient) const {
  Storage& version = *older.snapshot->storage;
  const graph::NodePtr value = version.value();
  // The planner would otherwise share the second run's work with the first's, and keep its results.
  const bool apart =
      gradient != nullptr && (value->kind != graph::Kind::Source ||
                              (older.traced_value != nullptr && (older.is_input || older.mutated)));
  if (apart) return Storage::lazy(version.device(), graph::after(value, gradient));
  return older.mutated ? Storage::lazy(version.device(), value) : older.snapshot->storage;
}

void Checkpoint::run_again(const Tensor& gradient) {
  if (function_ == nullptr) return;
  const std::shared_ptr<Checkpoint> alive = shared_from_this();
  const auto same_device = [&](const Storage& storage) {
    return gradient.defined() && gradient.device() == storage.device();
  };
  for (const auto& [storage, older] : older_)
    stand_ins_[storage] =
        stand_in(older, same_device(*storage) ? TensorAccess::storage(gradient).value() : nullptr);
  again_ = true;
  saved_again_ = 0;
  {
    const Running running(*this);
    function_(inputs_);
  }
  if (saved_again_ != deferred_.size())
    fail("checkpoint: the function saved {} tensors, but {} when it ran again", deferred_.size(),
         saved_again_);
  function_ = nullptr;
  inputs_.clear();
  stand_ins_.clear();
  older_.clear();
}

Storage& Checkpoint::redirect(Storage& storage) {
  // The generator is made on first use, and stands for state that is older.
  const bool is_older =
      storage.serial() < first_storage_ || &storage == Runtime::of(storage.device()).generator_if_made();
  if (!is_older || storage.is_packed()) return storage;
  if (again_) {
    std::shared_ptr<Storage>& found = stand_ins_[&storage];
    if (found == nullptr) found = Storage::lazy(storage.device(), storage.value());
    return *found;
  }
  if (!older_.contains(&storage)) {
    older_[&storage] = {storage.shared_from_this(), storage.snapshot(),
                        Trace::current() != nullptr ? storage.value() : nullptr};
  }
  return storage;
}

Saved Checkpoint::save(const Tensor& x) {
  const View& view = TensorAccess::impl(x).view;
  Storage& storage = TensorAccess::storage(x);
  if (!again_) {
    const auto deferred = std::make_shared<Deferred>(Deferred{shared_from_this(), nullptr});
    deferred_.push_back(deferred);
    saved_views_.push_back(view);
    return {nullptr, view, deferred};
  }
  const size_t index = saved_again_++;
  if (index >= deferred_.size() || view != saved_views_[index])
    fail("checkpoint: the function did other work when it ran again, at a tensor of shape {}",
         to_string(view.shape));
  Saved saved = {storage.snapshot(), view};
  if (const std::shared_ptr<Deferred> deferred = deferred_[index].lock())
    *deferred = {nullptr, saved.snapshot};
  return saved;
}

}  // namespace autograd

std::vector<Tensor> checkpoint(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function,
                               const std::vector<Tensor>& inputs) {
  // Inside another checkpoint nothing is kept anyway.
  if (!is_grad_enabled() || autograd::Checkpoint::current() != nullptr) return function(inputs);
  const auto frame = std::make_shared<autograd::Checkpoint>(function);
  std::vector<Tensor> results = frame->run(inputs);

  // The backward pass reaches this record before any of the function's, with the gradient to wait for.
  std::vector<Tensor> recorded;
  for (const Tensor& result : results) {
    if (result.requires_grad()) recorded.push_back(result);
  }
  const auto rule = [weak = std::weak_ptr(frame)](const Backward& backward) {
    if (const auto pending = weak.lock())
      pending->run_again(*std::ranges::find_if(backward.gradients, &Tensor::defined));
    return backward.gradients;
  };
  const std::vector<Tensor> marked = custom_gradient(
      "checkpoint", recorded, Saves::Nothing, [&] { return recorded; }, rule);
  auto next = marked.begin();
  for (Tensor& result : results) {
    if (result.requires_grad()) result = *next++;
  }
  return results;
}

}  // namespace rondo
