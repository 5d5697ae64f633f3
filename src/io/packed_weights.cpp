#include "io/packed_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/half.h"

namespace rondo::io {
namespace {

// 32 ternary weights, each plus one, in a byte each.
using TernaryCodes = std::array<uint64_t, 4>;

constexpr uint64_t kEachByte = 0x0101010101010101;

TernaryCodes bit_pairs(const std::byte* from, int64_t shift) {
  TernaryCodes codes;
  std::memcpy(codes.data(), from, sizeof(codes));
  for (uint64_t& word : codes) word = word >> shift & 3 * kEachByte;
  return codes;
}

// `codes(row, i)` gives a row's weights from 32 * i.
template <typename Codes>
StoredTensor ternary(StoredTensor tensor, float scale, Codes codes) {
  const int64_t columns = tensor.shape.back();
  if (columns % 32 != 0) {
    fail("the ternary tensor '{}' has rows of {} values, which is no multiple of 32", tensor.name, columns);
  }
  const uint16_t half = f32_to_f16(scale);
  if (!(std::fabs(f16_to_f32(half) - scale) <= std::fabs(scale) / 1024) || std::isinf(scale)) {
    fail("the ternary tensor '{}' has the scale {}, which is outside the range of f16", tensor.name, scale);
  }

  const auto as_tq2_0 = [=](int64_t row, std::span<std::byte> to) {
    for (int64_t run = 0; run < columns / 128; ++run) {
      TernaryCodes packed = {};
      for (int pair = 0; pair < 4; ++pair) {
        const TernaryCodes part = codes(row, 4 * run + pair);
        for (size_t i = 0; i < packed.size(); ++i) packed[i] |= part[i] << 2 * pair;
      }
      std::memcpy(&to[run / 2 * 66 + run % 2 * 32], packed.data(), sizeof(packed));
      std::memcpy(&to[run / 2 * 66 + 64], &half, sizeof(half));
    }
  };
  const auto as_q4_0 = [=](int64_t row, std::span<std::byte> to) {
    for (int64_t block = 0; block < columns / 32; ++block) {
      const TernaryCodes part = codes(row, block);
      const std::array nibbles = {(part[0] | part[2] << 4) + 0x77 * kEachByte,
                                  (part[1] | part[3] << 4) + 0x77 * kEachByte};
      std::memcpy(&to[block * 18], &half, sizeof(half));
      std::memcpy(&to[block * 18 + 2], nibbles.data(), sizeof(nibbles));
    }
  };
  if (columns % block_size(DType::TQ2_0) == 0) {
    tensor.type = DType::TQ2_0;
    tensor.unpack_row = as_tq2_0;
  } else {
    tensor.type = DType::Q4_0;
    tensor.unpack_row = as_q4_0;
  }
  return tensor;
}

// I2_S, the type of Microsoft's BitNet files, has two bits for each weight, and then the scale.
int64_t i2_s_bytes(const std::string& name, const Shape& shape) {
  if (shape.size() < 2 || numel(shape) % 128 != 0)
    fail("tensor '{}' has the shape {}, which is no matrix of whole I2_S blocks of 128", name,
         to_string(shape));
  return numel(shape) / 4 + 32;
}

// Runs of 128 weights take 32 bytes, highest bits first, and need not end where rows do.
StoredTensor packed_i2_s(std::string name, Shape shape, std::span<const std::byte> bytes) {
  float scale = 0;
  std::memcpy(&scale, &bytes[numel(shape) / 4], sizeof(scale));
  const int64_t per_row = shape.back() / 32;
  return ternary({std::move(name), DType::U8, std::move(shape), bytes}, scale, [=](int64_t row, int64_t i) {
    const int64_t at = row * per_row + i;
    return bit_pairs(&bytes[at / 4 * 32], 6 - at % 4 * 2);
  });
}

constexpr auto kPackedFormats = std::to_array<PackedFormat>({
    {"I2_S", i2_s_bytes, packed_i2_s},
});

}  // namespace

const PackedFormat* find_packed_format(std::string_view name) {
  const auto* found = std::ranges::find(kPackedFormats, name, &PackedFormat::name);
  return found != kPackedFormats.end() ? found : nullptr;
}

// A byte holds one weight from each quarter of the rows, lowest bits first.
StoredTensor packed_bitnet(const StoredTensor& packed, float scale) {
  if (packed.type != DType::U8 || packed.shape.size() != 2) {
    fail("the packed BitNet tensor '{}' is {} {}, but must be a matrix of u8", packed.name, name(packed.type),
         to_string(packed.shape));
  }
  const int64_t quarter = packed.shape[0];
  const int64_t columns = packed.shape[1];
  const auto bytes = packed.bytes;
  return ternary({packed.name, DType::U8, {4 * quarter, columns}, bytes}, scale, [=](int64_t row, int64_t i) {
    return bit_pairs(&bytes[row % quarter * columns + 32 * i], row / quarter * 2);
  });
}

// Byte j holds weights 2 j and 2 j + 1, where GGUF's holds j and j + 16.
StoredTensor packed_mxfp4(const StoredTensor& blocks, const StoredTensor& scales) {
  Shape expected = scales.shape;
  expected.push_back(16);
  if (blocks.type != DType::U8 || scales.type != DType::U8 || scales.shape.empty() ||
      blocks.shape != expected) {
    fail("the MXFP4 tensors '{}' and '{}' are {} {} and {} {}, but must be u8 [..., G, 16] and u8 [..., G]",
         blocks.name, scales.name, name(blocks.type), to_string(blocks.shape), name(scales.type),
         to_string(scales.shape));
  }
  StoredTensor tensor = {blocks.name, DType::MXFP4, scales.shape, blocks.bytes};
  tensor.shape.back() *= 32;
  tensor.unpack_row = [per_row = scales.shape.back(), codes = blocks.bytes, exponents = scales.bytes](
                          int64_t row, std::span<std::byte> to) {
    for (int64_t i = 0; i < per_row; ++i) {
      const int64_t block = row * per_row + i;
      std::array<uint8_t, 16> from;
      std::array<uint8_t, 16> paired;
      std::memcpy(from.data(), &codes[16 * block], from.size());
      for (size_t j = 0; j < 8; ++j) {
        paired[2 * j] = (from[j] & 0x0F) | from[j + 8] << 4;
        paired[2 * j + 1] = from[j] >> 4 | (from[j + 8] & 0xF0);
      }
      to[17 * i] = exponents[block];
      std::memcpy(&to[17 * i + 1], paired.data(), paired.size());
    }
  };
  return tensor;
}

}  // namespace rondo::io
