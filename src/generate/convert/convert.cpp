#include "generate/convert/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/formats.h"
#include "generate/convert/head_order.h"
#include "generate/convert/keys.h"
#include "models/architectures.h"
#include "models/network.h"
#include "models/weights.h"

namespace rondo {
namespace {

struct OutputType {
  DType type;
  int64_t file_type;  // As `general.file_type`.
};
constexpr auto kOutputTypes =
    std::to_array<OutputType>({{DType::F16, 1}, {DType::BF16, 32}, {DType::Q8_0, 7}, {DType::Q4_0, 2}});

constexpr int64_t kQuantizationVersion = 2;

// llama.cpp adds these or convolves with them, which it does in f32, or they are too sensitive to round.
constexpr std::array kExactTensors = {"ffn_gate_inp.weight", "position_embd.weight", "conv.weight",
                                      "conv1d.weight"};

DType converted_type(const Checkpoint& checkpoint, const std::string& name, const io::StoredTensor& stored,
                     DType wanted) {
  const auto ends = [&](std::string_view end) { return name.ends_with(end); };
  if (stored.shape.size() < 2 || !ends(".weight") || std::ranges::any_of(kExactTensors, ends))
    return DType::F32;
  if (is_quantized(stored.type) && checkpoint.gguf() == nullptr) return stored.type;  // It was trained so.
  if (!is_quantized(wanted)) return wanted;
  const int64_t columns = stored.shape.back();
  if (columns % block_size(wanted) != 0) return DType::F16;
  // Four bits cost the most quality in the matrix that gives the logits.
  const bool gives_logits =
      name == (checkpoint.config().tied_embeddings ? "token_embd.weight" : "output.weight");
  const DType type = gives_logits ? DType::Q8_0 : wanted;
  return byte_size(type, columns) < byte_size(stored.type, columns) ? type : stored.type;
}

// Throws for a value that would become an infinity or a NaN. A block's scale is an f16.
void require_in_range(std::span<const float> values, DType type, const std::string& origin) {
  constexpr float kLargestHalf = 65504;
  const float limit = type == DType::F16    ? kLargestHalf
                      : type == DType::Q8_0 ? 127 * kLargestHalf
                      : type == DType::Q4_0 ? 8 * kLargestHalf
                                            : std::numeric_limits<float>::max();
  int32_t bits = 0;  // Magnitudes order as their bits do, with NaN on top.
  for (const float value : values) bits = std::max(bits, std::bit_cast<int32_t>(value) & 0x7FFFFFFF);
  const auto largest = std::bit_cast<float>(bits);
  if (!std::isfinite(largest)) fail("{} holds an infinity or a NaN", origin);
  if (largest > limit)
    fail("{} holds a value of size {}, too large for {}; use bf16", origin, largest, name(type));
}

io::GgufTensor converted_tensor(const Checkpoint& checkpoint, const std::string& name,
                                const io::StoredTensor& stored, DType wanted) {
  const DType type = converted_type(checkpoint, name, stored, wanted);
  const auto read_rows =
      [source = checkpoint.gguf() != nullptr ? stored : in_gguf_order(checkpoint.config(), name, stored),
       origin = fmt::format("{}: the tensor {}", checkpoint.path(), stored.name),
       type](int64_t first, std::span<std::byte> to) {
        if (type == source.type && is_quantized(type)) return source.read_rows(first, to);
        std::vector<float> values(std::ssize(to) / block_bytes(type) * block_size(type));
        std::vector<std::byte> bytes(byte_size(source.type, std::ssize(values)));
        source.read_rows(first, bytes);
        dequantize(source.type, bytes, values);
        require_in_range(values, type, origin);
        quantize(type, values, to);
      };
  return {name, type, stored.shape, read_rows};
}

// All that describes the model, and nothing that describes its file.
void copy_model_keys(const io::Gguf& file, io::GgufKeys& keys) {
  for (const auto& [key, value] : file.metadata()) {
    if (!key.starts_with("split.") && !key.starts_with("quantize.") && key != "general.alignment")
      keys.copy(std::string(key), value);
  }
}

// Throws as loading would, for a tensor that is missing, misshapen or left over.
void require_loadable(const Checkpoint& checkpoint) {
  Weights weights(checkpoint, std::nullopt);
  checkpoint.config().definition->build(checkpoint.config(), weights);
  weights.require_all_used();
}

}  // namespace

std::map<DType, int64_t> convert_to_gguf(const Checkpoint& checkpoint, const std::string& path,
                                         const ConvertOptions& options) {
  const auto* output = std::ranges::find(kOutputTypes, options.type, &OutputType::type);
  if (output == kOutputTypes.end())
    fail("cannot convert to {}; use f16, bf16, q8_0 or q4_0", name(options.type));
  require_loadable(checkpoint);

  io::GgufKeys keys;
  std::vector<io::GgufTensor> tensors;
  if (checkpoint.gguf() != nullptr) {
    copy_model_keys(*checkpoint.gguf(), keys);
  } else {
    for (const SettingTensor& setting : add_model_keys(checkpoint, keys)) {
      const auto read = [values = setting.values](int64_t /*first*/, std::span<std::byte> to) {
        quantize(DType::F32, values, to);
      };
      tensors.push_back({setting.name, DType::F32, {std::ssize(setting.values)}, read});
    }
    add_text_keys(checkpoint, keys);
    keys.set_string("general.name", options.name);
    keys.set_string("general.type", "model");
  }
  keys.set_count("general.file_type", output->file_type);
  keys.set_count("general.quantization_version", kQuantizationVersion);

  for (const auto& [name, stored] : checkpoint.tensors())
    tensors.push_back(converted_tensor(checkpoint, name, stored, options.type));
  io::write_gguf(path, keys, tensors, options.progress);

  std::map<DType, int64_t> counts;
  for (const io::GgufTensor& tensor : tensors) ++counts[tensor.type];
  return counts;
}

}  // namespace rondo
