#pragma once

#include "io/stored_tensors.h"

// Weights whose layout in a file is none of DType's. Each function gives a tensor that unpacks, row by row,
// to a weight format, and is valid while its arguments' files are mapped.
//
// Ternary weights become TQ2_0, or Q4_0 where 256 does not divide a row. Their scale is rounded to f16.
namespace rondo::io {

// A GGUF type that is converted as it loads, so that no back end needs to know it.
struct PackedFormat {
  std::string_view name;  // As in gguf_types.h.
  // A tensor's size in the file, at most 8 bytes for each weight. Throws for a shape that it cannot have.
  int64_t (*byte_size)(const std::string& name, const Shape& shape);
  StoredTensor (*unpacked)(std::string name, Shape shape, std::span<const std::byte> bytes);
};

// Null if there is none of that name.
const PackedFormat* find_packed_format(std::string_view name);

// Hugging Face's BitNet: u8 [out / 4, in] gives [out, in]. The weights are -scale, 0 and scale.
StoredTensor packed_bitnet(const StoredTensor& packed, float scale);

// Hugging Face's MXFP4: u8 blocks [..., G, 16] and u8 scales [..., G] give [..., 32 G].
StoredTensor packed_mxfp4(const StoredTensor& blocks, const StoredTensor& scales);

}  // namespace rondo::io
