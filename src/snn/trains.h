#pragma once

#include <string_view>

#include "nn/functional/common.h"

// What the functions of trains [steps, ...] share.
namespace rondo::snn {

inline void check_train(std::string_view op, const Tensor& x, int least_rank = 1,
                        std::string_view layout = "[steps, ...]") {
  functional::check_floats(op, {x});
  functional::check_rank(op, x, least_rank, functional::kAnyRank, layout);
  if (x.size(0) == 0) fail("{}: the train {} has no steps", op, to_string(x.shape()));
}

inline Shape step_shape(const Tensor& train) { return {train.shape().begin() + 1, train.shape().end()}; }

// A tensor in f32, or the number.
inline Operand widened(const Operand& x) { return x.is_number() ? x : widen(x.tensor()); }

// The rows of x [..., width].
inline Tensor as_rows(const Tensor& x) {
  return x.reshape({numel({x.shape().begin(), x.shape().end() - 1}), x.size(-1)});
}

}  // namespace rondo::snn
