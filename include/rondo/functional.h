#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rondo/ops.h"

// What torch.nn.functional has beyond ops.h, convolution.h and attention.h, with its names, defaults and
// meaning. All of it is differentiable, computes in f32 and rounds once. An optional tensor may be undefined.
namespace rondo {

// Activations.

Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor prelu(const Tensor& x, const Tensor& weight);  // One slope, or one for each entry of axis 1.
Tensor elu(const Tensor& x, double alpha = 1);
Tensor celu(const Tensor& x, double alpha = 1);
Tensor selu(const Tensor& x);
Tensor hardtanh(const Tensor& x, double low = -1, double high = 1);
Tensor relu6(const Tensor& x);
Tensor hardshrink(const Tensor& x, double lambda = 0.5);
Tensor softshrink(const Tensor& x, double lambda = 0.5);
Tensor hardsigmoid(const Tensor& x);
Tensor hardswish(const Tensor& x);
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);
Tensor softsign(const Tensor& x);
Tensor logsigmoid(const Tensor& x);
Tensor mish(const Tensor& x);
Tensor glu(const Tensor& x, int axis = -1);  // The first half, times the sigmoid of the second.
Tensor softmin(const Tensor& x, int axis = -1);
// `hard` gives one-hot rows, with the gradient of the soft ones.
Tensor gumbel_softmax(const Tensor& logits, double tau = 1, bool hard = false, int axis = -1);

// Windows. Images are [batch, channels, height, width] and signals [batch, channels, length]. The batch axis
// may be missing. A list of sizes has one entry for each spatial axis, or one for all of them.

struct PatchOptions {
  Shape kernel_size;
  Shape dilation = {1};
  Shape padding = {0};
  Shape stride = {1};
};

// im2col: images -> [batch, channels * kernel height * kernel width, windows].
Tensor unfold(const Tensor& x, const PatchOptions& options);
// col2im, its transpose: where windows overlap, they add.
Tensor fold(const Tensor& columns, const Shape& output_size, const PatchOptions& options);

struct MaxPoolOptions {
  Shape kernel_size;
  Shape stride;  // The kernel's size, if empty.
  Shape padding = {0};
  Shape dilation = {1};
  bool ceil_mode = false;
};

struct AvgPoolOptions {
  Shape kernel_size;
  Shape stride;  // The kernel's size, if empty.
  Shape padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override;
};

struct MaxPooled {
  Tensor values;
  Tensor indices;  // i64, into the flattened spatial axes.
};

// The first of equal values wins, and takes the whole gradient. NaN is largest.
Tensor max_pool1d(const Tensor& x, const MaxPoolOptions& options);
Tensor max_pool2d(const Tensor& x, const MaxPoolOptions& options);
MaxPooled max_pool1d_with_indices(const Tensor& x, const MaxPoolOptions& options);
MaxPooled max_pool2d_with_indices(const Tensor& x, const MaxPoolOptions& options);
Tensor avg_pool1d(const Tensor& x, const AvgPoolOptions& options);
Tensor avg_pool2d(const Tensor& x, const AvgPoolOptions& options);

// Of n outputs for m inputs, number i covers [floor(i * m / n), ceil((i + 1) * m / n)).
Tensor adaptive_max_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_max_pool2d(const Tensor& x, const Shape& output_size);
MaxPooled adaptive_max_pool1d_with_indices(const Tensor& x, const Shape& output_size);
MaxPooled adaptive_max_pool2d_with_indices(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size);

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };

// `amounts` are before and after the last axis, then before and after the one in front of it, and so on. A
// negative amount crops.
Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, PadMode mode = PadMode::Constant,
           double value = 0);

// Normalisation. The result has the type of x. Under autocast, the layer, RMS and group norms give f32.

// Over the last axes, whose sizes are `normalized_shape`, as are those of the weight and the bias.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double epsilon);
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, double epsilon);

