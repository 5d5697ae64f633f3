#include <nanobind/stl/pair.h>

#include "bindings/binding.h"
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

}  // namespace rondo::python
