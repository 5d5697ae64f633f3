#include "rondo/attention.h"

#include "bindings/binding.h"

namespace rondo::python {

RONDO_BINDINGS(attention, m) {
  m.def(
      "attend",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, const Tensor& bias,
         double dropout, bool is_causal, std::optional<int64_t> window, int64_t query_offset,
         std::optional<double> scale, bool enable_gqa) {
        return scaled_dot_product_attention(
            query, key, value, {mask, bias, dropout, is_causal, window, query_offset, scale, enable_gqa});
      },
      "query"_a, "key"_a, "value"_a, "mask"_a.none(), "bias"_a.none(), "dropout"_a, "is_causal"_a,
      "window"_a.none(), "query_offset"_a, "scale"_a.none(), "enable_gqa"_a);
}

}  // namespace rondo::python
