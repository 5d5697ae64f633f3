#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tensor/autograd/record.h"

namespace rondo::autograd {

class Checkpoint;

// A saved value that its checkpoint has yet to compute again.
struct Deferred {
  std::shared_ptr<Checkpoint> checkpoint;  // Until then.
  std::shared_ptr<Snapshot> snapshot;
};

// A function that records as usual, but whose saved values come from a second run. That run sees all older
// storage, the generator's included, as the first run found it, and changes none of it.
class Checkpoint : public std::enable_shared_from_this<Checkpoint> {
 public:
  using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  // The one whose function this thread is running.
  static Checkpoint* current() { return current_; }

  explicit Checkpoint(Function function) : function_(std::move(function)) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  // Does nothing the second time. The work is placed after that for `gradient`, which may be undefined.
  void run_again(const Tensor& gradient);

  // What the function gets when it uses this storage.
  Storage& redirect(Storage& storage);
  Saved save(const Tensor& x);

 private:
  class Running;

  struct Older {
    std::shared_ptr<Storage> storage;
    std::shared_ptr<Snapshot> snapshot;
    graph::NodePtr traced_value;  // In a trace, where snapshots do not show whether it changed.
    bool is_input = false;
    bool mutated = false;
  };

  std::shared_ptr<Storage> stand_in(const Older& older, const graph::NodePtr& gradient) const;

  static constinit thread_local Checkpoint* current_;

  Function function_;
  std::optional<DType> autocast_;
  std::vector<Tensor> inputs_;
  std::unordered_map<const Storage*, Older> older_;
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> stand_ins_;
  std::vector<std::weak_ptr<Deferred>> deferred_;
  std::vector<View> saved_views_;
  uint64_t first_storage_ = 0;  // The serial number of the first that the present run made.
  bool again_ = false;
  size_t saved_again_ = 0;
};

}  // namespace rondo::autograd
