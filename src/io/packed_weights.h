#pragma once

#include "io/stored_tensors.h"

// Weights whose layout in a file is none of DType's. Each function gives a tensor that unpacks, row by row,
// to a weight format, and is valid while its arguments' files are mapped.
//
// Ternary weights become TQ2_0, or Q4_0 where 256 does not divide a row. Their scale is rounded to f16.
namespace rondo::io {

// The size of `count` weights in I2_S, the type of Microsoft's BitNet files: two bits for each, and then the
// scale.
constexpr int64_t i2_s_bytes(int64_t count) { return count / 4 + 32; }

// `bytes` are all of the tensor, whose size 128 must divide.
StoredTensor packed_i2_s(std::string name, Shape shape, std::span<const std::byte> bytes);

// Hugging Face's BitNet: u8 [out / 4, in] gives [out, in]. The weights are -scale, 0 and scale.
StoredTensor packed_bitnet(const StoredTensor& packed, float scale);

// Hugging Face's MXFP4: u8 blocks [..., G, 16] and u8 scales [..., G] give [..., 32 G].
StoredTensor packed_mxfp4(const StoredTensor& blocks, const StoredTensor& scales);

}  // namespace rondo::io
