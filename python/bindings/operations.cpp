// The tensor library as C++ has it. The package adds PyTorch's signatures.
#include "bindings/binding.h"
#include "rondo/math.h"

namespace rondo::python {
namespace {

void define_creation(nb::module_& m) {
  m.def("empty", &empty, "shape"_a, "dtype"_a, "device"_a.none());
  m.def("full", &full, "shape"_a, "value"_a, "dtype"_a, "device"_a.none());
  m.def("arange", nb::overload_cast<double, double, double, DType, const Device&>(&arange), "start"_a,
        "end"_a, "step"_a, "dtype"_a, "device"_a.none());
  m.def("linspace", &linspace, "start"_a, "end"_a, "count"_a, "dtype"_a, "device"_a.none());
  m.def("eye", &eye, "rows"_a, "columns"_a, "dtype"_a, "device"_a.none());
  m.def("rand", nb::overload_cast<Shape, const Device&>(&rand), "shape"_a, "device"_a.none());
  m.def("randn", &randn, "shape"_a, "device"_a.none());
  m.def("randint", &randint, "low"_a, "high"_a, "shape"_a, "device"_a.none());
  m.def("randperm", &randperm, "count"_a, "device"_a.none());
  m.def("bernoulli", &bernoulli);
  m.def("multinomial", &multinomial);
  m.def("get_rng_state", &get_rng_state);
  m.def("set_rng_state", &set_rng_state);
}

void define_arithmetic(nb::module_& m) {
  m.def("where", &where);
  m.def("lerp", &lerp);
  m.def("masked_fill", &masked_fill);
  m.def("nan_to_num", &nan_to_num);
  m.def("isclose", &isclose);
  m.def("bitcast", &bitcast);
  m.def("convert", [](const Tensor& x, DType type) { return x.to(type); });
  m.def("clone", [](const Tensor& x) { return x.clone(); });
  m.def("copy_", [](const Tensor& x, const Operand& source) { x.copy_(source); });
}

void define_reductions(nb::module_& m) {
  using Reduce = Tensor (*)(const Tensor&, const Axes&, bool);
  for (const auto& [name, reduce] :
       std::initializer_list<std::pair<const char*, Reduce>>{{"sum", sum},
                                                             {"mean", mean},
                                                             {"amax", amax},
                                                             {"amin", amin},
                                                             {"prod", prod},
                                                             {"any", any},
                                                             {"all", all},
                                                             {"logsumexp", logsumexp}}) {
    m.def(name, reduce);
  }
  m.def("var", &var);
  m.def("std", &stddev);
  m.def("vector_norm", &vector_norm);
  m.def("argmax", &argmax);
  m.def("argmin", &argmin);
  m.def("extremes", [](const Tensor& x, int axis, bool keepdim, bool largest) {
    const Extremes found = largest ? max(x, axis, keepdim) : min(x, axis, keepdim);
    return std::vector{found.values, found.indices};
  });
  m.def("softmax", &softmax);
  m.def("log_softmax", &log_softmax);
}

void define_products(nb::module_& m) {
  m.def("matmul", &matmul);
  m.def("mm", &mm);
  m.def("bmm", &bmm);
  m.def("dot", &dot);
  m.def("outer", &outer);
  m.def("cdist", &cdist);
  m.def("tril", &tril);
  m.def("triu", &triu);
  m.def("diag", &diag);
  m.def("einsum", [](const std::string& equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  });
}

void define_shapes(nb::module_& m) {
  m.def("reshape", [](const Tensor& x, Shape shape) { return x.reshape(std::move(shape)); });
  m.def("expand", [](const Tensor& x, Shape shape) { return x.expand(std::move(shape)); });
  m.def("permute", [](const Tensor& x, const Axes& axes) { return x.permute(axes); });
  m.def("flatten", [](const Tensor& x, int first, int last) { return x.flatten(first, last); });
  m.def("transpose", [](const Tensor& x, int a, int b) { return x.transpose(a, b); });
  m.def("unsqueeze", [](const Tensor& x, int axis) { return x.unsqueeze(axis); });
  m.def("flip", [](const Tensor& x, int axis) { return x.flip(axis); });
  m.def("select", [](const Tensor& x, int axis, int64_t index) { return x.select(axis, index); });
  m.def("slice", [](const Tensor& x, int axis, int64_t start, int64_t end, int64_t step) {
    return x.slice(axis, start, end, step);
  });
  m.def("diagonal", &diagonal);
  m.def("narrow", &narrow);
  m.def("unfold", nb::overload_cast<const Tensor&, int, int64_t, int64_t>(&unfold));
  m.def("movedim", &movedim);
  m.def("split", &split);
  m.def("chunk", &chunk);
  m.def("split_with_sizes", &split_with_sizes);
  m.def("unbind", &unbind);
  m.def("repeat", &repeat);
  m.def("repeat_interleave", &repeat_interleave);
  m.def("roll", &roll);
  m.def("cat", &cat);
  m.def("stack", &stack);
}

void define_indexing(nb::module_& m) {
  m.def("index_select", &index_select);
  m.def("gather", &gather);
  m.def("index_copy_", [](const Tensor& x, int axis, const Tensor& index, const Operand& source) {
    x.index_copy_(axis, index, source);
  });
  m.def("scatter_", [](const Tensor& x, int axis, const Tensor& index, const Operand& source) {
    x.scatter_(axis, index, source);
  });
}

}  // namespace

RONDO_BINDINGS(ops, m) {
  define_creation(m);
  define_arithmetic(m);
  define_reductions(m);
  define_products(m);
  define_shapes(m);
  define_indexing(m);
}

}  // namespace rondo::python