// x is [batch, channels, ...], and the other tensors [channels]. Training uses the batch's statistics, and
// moves the running ones toward them in place, by `momentum`: a number, or a tensor of one element.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, bool training = false,
                  const Operand& momentum = 0.1, double epsilon = 1e-5);
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double epsilon = 1e-5);

// x / max(the p-norm along `axis`, epsilon).
Tensor normalize(const Tensor& x, double p = 2, int axis = 1, double epsilon = 1e-12);
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis = 1, double epsilon = 1e-8);

// Embedding and dropout.

// Integer ids [...] and weight [count, width] -> [..., width]. Row `padding_idx` gets no gradient. Ids are on
// the device, where nothing can throw, so one outside [0, count) gives a row of NaN.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_idx = {});
// i64 [..., classes]. An id outside [0, classes) gives a row of -1.
Tensor one_hot(const Tensor& ids, int64_t classes);

// Each replay of a program draws afresh. The 1-D and 2-D forms drop whole channels.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
Tensor dropout1d(const Tensor& x, double p = 0.5, bool training = true);
Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true);

// Losses. The result has the type of the input, or is f32 under autocast.

enum class LossReduction : uint8_t { None, Mean, Sum, BatchMean };  // BatchMean is for kl_div alone.

struct ClassLossOptions {
  Tensor weight;  // [classes].
  int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::Mean;
  double label_smoothing = 0;  // For cross_entropy alone.
};

// The input is [classes] or [batch, classes, ...]. The target holds class numbers, and lacks that axis; for
// cross_entropy it may instead hold probabilities, in the input's shape. A class that is neither in range nor
// ignored gives a loss and a gradient of NaN.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options = {});
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options = {});

Tensor mse_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::Mean);
Tensor l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::Mean);
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      LossReduction reduction = LossReduction::Mean, double beta = 1);
Tensor huber_loss(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::Mean,
                  double delta = 1);
// Logarithms stop at -100. An input outside [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                            LossReduction reduction = LossReduction::Mean);
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& weight = {},
                                        LossReduction reduction = LossReduction::Mean,
                                        const Tensor& pos_weight = {});
// The input holds logarithms of probabilities.
Tensor kl_div(const Tensor& input, const Tensor& target, LossReduction reduction = LossReduction::Mean,
              bool log_target = false);
// a and b are [batch, width] and the target [batch], of 1 and -1; or none of them has the batch axis.
Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin = 0,
                             LossReduction reduction = LossReduction::Mean);

// Multi-head attention, with its projections.

struct Attended {
  Tensor output;
  Tensor weights;
};

struct MultiHeadWeights {
  Tensor in_proj_weight;                               // [3 * width, width]: query, key and value.
  Tensor q_proj_weight, k_proj_weight, v_proj_weight;  // In its place, where their inputs differ in width.
  Tensor in_proj_bias;                                 // [3 * width].
  Tensor out_proj_weight, out_proj_bias;
  Tensor bias_k, bias_v;  // [1, 1, width]: one more key and value.
};

struct MultiHeadOptions {
  int64_t num_heads = 1;
  double dropout = 0;
  bool training = true;
  bool batch_first = false;
  bool add_zero_attn = false;
  // Masks are added to the scores, or are bool, and true where attention is forbidden.
  Tensor key_padding_mask;   // [batch, keys].
  Tensor attn_mask;          // [queries, keys], or [batch * heads, queries, keys].
  bool is_causal = false;    // Applies with or without attn_mask.
  bool need_weights = true;  // Without them, the fused kernel does the work.
  bool average_attn_weights = true;
};

// The inputs are [tokens, batch, width], [batch, tokens, width] or [tokens, width]. The weights that it
// returns are [batch, queries, keys], or [batch, heads, queries, keys] unless they are averaged. Without a
// key and a value, the query stands for both.
Attended multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                              const MultiHeadWeights& weights, const MultiHeadOptions& options);

}  // namespace rondo
