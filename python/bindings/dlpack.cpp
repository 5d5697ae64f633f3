// DLPack for host memory. NumPy does the same for every type but bfloat16, which crosses here as uint16.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "bindings/binding.h"

namespace rondo::python {
namespace {

using HostArray = nb::ndarray<nb::ro, nb::device::cpu>;

constexpr nb::dlpack::dtype kBfloat16 = {static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};

// The same memory as another type, kept alive by `array`.
template <typename Framework>
nb::object reinterpreted(const HostArray& array, nb::dlpack::dtype type) {
  const nb::capsule owner(new HostArray(array),
                          [](void* held) noexcept { delete static_cast<HostArray*>(held); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::ndarray<Framework>(const_cast<void*>(array.data()), shape.size(), shape.data(), owner,
                                array.stride_ptr(), type, nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace

RONDO_BINDINGS(dlpack, m) {
  m.def(
      "as_numpy",
      [](const HostArray& array) {
        const bool is_bfloat16 = array.dtype() == kBfloat16;
        return std::pair(reinterpreted<nb::numpy>(array, is_bfloat16 ? nb::dtype<uint16_t>() : array.dtype()),
                         is_bfloat16);
      },
      nb::sig("def as_numpy(capsule: object, /) -> tuple[typing.Any, bool]"));
  m.def(
      "as_bfloat16", [](const HostArray& bits) { return reinterpreted<nb::array_api>(bits, kBfloat16); },
      nb::sig("def as_bfloat16(bits: object, /) -> typing.Any"));
}

}  // namespace rondo::python
