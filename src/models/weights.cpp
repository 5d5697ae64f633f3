#include "models/weights.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/formats.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "plan/backend.h"

namespace rondo {
namespace {

constexpr std::string_view kEmbedding = "token_embd.weight";
constexpr std::string_view kOutput = "output.weight";

// Only one piece for each thread is ever held in f32.
void convert(const io::StoredTensor& stored, DType type, std::span<std::byte> converted) {
  constexpr int64_t kPiece = 32 * kKiB;  // Values: whole blocks of any format.
  const int64_t count = numel(stored.shape);
  parallel_for(ceil_div(count, kPiece), [&](int64_t piece) {
    const int64_t first = piece * kPiece;
    const int64_t size = std::min(kPiece, count - first);
    std::vector<float> values(size);
    dequantize(stored.type, stored.bytes.subspan(byte_size(stored.type, first), byte_size(stored.type, size)),
               values);
    quantize(type, values, converted.subspan(byte_size(type, first), byte_size(type, size)));
  });
}

Tensor upload_as(const io::StoredTensor& stored, DType type, const Device& device) {
  if (type == stored.type) return Tensor::from_weights(type, stored.shape, stored.bytes, device);
  const int64_t size = byte_size(type, numel(stored.shape));
  const Pages memory(size);
  const std::span converted(memory.data(), size);
  convert(stored, type, converted);
  return Tensor::from_weights(type, stored.shape, converted, device);
}

}  // namespace

Weights::Weights(const Checkpoint& checkpoint, std::optional<DType> quantize)
    : checkpoint_(checkpoint), quantize_(quantize) {
  if (quantize && quantize != DType::Q8_0 && quantize != DType::Q4_0) {
    fail("cannot quantise to {} while loading; use q8_0 or q4_0", name(*quantize));
  }
}

Weights::Request& Weights::request(const std::string& name, const Shape& shape) {
  const io::StoredTensor* stored = checkpoint_.find(name);
  if (stored == nullptr)
    fail("{}: the tensor {} is missing", checkpoint_.path(), checkpoint_.name_in_file(name));
  if (stored->shape != shape) {
    fail("{}: the tensor {} has shape {}, but the configuration implies {}", checkpoint_.path(), stored->name,
         to_string(stored->shape), to_string(shape));
  }
  if (!is_float(stored->type) && !is_quantized(stored->type)) {
    fail("{}: the tensor {} has type {}, which is no type for weights", checkpoint_.path(), stored->name,
         rondo::name(stored->type));
  }
  return requests_.try_emplace(name, Request{stored}).first->second;
}

DType Weights::matrix_type(const std::string& name, const io::StoredTensor& stored) const {
  const int64_t columns = stored.shape.back();
  if (!quantize_ || columns % block_size(*quantize_) != 0) return stored.type;
  // Four bits cost the most quality in the matrix that gives the logits.
  const bool gives_logits = name == (checkpoint_.config().tied_embeddings ? kEmbedding : kOutput);
  const DType type = gives_logits ? DType::Q8_0 : *quantize_;
  return byte_size(type, columns) < byte_size(stored.type, columns) ? type : stored.type;
}

Tensor Weights::matrix(const std::string& name, int64_t rows, int64_t columns) {
  Request& matrix = request(name, {rows, columns});
  matrix.type = matrix_type(name, *matrix.stored);
  return matrix.tensor;
}

Tensor Weights::vector(const std::string& name, int64_t size) {
  Request& vector = request(name, {size});
  vector.type = DType::F32;
  return vector.tensor;
}

std::vector<float> Weights::host_vector(const std::string& name, int64_t size) {
  const io::StoredTensor& stored = *request(name, {size}).stored;
  std::vector<float> values(size);
  dequantize(stored.type, stored.bytes, values);
  return values;
}

Linear Weights::linear(const std::string& name, int64_t outputs, int64_t inputs, bool bias) {
  bias |= checkpoint_.gguf() != nullptr && checkpoint_.find(name + ".bias") != nullptr;
  return {matrix(name + ".weight", outputs, inputs), bias ? vector(name + ".bias", outputs) : Tensor()};
}

RmsNorm Weights::rms_norm(const std::string& name, int64_t width) {
  return {vector(name + ".weight", width), static_cast<float>(checkpoint_.config().norm_epsilon)};
}

void Weights::require_all_used() const {
  for (const auto& [name, stored] : checkpoint_.tensors()) {
    if (requests_.contains(name)) continue;
    fail("{}: the tensor {} has no place in a {} model of this configuration", checkpoint_.path(),
         stored.name, checkpoint_.config().architecture);
  }
}

int64_t Weights::device_bytes(const Device& device) const {
  int64_t bytes = 0;
  for (const auto& [name, request] : requests_) {
    if (!request.type) continue;
    const Shape& shape = request.stored->shape;
    bytes += is_quantized(*request.type) ? device.backend().weight_bytes(*request.type, shape[0], shape[1])
                                         : byte_size(*request.type, numel(shape));
  }
  return bytes;
}

int64_t Weights::bytes_read_per_token() const {
  int64_t bytes = 0;
  for (const auto& [name, request] : requests_) {
    const bool looked_up = name == kEmbedding && !checkpoint_.config().tied_embeddings;
    if (request.type && !looked_up) bytes += byte_size(*request.type, numel(request.stored->shape));
  }
  return bytes;
}

void Weights::upload(const Device& device, const std::function<void(int64_t, int64_t)>& progress) {
  std::vector<Request*> queue;
  int64_t total = 0;
  for (auto& [name, request] : requests_) {
    queue.push_back(&request);
    total += std::ssize(request.stored->bytes);
  }
  // In the order of the files, which suits a disk's read-ahead.
  std::ranges::sort(queue, {}, [](const Request* request) { return request->stored->bytes.data(); });

  int64_t loaded = 0;
  for (Request* request : queue) {
    if (request->type) request->tensor = upload_as(*request->stored, *request->type, device);
    loaded += std::ssize(request->stored->bytes);
    if (progress) progress(loaded, total);
  }
  device_ = device;
}

}  // namespace rondo
