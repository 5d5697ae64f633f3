#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rondo/convolution.h"
#include "rondo/functional.h"
#include "rondo/functional_extras.h"
#include "rondo/module.h"

// Layers, with PyTorch's names, defaults, initialisation and keys. They are made on the default device. Each
// says what it computes by the function that it calls; the losses have no state, and are only functions.
namespace rondo::nn {

class Linear : public Layer {
 public:
  Linear(int64_t in_features, int64_t out_features, bool has_bias = true);
  Tensor forward(const Tensor& x) const override { return linear(x, weight, bias); }

  Tensor& weight = parameter("weight");  // [out, in].
  Tensor& bias = parameter("bias");
};

class Embedding : public Layer {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx = {});
  Tensor forward(const Tensor& ids) const override { return embedding(ids, weight, padding_idx_); }

  Tensor& weight = parameter("weight");

 private:
  std::optional<int64_t> padding_idx_;
};

template <int kAxes>
class Conv : public Layer {
 public:
  // `kernel_size` has an entry for each axis, or one for all.
  Conv(int64_t in_channels, int64_t out_channels, const Shape& kernel_size, ConvOptions options = {},
       bool has_bias = true);
  Conv(int64_t in_channels, int64_t out_channels, int64_t kernel_size, ConvOptions options = {},
       bool has_bias = true)
      : Conv(in_channels, out_channels, Shape{kernel_size}, std::move(options), has_bias) {}
  Tensor forward(const Tensor& x) const override;

  Tensor& weight = parameter("weight");
  Tensor& bias = parameter("bias");

 private:
  ConvOptions options_;
};

struct Conv1d : Conv<1> {
  using Conv::Conv;
};
struct Conv2d : Conv<2> {
  using Conv::Conv;
};

// Normalisation.

struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  // Without one, the running statistics are plain averages.
  bool affine = true;
  bool track_running_stats = true;
};

class BatchNorm : public Layer {
 public:
  Tensor forward(const Tensor& x) const override;

  Tensor& weight = parameter("weight");
  Tensor& bias = parameter("bias");
  Tensor& running_mean = buffer("running_mean");
  Tensor& running_var = buffer("running_var");
  Tensor& num_batches_tracked = buffer("num_batches_tracked");

 protected:
  BatchNorm(int axes, int64_t num_features, const BatchNormOptions& options);

 private:
  int axes_;
  BatchNormOptions options_;
};

struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};

class LayerNorm : public Layer {
 public:
  explicit LayerNorm(Shape normalized_shape, double eps = 1e-5, bool affine = true, bool has_bias = true);
  explicit LayerNorm(int64_t width, double eps = 1e-5, bool affine = true, bool has_bias = true)
      : LayerNorm(Shape{width}, eps, affine, has_bias) {}
  Tensor forward(const Tensor& x) const override { return layer_norm(x, shape_, weight, bias, eps_); }

  Tensor& weight = parameter("weight");
  Tensor& bias = parameter("bias");

 private:
  Shape shape_;
  double eps_;
};

class RMSNorm : public Layer {
 public:
  static constexpr double kEpsilon = 0x1p-23;  // That of f32, which the sums are in.

  explicit RMSNorm(Shape normalized_shape, double eps = kEpsilon, bool affine = true);
  explicit RMSNorm(int64_t width, double eps = kEpsilon, bool affine = true)
      : RMSNorm(Shape{width}, eps, affine) {}
  Tensor forward(const Tensor& x) const override { return rms_norm(x, shape_, weight, eps_); }

  Tensor& weight = parameter("weight");

 private:
  Shape shape_;
  double eps_;
};

class GroupNorm : public Layer {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, double eps = 1e-5, bool affine = true);
  Tensor forward(const Tensor& x) const override { return group_norm(x, groups_, weight, bias, eps_); }

  Tensor& weight = parameter("weight");
  Tensor& bias = parameter("bias");

 private:
  int64_t groups_;
  double eps_;
};

class Whitening : public Layer {
 public:
  explicit Whitening(int64_t num_features, double eps = 1e-5, double momentum = 0.1);
  Tensor forward(const Tensor& x) const override {
    return whiten(x, running_mean, running_var, is_training(), momentum_, eps_);
  }

  Tensor& running_mean = buffer("running_mean");
  Tensor& running_var = buffer("running_var");

 private:
  double eps_, momentum_;
};

// Layers without parameters.

class Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);
  Tensor forward(const Tensor& x) const override { return dropout(x, p_, is_training()); }

 private:
  double p_;
};

// clang-format off
struct Identity : Lambda { Identity(); };
struct Flatten : Lambda { explicit Flatten(int start_dim = 1, int end_dim = -1); };

