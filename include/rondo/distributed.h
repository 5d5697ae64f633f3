#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "rondo/tensor.h"

// The processes that Open MPI's `mpirun` starts, which are called ranks. Any other process is the only rank,
// and needs no MPI.
//
// Every rank must make the same collective calls in the same order. If one makes another, or has ended, the
// call throws on all the rest. Collectives can be compiled, and have no gradient.
namespace rondo::distributed {

int rank();
int world_size();
int local_rank();  // Among those on this machine.

enum class ReduceOp : uint8_t { Sum, Average, Min, Max };

// These change x in place. Floats are combined in f32.
void all_reduce(const Tensor& x, ReduceOp op = ReduceOp::Sum);
void broadcast(const Tensor& x, int source = 0);

// Every rank's x, along a new first axis.
Tensor all_gather(const Tensor& x);

// Waits for every rank to call it. It cannot be compiled.
void barrier();

struct DataParallelOptions {
  int64_t bucket_bytes = 25 << 20;  // Gradients travel together until they reach this size.
};

// Makes the ranks train one model. It first copies rank 0's parameters and buffers to all. While it lives, a
// backward pass that reaches any of the parameters ends by averaging all their gradients over the ranks, and
// so does an optimiser's step(loss). A parameter that a rank did not reach counts as zero.
class DataParallel {
 public:
  explicit DataParallel(const std::vector<Tensor>& parameters, const std::vector<Tensor>& buffers = {},
                        const DataParallelOptions& options = {});

  // While it is off, gradients accumulate on each rank, and the next pass that synchronises averages the
  // sums.
  void set_sync(bool enabled);

 private:
  class Averager;

  std::shared_ptr<Averager> averager_;
};

}  // namespace rondo::distributed
