// The base of the class rondo.Tensor: its attributes and operators, and transfers to and from the host.
#include <span>

#include "bindings/binding.h"
#include "rondo/math.h"
#include "rondo/program.h"
#include "tensor/access.h"

namespace rondo::python {
namespace {

nb::handle base_class;
nb::handle result_class;

// The bytes of a contiguous Python buffer.
class HostBytes {
 public:
  HostBytes(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~HostBytes() { PyBuffer_Release(&view_); }
  HostBytes(const HostBytes&) = delete;
  HostBytes& operator=(const HostBytes&) = delete;

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

using BinaryFunction = Tensor (*)(const Operand&, const Operand&);

void define_operators(nb::class_<TensorObject>& type) {
  struct Operator {
    const char* name;
    const char* reflected;
    BinaryFunction function;
  };
  static constexpr Operator kOperators[] = {
      {"__add__", "__radd__", rondo::operator+ },
       {"__sub__", "__rsub__", rondo::operator- },
        {"__mul__", "__rmul__", rondo::operator* },
         {"__truediv__", "__rtruediv__", rondo::operator/ }, {"__floordiv__", "__rfloordiv__", floor_divide},
          {"__mod__", "__rmod__", remainder}, {"__pow__", "__rpow__", power},
          {"__and__", "__rand__", rondo::operator& },
           {"__or__", "__ror__", rondo::operator| },
            {"__xor__", "__rxor__", rondo::operator^ },
             {"__lshift__", "__rlshift__", rondo::operator<< },
              {"__rshift__", "__rrshift__", rondo::operator>> },
               {"__eq__", nullptr, rondo::operator== },
                {"__ne__", nullptr, rondo::operator!= },
                 {"__lt__", nullptr, rondo::operator<},
                  {"__le__", nullptr, rondo::operator<= },
                   {"__gt__", nullptr, rondo::operator> },
                    {
                        "__ge__",
                        nullptr,
                        rondo::operator>= },
                   };
  for (const Operator& op : kOperators) {
    const BinaryFunction function = op.function;
    type.def(
        op.name, [function](const Tensor& a, const Operand& b) { return function(a, b); }, nb::is_operator());
    if (op.reflected == nullptr) continue;
    type.def(
        op.reflected, [function](const Tensor& b, const Operand& a) { return function(a, b); },
        nb::is_operator());
  }
}

void define_transfers(nb::module_& m) {
  m.def(
      "from_buffer",
      [](nb::handle buffer, DType type, const Shape& shape, const Device& device) {
        const HostBytes host(buffer, PyBUF_C_CONTIGUOUS);
        const Waiting waiting;
        return Tensor::from_bytes(type, shape, host.bytes(), device);
      },
      "buffer"_a, "dtype"_a, "shape"_a, "device"_a.none());
  m.def("read_into", [](const Tensor& x, nb::handle buffer) {
    const HostBytes host(buffer, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
    const Waiting waiting;
    x.read_bytes(host.bytes());
  });
  m.def(
      "to_device", [](const Tensor& x, const Device& device) { return x.to(device); },
      nb::call_guard<Waiting>());
}

}  // namespace

Tensor* tensor_in(nb::handle object) noexcept {
  const bool is_tensor = object.type().is(result_class) ||
                         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(base_class.ptr()));
  return is_tensor && nb::inst_ready(object) ? nb::inst_ptr<TensorObject>(object) : nullptr;
}

nb::handle new_tensor_object(Tensor tensor) noexcept {
  if (!tensor.defined()) return nb::none().release();
  try {
    nb::object object = nb::inst_alloc(result_class);
    new (nb::inst_ptr<TensorObject>(object)) TensorObject(std::move(tensor));
    nb::inst_mark_ready(object);
    return object.release();
  } catch (nb::python_error& error) {
    error.restore();
    return {};
  }
}

std::optional<Operand> number_in(nb::handle object) noexcept {
  PyObject* const number = object.ptr();
  if (PyFloat_Check(number)) return PyFloat_AS_DOUBLE(number);
  if (PyBool_Check(number)) return number == Py_True;
  if (int64_t integer = 0; PyLong_Check(number))
    return nb::try_cast(object, integer) ? std::optional<Operand>(integer) : std::nullopt;
  try {
    static const nb::handle numpy_scalar =
        nb::object(nb::module_::import_("numpy").attr("generic")).release();
    if (!nb::isinstance(object, numpy_scalar)) return std::nullopt;
    const nb::object plain = object.attr("item")();
    return plain.type().is(object.type()) ? std::nullopt : number_in(plain);
  } catch (const nb::python_error&) {
    return std::nullopt;
  }
}

void define_tensor(nb::module_& m) {
  nb::class_<TensorObject> type(m, "TensorBase");
  base_class = result_class = type;
  type.def(
          "__init__", [](TensorObject* self, const Tensor& x) { new (self) TensorObject(x); },
          "Another handle to the same tensor.")
      .def_prop_ro("_shape", [](const TensorObject& x) { return x.shape(); })
      .def_prop_ro("_strides", [](const TensorObject& x) { return x.strides(); })
      .def_prop_ro("ndim", [](const TensorObject& x) { return x.dim(); })
      .def_prop_ro(
          "dtype", [](const TensorObject& x) { return x.dtype(); }, nb::sig("def dtype(self) -> rondo.dtype"))
      .def_prop_ro(
          "device", [](const TensorObject& x) { return x.device(); },
          nb::sig("def device(self) -> rondo.device"))
      .def("dim", [](const TensorObject& x) { return x.dim(); })
      .def("numel", [](const TensorObject& x) { return x.numel(); })
      .def("is_contiguous", [](const TensorObject& x) { return x.is_contiguous(); });
  define_operators(type);

  m.def("set_tensor_class", [](const nb::type_object& subclass) { result_class = subclass.inc_ref(); });
  m.def("is_tracing", &is_tracing);
  m.def("same_elements", [](const Tensor& a, const Tensor& b) {
    return &TensorAccess::storage(a) == &TensorAccess::storage(b) &&
           TensorAccess::view(a) == TensorAccess::view(b);
  });
  m.def("shares_storage", [](const Tensor& a, const Tensor& b) {
    return &TensorAccess::storage(a) == &TensorAccess::storage(b);
  });
  define_transfers(m);
}

}  // namespace rondo::python