struct ReLU : Lambda { ReLU(); };
struct LeakyReLU : Lambda { explicit LeakyReLU(double negative_slope = 0.01); };
struct ELU : Lambda { explicit ELU(double alpha = 1); };
struct GELU : Lambda { explicit GELU(Gelu form = Gelu::Erf); };
struct SiLU : Lambda { SiLU(); };
struct Mish : Lambda { Mish(); };
struct Sigmoid : Lambda { Sigmoid(); };
struct Tanh : Lambda { Tanh(); };
struct Softplus : Lambda { explicit Softplus(double beta = 1, double threshold = 20); };
struct Hardshrink : Lambda { explicit Hardshrink(double lambda = 0.5); };
struct Hardsigmoid : Lambda { Hardsigmoid(); };
struct Hardswish : Lambda { Hardswish(); };
struct Softmax : Lambda { explicit Softmax(int dim); };
struct LogSoftmax : Lambda { explicit LogSoftmax(int dim); };

struct MaxPool1d : Lambda { explicit MaxPool1d(int64_t size); explicit MaxPool1d(const MaxPoolOptions& options); };
struct MaxPool2d : Lambda { explicit MaxPool2d(int64_t size); explicit MaxPool2d(const MaxPoolOptions& options); };
struct AvgPool1d : Lambda { explicit AvgPool1d(int64_t size); explicit AvgPool1d(const AvgPoolOptions& options); };
struct AvgPool2d : Lambda { explicit AvgPool2d(int64_t size); explicit AvgPool2d(const AvgPoolOptions& options); };
struct AdaptiveMaxPool1d : Lambda { explicit AdaptiveMaxPool1d(int64_t length); };
struct AdaptiveMaxPool2d : Lambda { AdaptiveMaxPool2d(int64_t height, int64_t width); };
struct AdaptiveAvgPool1d : Lambda { explicit AdaptiveAvgPool1d(int64_t length); };
struct AdaptiveAvgPool2d : Lambda { AdaptiveAvgPool2d(int64_t height, int64_t width); };
// clang-format on

// Attention.

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  bool add_bias_kv = false;
  bool add_zero_attn = false;
  std::optional<int64_t> kdim, vdim;
  bool batch_first = false;
};

// A mask is added to the scores, or is bool, and true where attention is forbidden.
struct AttentionMasks {
  Tensor attn_mask;         // [queries, keys], or [batch * heads, queries, keys].
  Tensor key_padding_mask;  // [batch, keys].
  bool is_causal = false;
};

class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  // For self-attention, leave the key and the value undefined: one product then serves all three.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionMasks& masks = {}) const;
  // Slower, since the weights must be written out.
  Attended with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionMasks& masks = {}, bool average_heads = true) const;

  Tensor& in_proj_weight = parameter("in_proj_weight");
  Tensor& q_proj_weight = parameter("q_proj_weight");
  Tensor& k_proj_weight = parameter("k_proj_weight");
  Tensor& v_proj_weight = parameter("v_proj_weight");
  Tensor& in_proj_bias = parameter("in_proj_bias");
  Tensor& bias_k = parameter("bias_k");
  Tensor& bias_v = parameter("bias_v");
  Linear& out_proj;

 private:
  Attended attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionMasks& masks,
                  bool need_weights, bool average_heads) const;

  int64_t heads_;
  MultiheadAttentionOptions options_;
};

// Rotates x [..., tokens, width], whose first token is at `offset`.
class RoPE : public Layer {
 public:
  explicit RoPE(double base = 10000, RopeLayout layout = RopeLayout::Halves, double scaling = 1)
      : base_(base), scaling_(scaling), layout_(layout) {}

  using Layer::operator();
  Tensor operator()(const Tensor& x, const Operand& offset) const {
    return rotary_embedding(x, offset, layout_, base_, scaling_);
  }
  Tensor forward(const Tensor& x) const override { return (*this)(x, 0); }

 private:
  double base_, scaling_;
  RopeLayout layout_;
};

struct TransformerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
};

class TransformerEncoderLayer : public Layer {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  using Layer::operator();
  Tensor operator()(const Tensor& x, const AttentionMasks& masks) const;
  Tensor forward(const Tensor& x) const override { return (*this)(x, {}); }

  MultiheadAttention& self_attn;
  Linear &linear1, &linear2;
  LayerNorm &norm1, &norm2;

 private:
  TransformerOptions options_;
};

class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  MultiheadAttention &self_attn, &multihead_attn;
  Linear &linear1, &linear2;
  LayerNorm &norm1, &norm2, &norm3;

 private:
  TransformerOptions options_;
};

// Each layer of these stacks draws its own weights. `final_norm` adds a LayerNorm after the last.
class TransformerEncoder : public Layer {
 public:
  TransformerEncoder(int64_t d_model, int64_t nhead, int64_t num_layers,
                     const TransformerOptions& options = {}, bool final_norm = false);

  using Layer::operator();
  Tensor operator()(const Tensor& x, const AttentionMasks& masks) const;
  Tensor forward(const Tensor& x) const override { return (*this)(x, {}); }

