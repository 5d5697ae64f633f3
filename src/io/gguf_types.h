#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "base/formats.h"

namespace rondo::io::gguf {

constexpr int64_t kDefaultAlignment = 32;

// The codes of metadata types.
enum Type : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };

struct TypeTraits {
  std::string_view name;
  uint64_t size;  // For a string, that of its length.
};

constexpr auto kTypes = std::to_array<TypeTraits>({{"u8", 1},
                                                   {"i8", 1},
                                                   {"u16", 2},
                                                   {"i16", 2},
                                                   {"u32", 4},
                                                   {"i32", 4},
                                                   {"f32", 4},
                                                   {"bool", 1},
                                                   {"string", 8},
                                                   {"array", 12},
                                                   {"u64", 8},
                                                   {"i64", 8},
                                                   {"f64", 8}});

struct TensorType {
  uint32_t code;
  std::string_view name;
  std::optional<DType> type = find_dtype(name);  // If Rondo has one of that name.
};

// Only Microsoft's BitNet fork of llama.cpp writes I2_S.
inline const auto kTensorTypes = std::to_array<TensorType>({
    {0, "F32"},     {1, "F16"},    {2, "Q4_0"},     {3, "Q4_1"},    {6, "Q5_0"},     {7, "Q5_1"},
    {8, "Q8_0"},    {9, "Q8_1"},   {10, "Q2_K"},    {11, "Q3_K"},   {12, "Q4_K"},    {13, "Q5_K"},
    {14, "Q6_K"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
    {20, "IQ4_NL"}, {21, "IQ3_S"}, {22, "IQ2_S"},   {23, "IQ4_XS"}, {24, "I8"},      {25, "I16"},
    {26, "I32"},    {27, "I64"},   {28, "F64"},     {29, "IQ1_M"},  {30, "BF16"},    {34, "TQ1_0"},
    {35, "TQ2_0"},  {36, "I2_S"},  {39, "MXFP4"},   {40, "NVFP4"},  {41, "Q1_0"},
});

// Element `index` of an unaligned array.
template <typename T>
T load(std::string_view bytes, int64_t index = 0) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace rondo::io::gguf
