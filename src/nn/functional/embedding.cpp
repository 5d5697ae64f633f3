#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {

using namespace functional;

Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_idx) {
  constexpr std::string_view kOp = "embedding";
  check_rank(kOp, weight, 2, 2, "a weight [count, width]");
  if (!is_quantized(weight.dtype())) check_float(kOp, weight);
  check_indices(kOp, "the ids", ids, weight);
  const int64_t count = weight.size(0);
  if (padding_idx && (*padding_idx < -count || *padding_idx >= count))
    fail("{}: padding_idx {} is outside a weight {}", kOp, *padding_idx, to_string(weight.shape()));

  const Tensor id = ids.to(DType::I32).unsqueeze(-1);
  Tensor rows = index_select(weight, 0, ids);
  if (padding_idx) rows = where(id == (*padding_idx + count) % count, rows.detach(), rows);
  // Unlike a select, a sum hands its gradient on as it is.
  return rows + where(is_below(id, count), -0.0, kNotANumber).to(rows.dtype());
}

Tensor one_hot(const Tensor& ids, int64_t classes) {
  check_indices("one_hot", "the ids", ids, ids);
  check_positive("one_hot", "the number of classes", static_cast<double>(classes));
  const Tensor id = ids.to(DType::I32).unsqueeze(-1);
  return where(is_below(id, classes), (id == count_up(classes, ids.device())).to(DType::I64), -1);
}

Tensor masked_pool(const Tensor& x, const Tensor& mask, Pooling pooling) {
  constexpr std::string_view kOp = "masked_pool";
  check_floats(kOp, {x});
  check_rank(kOp, x, 2, kAnyRank, "[..., tokens, width]");
  check_same_device(kOp, x, mask);
  const Shape tokens = ending_in(x.shape(), 1, {});
  check_broadcasts(kOp, "the mask", mask, tokens);
  const Tensor counts = (mask != 0).expand(tokens).unsqueeze(-1);
  const Tensor count = sum(counts, -2);
  if (pooling == Pooling::Max && x.size(-2) > 0)
    return where(count > 0, amax(where(counts, x, -kInfinite), -2), 0);
  const Tensor total = sum(where(counts, widen(x), 0), -2);
  return (pooling == Pooling::Mean ? total / maximum(count, 1) : total).to(x.dtype());
}

}  // namespace rondo
