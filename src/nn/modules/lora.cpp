#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {
namespace {

// PEFT files each matrix under the name of its adapter, "default".
struct AdapterMatrix : Module {
  AdapterMatrix(const char* name, const Tensor& value) : matrix(parameter(name, value)) {}
  Tensor& matrix;
};

struct AdapterLayer : Module {
  explicit AdapterLayer(const Tensor& value)
      : matrix(child("default", AdapterMatrix("weight", value)).matrix) {}
  Tensor& matrix;
};

Tensor adapter_zeros(const Tensor& base, const LoRAOptions& options, Shape shape) {
  checked_positive("LoRA", "r", options.r);
  return zeros(std::move(shape), DType::F32, base.device());
}

}  // namespace

LoRALinear::LoRALinear(const Linear& base, const LoRAOptions& options)
    : base_layer(child("base_layer", base)),
      lora_A(
          child("lora_A", AdapterLayer(adapter_zeros(base.weight, options, {options.r, base.weight.size(1)})))
              .matrix),
      lora_B(
          child("lora_B", AdapterLayer(adapter_zeros(base.weight, options, {base.weight.size(0), options.r})))
              .matrix),
      options_(options) {
  checked_chance("LoRALinear", options.dropout);
  init::kaiming_uniform_(lora_A, std::sqrt(5.0));
  base_layer.requires_grad_(false);
}

Tensor LoRALinear::forward(const Tensor& x) const {
  const Tensor y = base_layer(x);
  const Tensor input = dropout(x.to(lora_A.dtype()), options_.dropout, is_training());
  return (y + linear(linear(input, lora_A), lora_B) * (options_.alpha / static_cast<double>(options_.r)))
      .to(y.dtype());
}

LoRAEmbedding::LoRAEmbedding(const Embedding& base, const LoRAOptions& options)
    : base_layer(child("base_layer", base)),
      lora_embedding_A(
          child("lora_embedding_A", AdapterMatrix("default", adapter_zeros(base.weight, options,
                                                                           {options.r, base.weight.size(0)})))
              .matrix),
      lora_embedding_B(
          child("lora_embedding_B", AdapterMatrix("default", adapter_zeros(base.weight, options,
                                                                           {base.weight.size(1), options.r})))
              .matrix),
      alpha_(options.alpha) {
  if (options.dropout != 0) fail("LoRAEmbedding: dropout does not apply to ids");
  init::normal_(lora_embedding_B);
  base_layer.requires_grad_(false);
}

}  // namespace rondo::nn
