#pragma once

#include <cstdint>
#include <string_view>

namespace rondo {

// An element type. The types from Q4_0 on are weight formats: blocks of quantised values along the last axis,
// laid out as in GGUF.
enum class DType : uint8_t {
  F32,
  F16,
  BF16,
  I32,
  U32,
  I8,
  U8,
  Bool,
  I64,  // Devices hold it in 32 bits; a value outside that range is refused on the way in.
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q4_K,
  Q5_K,
  Q6_K,
  Q2_K,
  Q3_K,
  IQ4_NL,
  IQ4_XS,
  MXFP4,
  TQ1_0,
  TQ2_0,
};

// "f32", "q4_k" and so on.
std::string_view name(DType type);

// The inverse of name(), in either case. Throws for an unknown name.
DType parse_dtype(std::string_view text);

constexpr bool is_quantized(DType type) { return type >= DType::Q4_0; }
constexpr bool is_float(DType type) { return type <= DType::BF16; }

// Values in one block, and the block's size on the host. A plain type has blocks of one value.
int64_t block_size(DType type);
int64_t block_bytes(DType type);

// The size on the host of `count` values, which must be whole blocks.
int64_t byte_size(DType type, int64_t count);

}  // namespace rondo
