#pragma once

#include <cstdint>
#include <vector>

#include "rondo/tensor.h"

// Names, broadcasting and type promotion follow PyTorch. Arithmetic is done in 32 bits, then rounded to the
// result's type. Bad shapes and types throw Error at the call.
namespace rondo {

Tensor operator-(const Tensor& x);
Tensor operator~(const Tensor& x);  // Bitwise for integers, logical for bool.
Tensor abs(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor round(const Tensor& x);  // Ties go to even.
Tensor popcount(const Tensor& x);
Tensor bitcast(const Tensor& x, DType type);  // Between f32, i32 and u32.

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);     // Integers give f32.
Tensor floor_divide(const Operand& a, const Operand& b);  // An integer divided by zero gives zero.
Tensor operator%(const Operand& a, const Operand& b);     // Of integers. Has the sign of b.
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor operator<<(const Operand& a, const Operand& b);  // Shifts use the low five bits of b.
Tensor operator>>(const Operand& a, const Operand& b);
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor pow(const Operand& a, const Operand& b);  // Integers give f32.
Tensor atan2(const Operand& a, const Operand& b);
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

enum class Gelu : uint8_t { Erf, Tanh };

Tensor relu(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x, Gelu form = Gelu::Erf);

// Reductions of all elements, or along one axis. amax and amin pass a NaN on.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, int axis, bool keepdim = false);
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, int axis, bool keepdim = false);
Tensor amax(const Tensor& x);
Tensor amax(const Tensor& x, int axis, bool keepdim = false);
Tensor amin(const Tensor& x);
Tensor amin(const Tensor& x, int axis, bool keepdim = false);
Tensor argmax(const Tensor& x, int axis, bool keepdim = false);  // i64. The first of equals; NaN is largest.

// An index outside the axis gives zero. Weight formats give f32.
// Along axis 0: y[i..., j] = x[index[i...], j]. The index may have any shape.
Tensor index_select(const Tensor& x, int axis, const Tensor& index);
// Along axis 0: y[i, j] = x[index[i, j], j].
Tensor gather(const Tensor& x, int axis, const Tensor& index);

Tensor cat(const std::vector<Tensor>& parts, int axis = 0);
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value = 0);
Tensor roll(const Tensor& x, int64_t shift, int axis);

// Products sum in f32, and have the type of the left side. Against 16-bit matrices and weight formats, a
// device may round the left side to f16 or int8 first.
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});  // weight is [out, in].

// While one of these lives, this thread's products and attention use the kernels for many rows, whatever
// their size. A row's result then depends on no other row, nor on how many there are.
class BatchInvariant {
 public:
  explicit BatchInvariant(bool enabled = true);
  ~BatchInvariant();
  BatchInvariant(const BatchInvariant&) = delete;
  BatchInvariant& operator=(const BatchInvariant&) = delete;

  static bool enabled();

 private:
  bool previous_;
};

// The norms work along the last axis. A weight or bias may be undefined.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, float epsilon = 1e-6F);
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, float epsilon = 1e-5F);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

// Which elements of a row of `width` form pair i: (i, i + width / 2), or (2i, 2i + 1).
enum class RopeLayout : uint8_t { Halves, Adjacent };

// Rotates each pair of x [..., width]. cos and sin broadcast to [..., width / 2]: for x [tokens, heads,
// width], they are [tokens, 1, width / 2].
Tensor rope(const Tensor& x, const Tensor& cos, const Tensor& sin, RopeLayout layout);

// Where a batch of tokens lies in a paged cache, which is f16 [pages, page_size, kv_heads, head_width].
// Position p of sequence s is in page page_table[s, p / page_size]. A token with a negative position is
// padding. A sequence, position or page beyond its table is clamped into it.
struct PagedTokens {
  Tensor page_table;  // i32 [sequence count, pages per sequence].
  Tensor sequences;   // i32 [tokens].
  Tensor positions;   // i32 [tokens].
  // A promise that no two tokens share a sequence, which lets attention do the writes before it itself.
  bool distinct_sequences = false;
};

// Writes values [tokens, kv_heads, head_width] to the tokens' slots. Padding writes nothing.
void paged_write(const Tensor& cache, const Tensor& values, const PagedTokens& tokens);

// Each token of query [tokens, heads, head_width] attends to its sequence, up to and including its own
// position. Padding gives zeros. page_size is a multiple of 64, and head_width a multiple of 8, up to 256.
Tensor paged_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                       const PagedTokens& tokens, float scale);

struct Sampled {
  Tensor choice;           // i32 [rows]; -1 if the row holds NaN or plus infinity, or no finite score.
  Tensor log_probability;  // f32 [rows]: log_softmax(logits) at the choice.
};

// Draws a column from each row of scores [rows, columns]. settings is [rows, 5]: temperature, top_k, top_p,
// min_p and a uniform number in [0, 1). A temperature of zero takes the first largest score.
Sampled sample(const Tensor& scores, const Tensor& logits, const Tensor& settings);

}  // namespace rondo
