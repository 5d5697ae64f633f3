#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace rondo::io::gguf {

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

// Element `index` of an unaligned array.
template <typename T>
T load(std::string_view bytes, int64_t index = 0) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace rondo::io::gguf
