#include "bindings/binding.h"
#include "rondo/complex.h"
#include "rondo/fft.h"

namespace rondo::python {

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
