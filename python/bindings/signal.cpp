#include <nanobind/stl/pair.h>

#include "bindings/binding.h"
#include "rondo/complex.h"
#include "rondo/fft.h"
#include "rondo/scan.h"
#include "rondo/sorting.h"

namespace rondo::python {

RONDO_BINDINGS(sorting, m) {
  for (const auto& [name, add] : {std::pair("scatter_add", &scatter_add), std::pair("index_add", &index_add)})
    m.def(name, add, "x"_a, "axis"_a, "index"_a, "source"_a);
  m.def("sort", [](const Tensor& x, int axis, bool descending) {
    const Sorted sorted = sort(x, axis, descending);
    return std::pair(sorted.values, sorted.indices);
  });
  m.def("topk", [](const Tensor& x, int64_t k, int axis, bool largest) {
    const Sorted sorted = topk(x, k, axis, largest);
    return std::pair(sorted.values, sorted.indices);
  });
  m.def("argsort", &argsort);
  m.def("linear_scan", &linear_scan, "a"_a, "x"_a, "axis"_a, "state"_a.none(), "reverse"_a);
  m.def("cumsum", &cumsum);
  m.def("cumprod", &cumprod);
}

RONDO_BINDINGS(fourier, m) {
  nb::enum_<FftNorm>(m, "Norm")
      .value("backward", FftNorm::Backward)
      .value("forward", FftNorm::Forward)
      .value("ortho", FftNorm::Ortho);
  for (const auto& [name, transform] : {std::pair("fft", &fft), std::pair("ifft", &ifft),
                                        std::pair("rfft", &rfft), std::pair("irfft", &irfft)})
    m.def(name, transform, "x"_a, "n"_a.none(), "axis"_a, "norm"_a);
  for (const auto& [name, transform] : {std::pair("fftn", &fftn), std::pair("ifftn", &ifftn),
                                        std::pair("rfftn", &rfftn), std::pair("irfftn", &irfftn)})
    m.def(name, transform, "x"_a, "sizes"_a, "axes"_a, "norm"_a);
  m.def("make_complex", &make_complex);
  m.def("multiply", &complex_multiply);
  m.def("divide", &complex_divide);
  m.def("conj", &rondo::conj);
  m.def("abs", &complex_abs);
  m.def("angle", &angle);
}

}  // namespace rondo::python
