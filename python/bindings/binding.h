#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <utility>

#include "bindings/threads.h"
#include "rondo/tensor.h"

// What every file of bindings includes: registration, and the conversions of Tensor, Operand and Device.
namespace rondo::python {

namespace nb = nanobind;
using namespace nb::literals;

struct Registration {
  Registration(const char* submodule, void (*define)(nb::module_&));
};

// RONDO_BINDINGS(name, m) { m.def(...); } adds to the submodule rondo._C.name.
#define RONDO_BINDINGS(name, m) RONDO_BINDINGS_NUMBERED(name, m, __COUNTER__)
#define RONDO_BINDINGS_NUMBERED(name, m, number) RONDO_BINDINGS_JOINED(name, m, number)
#define RONDO_BINDINGS_JOINED(name, m, number)                                              \
  static void define_##number(::nanobind::module_&);                                        \
  static const ::rondo::python::Registration registration_##number(#name, define_##number); \
  static void define_##number(::nanobind::module_&(m))

// rondo._C.TensorBase. Results are of its subclass rondo.Tensor, which is written in Python.
using TensorObject = Guarded<Tensor>;

struct DeviceObject {
  Device device;
};

// Null if the object is no tensor.
Tensor* tensor_in(nb::handle object) noexcept;
// A new reference: None for an undefined tensor.
nb::handle new_tensor_object(Tensor tensor) noexcept;
// Empty unless the object is a real number of Python or NumPy.
std::optional<Operand> number_in(nb::handle object) noexcept;

bool names_device(nb::handle object) noexcept;
// Of a device, its name, a GPU's number, or None for the default.
Device device_named(nb::handle object);

// These come before every registration.
void define_types(nb::module_& m);
void define_tensor(nb::module_& m);

}  // namespace rondo::python

namespace nanobind::detail {

// None is an undefined tensor, for an argument marked `.none()` and within a sequence.
template <>
struct type_caster<rondo::Tensor> {
  using Value = rondo::Tensor;
  static constexpr auto Name = const_name("rondo._tensor.Tensor");
  template <typename T>
  using Cast = const rondo::Tensor&;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    static const rondo::Tensor undefined;
    rondo::python::enter_runtime();
    tensor = source.is_none() ? &undefined : rondo::python::tensor_in(source);
    return tensor != nullptr;
  }
  static handle from_cpp(rondo::Tensor value, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return rondo::python::new_tensor_object(std::move(value));
  }
  explicit operator const rondo::Tensor&() const { return *tensor; }

  const rondo::Tensor* tensor = nullptr;
};

template <>
struct type_caster<rondo::Operand> {
  using Value = rondo::Operand;
  static constexpr auto Name = const_name("rondo._tensor.Tensor | float");
  template <typename T>
  using Cast = rondo::Operand&&;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    rondo::python::enter_runtime();
    const rondo::Tensor* tensor = rondo::python::tensor_in(source);
    operand = tensor != nullptr ? *tensor : rondo::python::number_in(source);
    return operand.has_value();
  }
  explicit operator rondo::Operand&&() { return std::move(*operand); }

  std::optional<rondo::Operand> operand;
};

template <>
struct type_caster<rondo::Device> {
  using Value = rondo::Device;
  static constexpr auto Name = io_name("rondo._C.device | str | int", "rondo._C.device");
  template <typename T>
  using Cast = rondo::Device;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    rondo::python::enter_runtime();
    name = source;
    return rondo::python::names_device(source);
  }
  static handle from_cpp(const rondo::Device& device, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
    using rondo::python::DeviceObject;
    return make_caster<DeviceObject>::from_cpp(DeviceObject{device}, rv_policy::move, cleanup);
  }
  // The device is opened here, where an error can be thrown.
  explicit operator rondo::Device() const { return rondo::python::device_named(name); }

  handle name;
};

}  // namespace nanobind::detail
