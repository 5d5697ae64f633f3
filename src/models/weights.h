#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/checkpoint.h"
#include "models/layers.h"
#include "tensor/inference.h"

namespace rondo {

// Hands a checkpoint's tensors to an architecture, which is built twice. The first time, each request is only
// checked and noted, and gives an undefined tensor; so every fault in the files, and the model's size, is
// known before anything is allocated. After upload(), the same requests give tensors on the device.
class Weights {
 public:
  // `quantize` is as in LoadOptions.
  Weights(const Checkpoint& checkpoint, std::optional<DType> quantize);

  const Checkpoint& checkpoint() const { return checkpoint_; }
  // Unset until upload().
  const std::optional<Device>& device() const { return device_; }

  // These throw if the tensor is missing or has another shape. Only the first two keep their format; the rest
  // become f32.
  Tensor matrix(const std::string& name, int64_t rows, int64_t columns);
  MatrixStack stack(const std::string& name, int64_t height, int64_t rows, int64_t columns);
  Tensor floats(const std::string& name, const Shape& shape);
  Tensor vector(const std::string& name, int64_t size) { return floats(name, {size}); }
  Tensor columns(const std::string& name, int64_t rows, int64_t columns);  // The transpose.
  std::vector<float> host_vector(const std::string& name, int64_t size);

  // From NAME.weight and NAME.bias. A GGUF file has no setting for biases, so there, one that is present
  // counts.
  Linear linear(const std::string& name, int64_t outputs, int64_t inputs, bool bias);
  RmsNorm rms_norm(const std::string& name, int64_t width);
  LayerNorm layer_norm(const std::string& name, int64_t width);

  // The [outputs, inputs] of each layer that `linear` has given, and the adapters that it gives from now on.
  const std::map<std::string, Shape>& linears() const { return linears_; }
  void adapt(std::map<std::string, LowRank> adapters) { adapters_ = std::move(adapters); }

  // The tensors whose names start this way are not needed.
  void leave_unused(const std::string& prefix);
  // Throws if the files hold a tensor that nothing asked for: leaving it out would give wrong answers.
  void require_all_used() const;

  // What upload() will allocate.
  int64_t device_bytes(const Device& device) const;
  // All but the tables that are only looked up and the experts that are not chosen, in the layout of a file.
  int64_t bytes_read_per_token() const;

  void upload(const Device& device, const std::function<void(int64_t, int64_t)>& progress);

 private:
  struct Request {
    io::StoredTensor stored;
    bool is_stack = false;
    std::optional<DType> type;  // On the device; unset for what stays on the host.
    Tensor tensor;
  };

  Request& request(const std::string& name, const Shape& shape);
  DType matrix_type(const std::string& name, const io::StoredTensor& stored) const;

  const Checkpoint& checkpoint_;
  std::optional<DType> quantize_;
  std::optional<Device> device_;
  std::map<std::string, Request> requests_;
  std::set<std::string> unused_;
  std::map<std::string, Shape> linears_;
  std::map<std::string, LowRank> adapters_;
};

}  // namespace rondo
