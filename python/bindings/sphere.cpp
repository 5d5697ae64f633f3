#include "rondo/sphere.h"

#include "bindings/binding.h"

namespace rondo::python {

RONDO_BINDINGS(sphere, m) {
  using Grid = Guarded<sphere::Grid>;
  nb::class_<Grid> grids(m, "Grid");
  grids.def(nb::init<int64_t, int64_t>(), nb::call_guard<Enter>())
      .def(nb::init<int64_t, int64_t, int64_t>(), nb::call_guard<Enter>())
      .def("__init__", [](Grid* self, const Grid& other) { new (self) Grid(sphere::Grid(other)); })
      .def(
          "index", [](const Grid& grid, int64_t l, int64_t order) { return grid.index(l, order); }, "l"_a,
          "m"_a, "The place of degree l and order m in a spectrum.");
  for (const auto& [name, size] :
       {std::pair("lmax", &Grid::lmax), std::pair("nlat", &Grid::nlat), std::pair("nphi", &Grid::nphi),
        std::pair("npts", &Grid::npts), std::pair("nlm", &Grid::nlm)})
    grids.def_prop_ro(name, [get = size](const Grid& grid) { return (grid.*get)(); });
  for (const auto& [name, list] :
       {std::pair("_theta", &Grid::theta), std::pair("_weights", &Grid::weights)}) {
    grids.def_prop_ro(name, [get = list](const Grid& grid) {
      enter_runtime();
      const std::span<const double> values = (grid.*get)();
      return std::vector(values.begin(), values.end());
    });
  }

  struct Operation {
    const char* name;
    Tensor (*function)(const sphere::Grid&, const Tensor&);
    const char* argument;
    const char* description;
  };
  const Operation operations[] = {
      {"synth", sphere::synth, "spectrum", "Spectrum to field. Imaginary parts at m = 0 are ignored."},
      {"analys", sphere::analys, "field", "Field to spectrum, by Gauss's quadrature."},
      {"dphic", sphere::dphic, "spectrum", "Spectrum to spectrum: d/dphi."},
      {"dthetac", sphere::dthetac, "spectrum",
       "Spectrum to spectrum: sin(theta) d/dtheta, up to degree lmax."},
      {"dphi", sphere::dphi, "spectrum", "Spectrum to field: synth of dphic."},
      {"dtheta", sphere::dtheta, "spectrum", "Spectrum to field: synth of dthetac, over sin(theta)."},
      {"dphig", sphere::dphig, "field", "Field to field: d/dphi of the orders up to lmax - 3."},
      {"area_mean", sphere::area_mean, "field", "[..., nlat, nphi] to [...]: the mean over the sphere."}};
  for (const Operation& operation : operations) {
    m.def(
        operation.name,
        [function = operation.function](const Grid& grid, const Tensor& x) { return function(grid, x); },
        "grid"_a, nb::arg(operation.argument), operation.description);
  }
  m.def(
      "lam", [](const Grid& grid, const Device& device) { return sphere::lam(grid, device); }, "grid"_a,
      "device"_a = nb::none(), "[nlm, 1]: l (l + 1), which is minus the Laplacian on the unit sphere.");
}

}  // namespace rondo::python