  ModuleList<TransformerEncoderLayer>& layers = child("layers", ModuleList<TransformerEncoderLayer>());
  LayerNorm* norm = nullptr;
};

class TransformerDecoder : public Module {
 public:
  TransformerDecoder(int64_t d_model, int64_t nhead, int64_t num_layers,
                     const TransformerOptions& options = {}, bool final_norm = false);

  Tensor operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
                    const AttentionMasks& memory_masks = {}) const;

  ModuleList<TransformerDecoderLayer>& layers = child("layers", ModuleList<TransformerDecoderLayer>());
  LayerNorm* norm = nullptr;
};

// Recurrence. An undefined state is zero.

struct RNNOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  int64_t proj_size = 0;  // For an LSTM alone.
};

class Recurrent : public Module {
 public:
  Recurrent(Cell cell, int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});
  RecurrentResult operator()(const Tensor& x, const CellState& state = {}) const;

 private:
  Cell cell_;
  RNNOptions options_;
  std::vector<const Tensor*> weights_;  // The five of CellWeights, for each layer and direction.
};

class RecurrentCell : public Module {
 public:
  RecurrentCell(Cell cell, int64_t input_size, int64_t hidden_size, bool has_bias = true);
  CellState operator()(const Tensor& x, const CellState& state = {}) const {
    return recurrent_cell(cell_, x, state, {weight_ih, weight_hh, bias_ih, bias_hh});
  }

  Tensor& weight_ih = parameter("weight_ih");
  Tensor& weight_hh = parameter("weight_hh");
  Tensor& bias_ih = parameter("bias_ih");
  Tensor& bias_hh = parameter("bias_hh");

 private:
  Cell cell_;
};

struct RNN : Recurrent {
  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {})
      : Recurrent(Cell::RnnTanh, input_size, hidden_size, options) {}
};
struct LSTM : Recurrent {
  LSTM(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {})
      : Recurrent(Cell::Lstm, input_size, hidden_size, options) {}
};
struct GRU : Recurrent {
  GRU(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {})
      : Recurrent(Cell::Gru, input_size, hidden_size, options) {}
};
struct RNNCell : RecurrentCell {
  RNNCell(int64_t input_size, int64_t hidden_size, bool has_bias = true)
      : RecurrentCell(Cell::RnnTanh, input_size, hidden_size, has_bias) {}
};
struct LSTMCell : RecurrentCell {
  LSTMCell(int64_t input_size, int64_t hidden_size, bool has_bias = true)
      : RecurrentCell(Cell::Lstm, input_size, hidden_size, has_bias) {}
};
struct GRUCell : RecurrentCell {
  GRUCell(int64_t input_size, int64_t hidden_size, bool has_bias = true)
      : RecurrentCell(Cell::Gru, input_size, hidden_size, has_bias) {}
};

// `min_gru` over x [..., steps, input_size]. One projection gives the gate, the value and the decay.
class MinGRU : public Module {
 public:
  MinGRU(int64_t input_size, int64_t hidden_size, bool has_bias = true);
  SequenceResult operator()(const Tensor& x, const Tensor& state = {}) const;

  Linear& projection;
};

// Low-rank adaptation, with PEFT's initialisation and keys. The base layer's weights are shared, and frozen.

struct LoRAOptions {
  int64_t r = 8;
  double alpha = 16;
  double dropout = 0;  // Of the adapter's input. For LoRALinear alone.
};

class LoRALinear : public Layer {
 public:
  explicit LoRALinear(const Linear& base, const LoRAOptions& options = {});
  Tensor forward(const Tensor& x) const override;
  Tensor merged_weight() const { return lora_merge(base_layer.weight, lora_A, lora_B, options_.alpha); }

  Linear& base_layer;
  Tensor& lora_A;  // [r, in].
  Tensor& lora_B;  // [out, r].

 private:
  LoRAOptions options_;
};

class LoRAEmbedding : public Layer {
 public:
  explicit LoRAEmbedding(const Embedding& base, const LoRAOptions& options = {});
  Tensor forward(const Tensor& ids) const override {
    return lora_embedding(ids, base_layer.weight, lora_embedding_A, lora_embedding_B, alpha_);
  }

  Embedding& base_layer;
  Tensor& lora_embedding_A;  // [r, count].
  Tensor& lora_embedding_B;  // [width, r].

 private:
  double alpha_;
};

// `mixture_of_experts`, with each token routed by a linear layer. Gumbel noise is added only in training.
class MixtureOfExperts : public Layer {
 public:
  MixtureOfExperts(int64_t width, int64_t num_experts, const RoutingOptions& options = {});
  Tensor forward(const Tensor& x) const override;

  Tensor& experts = parameter("experts");  // [experts, width, width].
  Linear& router;

 private:
  RoutingOptions options_;
};

}  // namespace rondo::nn
