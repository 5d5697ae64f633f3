#include <nanobind/stl/string_view.h>

#include "bindings/binding.h"
#include "rondo/module.h"

namespace rondo::python {

RONDO_BINDINGS(modules, m) {
  namespace init = nn::init;
  nb::class_<Mode>(m, "Mode").def(nb::init<int64_t>()).def("get", &Mode::get).def("set", &Mode::set);

  nb::enum_<init::Fan>(m, "Fan").value("fan_in", init::Fan::In).value("fan_out", init::Fan::Out);
  m.def("calculate_gain", &init::calculate_gain);
  m.def("constant_", &init::constant_);
  m.def("eye_", &init::eye_);
  m.def("uniform_", &init::uniform_);
  m.def("normal_", &init::normal_);
  m.def("trunc_normal_", &init::trunc_normal_);
  m.def("xavier_uniform_", &init::xavier_uniform_);
  m.def("xavier_normal_", &init::xavier_normal_);
  m.def("kaiming_uniform_", &init::kaiming_uniform_);
  m.def("kaiming_normal_", &init::kaiming_normal_);
  m.def("orthogonal_", &init::orthogonal_, nb::call_guard<Waiting>());
}

}  // namespace rondo::python
