#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "rondo/device.h"
#include "rondo/dtype.h"
#include "rondo/shape.h"

namespace rondo {

class Operand;
class Storage;
struct TensorImpl;

// The element type that a C++ type stands for.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::same_as<T, float>)
    return DType::F32;
  else if constexpr (std::same_as<T, int32_t>)
    return DType::I32;
  else if constexpr (std::same_as<T, uint32_t>)
    return DType::U32;
  else if constexpr (std::same_as<T, int64_t>)
    return DType::I64;
  else if constexpr (std::same_as<T, int8_t>)
    return DType::I8;
  else if constexpr (std::same_as<T, uint8_t>)
    return DType::U8;
  else
    static_assert(sizeof(T) == 0, "no element type matches this C++ type");
}

// A strided view of storage on a device. Copies of a Tensor are the same tensor; views share its storage.
//
// Operations are lazy: they run when a value is read, or when enough of them are pending. Mutation never
// changes a result that was computed from the tensor earlier. A negative axis counts from the last. One
// thread at a time may use a device's tensors.
class Tensor {
 public:
  Tensor() = default;  // Undefined: it stands for an absent argument.

  // Copies row-major host data.
  static Tensor from_bytes(DType type, Shape shape, std::span<const std::byte> bytes,
                           const Device& device = Device::get_default());

  // As from_bytes, for a float type or a weight format. A matrix in a weight format, or one too large for a
  // single buffer, is read-only. It can be transposed or sliced by rows, and be given to `to`, to
  // index_select along axis 0, and as the right side of linear and matmul.
  static Tensor from_weights(DType type, Shape shape, std::span<const std::byte> bytes,
                             const Device& device = Device::get_default());

  bool defined() const { return impl_ != nullptr; }
  DType dtype() const;
  const Device& device() const;
  const Shape& shape() const;
  const Shape& strides() const;  // In elements.
  int dim() const { return static_cast<int>(shape().size()); }
  int64_t size(int axis) const;
  int64_t numel() const;
  bool is_contiguous() const;

  // Whether both are copies of one Tensor. `identity` is equal for those, and for no other two that are
  // alive.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  const void* identity() const { return impl_.get(); }

  // Views. reshape and flatten copy where no view fits.
  Tensor reshape(Shape shape) const;  // One size may be -1.
  Tensor flatten(int first = 0, int last = -1) const;
  Tensor permute(const std::vector<int>& axes) const;
  Tensor transpose(int a, int b) const;
  Tensor expand(Shape shape) const;  // -1 keeps a size.
  Tensor unsqueeze(int axis) const;
  Tensor squeeze(int axis) const;
  Tensor slice(int axis, int64_t start, int64_t end, int64_t step = 1) const;  // Bounds as in Python.
  Tensor select(int axis, int64_t index) const;
  Tensor flip(int axis) const;

  // These return the tensor itself when it needs no change.
  Tensor to(DType type) const;
  Tensor to(const Device& device) const;
  Tensor contiguous() const;

  Tensor clone() const;

  // Gradients; see autograd.h. A leaf is a tensor that no recorded operation made.
  bool requires_grad() const;
  const Tensor& requires_grad_(bool required = true) const;
  bool is_leaf() const;
  Tensor detach() const;  // The same storage, without a record.
  void backward() const;
  void backward(const Tensor& gradient) const;
  Tensor grad() const;                          // Undefined until a backward pass reaches this leaf.
  void set_grad(const Tensor& gradient) const;  // An undefined one clears it.
  void retain_grad() const;                     // Gives a tensor that is no leaf a `grad` too.
  std::string grad_name() const;                // The recorded operation that made it; empty for a leaf.
  // A hook sees the gradient in each backward pass, and returns another, or an undefined tensor to keep it.
  using Hook = std::function<Tensor(const Tensor&)>;
  void register_hook(Hook hook) const;
  // Makes this leaf a view of what `data` views, whatever its shape, type and device. `grad` is converted
  // too.
  void set_data(const Tensor& data) const;

