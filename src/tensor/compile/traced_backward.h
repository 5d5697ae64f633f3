#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/node.h"
#include "tensor/autograd/record.h"

namespace rondo {

// The backward pass of a compiled function whose results require gradients. It is traced once, with the
// function. Each call of the function leaves one record, whose rule queues that graph on the values which the
// call saved.
class TracedBackward : public std::enable_shared_from_this<TracedBackward> {
 public:
  // Inside the trace. `forward` is all that the function computes.
  TracedBackward(const std::vector<Tensor>& stand_ins, const std::vector<Tensor>& results,
                 std::span<const graph::NodePtr> forward, uint64_t first_record);

  // The function's values that the backward pass reads, which the forward plan must store.
  std::vector<graph::NodePtr> take_residuals() { return std::move(residuals_); }

  struct Call {
    std::shared_ptr<autograd::Record> record;
    std::vector<autograd::Saved> saved;  // For each of `sources_`, and then each residual.
  };

  // Before a replay, and after it.
  Call begin(const std::vector<Tensor>& inputs) const;
  void end(Call call, std::span<const Tensor> results, std::span<const Tensor> residuals) const;

 private:
  static constexpr size_t kNoInput = SIZE_MAX;

  // Where a gradient goes: to an input, a captured leaf, or a record from before the trace.
  struct Target {
    size_t input = kNoInput;
    std::weak_ptr<TensorImpl> leaf;
    autograd::Edge edge;
  };

  // An input or captured storage that the backward pass reads.
  struct Origin {
    size_t input = kNoInput;
    std::weak_ptr<Storage> storage;
    graph::NodePtr node;
  };

  std::vector<autograd::Edge> find_targets(const std::vector<Tensor>& stand_ins,
                                           const std::vector<Tensor>& outputs, uint64_t first_record);
  void split(const std::vector<Tensor>& stand_ins, std::span<const graph::NodePtr> forward);
  void add_origin(const std::vector<Tensor>& stand_ins, const graph::NodePtr& source);
  std::vector<Tensor> apply(const std::vector<autograd::Saved>& saved, const Backward& backward) const;

  std::vector<size_t> differentiable_;  // Which results are.
  std::vector<Target> targets_;
  std::vector<Origin> sources_;
  std::vector<graph::NodePtr> residuals_;
  std::vector<graph::NodePtr> seeds_, residual_places_;  // Stand-ins in the graph.
  std::vector<graph::NodePtr> gradients_;
  std::vector<size_t> gradient_targets_;
  std::string error_;  // Why there is no backward pass, which matters only if one is run.
};

}  // namespace rondo
