#include <vector>

#include "bindings/binding.h"
#include "rondo/error.h"

namespace rondo::python {
namespace {

struct Submodule {
  const char* name;
  void (*define)(nb::module_&);
};

std::vector<Submodule>& submodules() {
  static std::vector<Submodule> all;
  return all;
}

}  // namespace

Registration::Registration(const char* submodule, void (*define)(nb::module_&)) {
  submodules().push_back({submodule, define});
}

NB_MODULE(_C, m) {
  // Devices stay open until the process ends, and hold what their pending work refers to.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  m.attr("version") = RONDO_VERSION;
  // Python ends a daemon thread that asks for the GIL during shutdown, which would abort in these frames. A
  // claim that lasts leaves such threads asleep instead.
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { new Claim; }));
  define_types(m);
  define_tensor(m);
  for (const Submodule& submodule : submodules()) {
    nb::module_ scope = m.def_submodule(submodule.name);
    submodule.define(scope);
  }
}

}  // namespace rondo::python
