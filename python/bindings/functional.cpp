// functional.h, and what nn.functional takes from ops.h. Arguments are positional, and options are spelled
// out.
#include "rondo/functional.h"

#include <nanobind/stl/pair.h>

#include "bindings/binding.h"

namespace rondo::python {
namespace {

using TensorPair = std::pair<Tensor, Tensor>;

void define_activations(nb::module_& m) {
  using Plain = Tensor (*)(const Tensor&);
  using WithNumber = Tensor (*)(const Tensor&, double);
  using AlongAxis = Tensor (*)(const Tensor&, int);
  const std::initializer_list<std::pair<const char*, Plain>> plain = {{"relu", relu},
                                                                      {"silu", silu},
                                                                      {"sigmoid", sigmoid},
                                                                      {"tanh", tanh},
                                                                      {"selu", selu},
                                                                      {"relu6", relu6},
                                                                      {"hardsigmoid", hardsigmoid},
                                                                      {"hardswish", hardswish},
                                                                      {"softsign", softsign},
                                                                      {"logsigmoid", logsigmoid},
                                                                      {"mish", mish}};
  const std::initializer_list<std::pair<const char*, WithNumber>> with_number = {{"leaky_relu", leaky_relu},
                                                                                 {"elu", elu},
                                                                                 {"celu", celu},
                                                                                 {"hardshrink", hardshrink},
                                                                                 {"softshrink", softshrink}};
  const std::initializer_list<std::pair<const char*, AlongAxis>> along_axis = {
      {"softmax", softmax}, {"log_softmax", log_softmax}, {"softmin", softmin}, {"glu", glu}};
  for (const auto& entry : plain) m.def(entry.first, entry.second);
  for (const auto& entry : with_number) m.def(entry.first, entry.second);
  for (const auto& entry : along_axis) m.def(entry.first, entry.second);
  m.def("gelu", [](const Tensor& x, bool tanh_form) { return gelu(x, tanh_form ? Gelu::Tanh : Gelu::Erf); });
  m.def("prelu", &prelu);
  m.def("hardtanh", &hardtanh);
  m.def("softplus", &softplus);
  m.def("gumbel_softmax", &gumbel_softmax);
}

void define_windows(nb::module_& m) {
  m.def("unfold", [](const Tensor& x, const Shape& kernel, const Shape& dilation, const Shape& padding,
                     const Shape& stride) {
    return unfold(x, {kernel, dilation, padding, stride});
  });
  m.def("fold", [](const Tensor& x, const Shape& size, const Shape& kernel, const Shape& dilation,
                   const Shape& padding, const Shape& stride) {
    return fold(x, size, {kernel, dilation, padding, stride});
  });
  // Without `indices`, the second result is None.
  m.def("max_pool",
        [](const Tensor& x, int axes, const Shape& kernel, const Shape& stride, const Shape& padding,
           const Shape& dilation, bool ceil_mode, bool indices) -> TensorPair {
          const MaxPoolOptions options{kernel, stride, padding, dilation, ceil_mode};
          if (!indices) return {(axes == 1 ? max_pool1d : max_pool2d)(x, options), {}};
          const MaxPooled pooled =
              (axes == 1 ? max_pool1d_with_indices : max_pool2d_with_indices)(x, options);
          return {pooled.values, pooled.indices};
        });
  m.def("adaptive_max_pool", [](const Tensor& x, int axes, const Shape& size, bool indices) -> TensorPair {
    if (!indices) return {(axes == 1 ? adaptive_max_pool1d : adaptive_max_pool2d)(x, size), {}};
    const MaxPooled pooled =
        (axes == 1 ? adaptive_max_pool1d_with_indices : adaptive_max_pool2d_with_indices)(x, size);
    return {pooled.values, pooled.indices};
  });
  m.def(
      "avg_pool",
      [](const Tensor& x, int axes, const Shape& kernel, const Shape& stride, const Shape& padding,
         bool ceil_mode, bool with_padding, std::optional<int64_t> divisor) {
        return (axes == 1 ? avg_pool1d : avg_pool2d)(
            x, {kernel, stride, padding, ceil_mode, with_padding, divisor});
      },
      "x"_a, "axes"_a, "kernel"_a, "stride"_a, "padding"_a, "ceil_mode"_a, "with_padding"_a,
      "divisor"_a.none());
  m.def("adaptive_avg_pool1d", &adaptive_avg_pool1d);
  m.def("adaptive_avg_pool2d", &adaptive_avg_pool2d);
  nb::enum_<PadMode>(m, "PadMode")
      .value("constant", PadMode::Constant)
      .value("reflect", PadMode::Reflect)
      .value("replicate", PadMode::Replicate)
      .value("circular", PadMode::Circular);
  m.def("pad", nb::overload_cast<const Tensor&, const Shape&, PadMode, double>(&pad));
}

void define_layers(nb::module_& m) {
  m.def("linear", &linear, "x"_a, "weight"_a, "bias"_a.none());
  m.def("layer_norm",
        nb::overload_cast<const Tensor&, const Shape&, const Tensor&, const Tensor&, double>(&layer_norm),
        "x"_a, "shape"_a, "weight"_a.none(), "bias"_a.none(), "epsilon"_a);
  m.def("rms_norm", nb::overload_cast<const Tensor&, const Shape&, const Tensor&, double>(&rms_norm), "x"_a,
        "shape"_a, "weight"_a.none(), "epsilon"_a);
  m.def("batch_norm", &batch_norm, "x"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a.none(),
        "bias"_a.none(), "training"_a, "momentum"_a, "epsilon"_a);
  m.def("group_norm", &group_norm, "x"_a, "groups"_a, "weight"_a.none(), "bias"_a.none(), "epsilon"_a);
  m.def("normalize", &normalize);
  m.def("cosine_similarity", &cosine_similarity);
  m.def("embedding", &embedding, "ids"_a, "weight"_a, "padding_idx"_a.none());
  m.def("one_hot", &one_hot);
  m.def("dropout", &dropout);
  m.def("dropout1d", &dropout1d);
  m.def("dropout2d", &dropout2d);
  // `weights` are the fields of MultiHeadWeights, in their order.
  m.def(
      "multi_head_attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value,
         const std::vector<std::optional<Tensor>>& weights, int64_t heads, double dropout, bool training,
         bool batch_first, bool add_zero_attn, const Tensor& key_padding_mask, const Tensor& attn_mask,
         bool is_causal, bool need_weights, bool average) -> TensorPair {
        const auto w = [&](size_t i) { return weights.at(i).value_or(Tensor()); };
        const Attended result =
            multi_head_attention(query, key, value, {w(0), w(1), w(2), w(3), w(4), w(5), w(6), w(7), w(8)},
                                 {heads, dropout, training, batch_first, add_zero_attn, key_padding_mask,
                                  attn_mask, is_causal, need_weights, average});
        return {result.output, result.weights};
      },
      "query"_a, "key"_a.none(), "value"_a.none(), "weights"_a, "heads"_a, "dropout"_a, "training"_a,
      "batch_first"_a, "add_zero_attn"_a, "key_padding_mask"_a.none(), "attn_mask"_a.none(), "is_causal"_a,
      "need_weights"_a, "average"_a);
}

void define_losses(nb::module_& m) {
  nb::enum_<LossReduction>(m, "LossReduction")
      .value("none", LossReduction::None)
      .value("mean", LossReduction::Mean)
      .value("sum", LossReduction::Sum)
      .value("batchmean", LossReduction::BatchMean);
  for (const auto& entry : {std::pair("cross_entropy", &cross_entropy), std::pair("nll_loss", &nll_loss)}) {
    m.def(
        entry.first,
        [loss = entry.second](const Tensor& input, const Tensor& target, const Tensor& weight,
                              int64_t ignore_index, LossReduction reduction, double smoothing) {
          return loss(input, target, {weight, ignore_index, reduction, smoothing});
        },
        "input"_a, "target"_a, "weight"_a.none(), "ignore_index"_a, "reduction"_a, "label_smoothing"_a);
  }
  m.def("mse_loss", &mse_loss);
  m.def("l1_loss", &l1_loss);
  m.def("smooth_l1_loss", &smooth_l1_loss);
  m.def("huber_loss", &huber_loss);
  m.def("binary_cross_entropy", &binary_cross_entropy, "input"_a, "target"_a, "weight"_a.none(),
        "reduction"_a);
  m.def("binary_cross_entropy_with_logits", &binary_cross_entropy_with_logits, "logits"_a, "target"_a,
        "weight"_a.none(), "reduction"_a, "pos_weight"_a.none());
  m.def("kl_div", &kl_div);
  m.def("cosine_embedding_loss", &cosine_embedding_loss);
}

}  // namespace

RONDO_BINDINGS(functional, m) {
  define_activations(m);
  define_windows(m);
  define_layers(m);
  define_losses(m);
}

}  // namespace rondo::python