  // Mutation. The argument is broadcast to this shape, and the result converted to this type.
  const Tensor& copy_(const Operand& source) const;
  const Tensor& fill_(double value) const;
  const Tensor& add_(const Operand& other) const;
  const Tensor& sub_(const Operand& other) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  // An index outside the axis writes nothing. Of several values for one element, any one wins.
  // Along axis 0: this[index[i], j] = source[i, j].
  const Tensor& index_copy_(int axis, const Tensor& index, const Operand& source) const;
  // Along axis 0: this[index[i, j], j] = source[i, j].
  const Tensor& scatter_(int axis, const Tensor& index, const Operand& source) const;

  // Transfers of all elements, row-major, in the tensor's own type. A contiguous tensor, or a contiguous
  // slice of one, takes a single copy and no kernel. Both throw while a function is being compiled.
  void write_bytes(std::span<const std::byte> bytes) const;
  void read_bytes(std::span<std::byte> bytes) const;

  // T must be the tensor's own type.
  template <typename T>
  void write(std::span<const T> values) const {
    write_as(dtype_of<T>(), std::as_bytes(values));
  }
  template <typename T>
  void write(const std::vector<T>& values) const {
    write(std::span<const T>(values));
  }

  // These convert to T.
  template <typename T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(numel());
    to(dtype_of<T>()).read_bytes(std::as_writable_bytes(std::span(values)));
    return values;
  }
  template <typename T = float>
  T item() const {
    return only_element().to_vector<T>()[0];
  }

 private:
  friend struct TensorAccess;

  void write_as(DType type, std::span<const std::byte> bytes) const;
  const Tensor& only_element() const;

  std::shared_ptr<TensorImpl> impl_;
};

// A tensor or a number. A number takes the type of the tensor beside it, unless it is of a higher kind (bool,
// integer, float). In a compiled function it is a constant of the program.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)

  template <typename T>
  requires std::is_arithmetic_v<T> Operand(T number)  // NOLINT(google-explicit-constructor)
      : number_(static_cast<double>(number)),
        number_type_(std::same_as<T, bool> ? DType::Bool
                     : std::integral<T>    ? DType::I32
                                           : DType::F32),
        is_number_(true) {}

  bool is_number() const { return is_number_; }
  double number() const { return number_; }
  const Tensor& tensor() const { return tensor_; }
  DType dtype() const { return is_number_ ? number_type_ : tensor_.dtype(); }

 private:
  Tensor tensor_;
  double number_ = 0;
  DType number_type_ = DType::F32;
  bool is_number_ = false;
};

template <typename T>
Tensor tensor(const std::vector<T>& values, Shape shape, const Device& device = Device::get_default()) {
  return Tensor::from_bytes(dtype_of<T>(), std::move(shape), std::as_bytes(std::span(values)), device);
}

Tensor empty(Shape shape, DType type = DType::F32, const Device& device = Device::get_default());
Tensor zeros(Shape shape, DType type = DType::F32, const Device& device = Device::get_default());
Tensor ones(Shape shape, DType type = DType::F32, const Device& device = Device::get_default());
Tensor full(Shape shape, double value, DType type = DType::F32, const Device& device = Device::get_default());
Tensor arange(int64_t count, DType type = DType::I64, const Device& device = Device::get_default());

// f32 numbers from the device's generator, in [0, 1) or normal. Its counter lives on the device, so each
// replay of a program draws fresh ones.
Tensor rand(Shape shape, const Device& device = Device::get_default());
Tensor randn(Shape shape, const Device& device = Device::get_default());
void manual_seed(uint64_t seed, const Device& device = Device::get_default());
// A copy of the generator's state, u32 [3]. Setting it repeats the numbers that followed.
Tensor get_rng_state(const Device& device = Device::get_default());
void set_rng_state(const Tensor& state, const Device& device = Device::get_default());

// f32 numbers in [0, 1), each a function of one seed and one counter. Both are integer tensors, and
// broadcast.
Tensor uniform(const Tensor& seed, const Tensor& counter);

}  // namespace rondo
