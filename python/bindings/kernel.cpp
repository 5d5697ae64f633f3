#include "rondo/kernel.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include "bindings/binding.h"

namespace rondo::python {
namespace {

using KernelTensors = std::vector<Tensor>;
using KernelGradient = std::function<std::vector<std::optional<Tensor>>(KernelTensors, KernelTensors)>;
using KernelOutputs = std::function<std::vector<std::pair<Shape, DType>>(KernelTensors)>;

void define_kernel(Guarded<Kernel>* self, std::string source, std::string name,
                   std::vector<std::string> inputs, std::optional<TensorFunction> reference,
                   std::optional<KernelGradient> gradient, std::optional<KernelOutputs> outputs,
                   std::optional<std::function<int64_t(const KernelTensors&)>> workgroups, int threads) {
  KernelOptions options = {.name = std::move(name),
                           .reference = reference.value_or(nullptr),
                           .inputs = std::move(inputs),
                           .workgroups = workgroups.value_or(nullptr),
                           .threads = threads};
  if (gradient) {
    options.gradient = [rule = *gradient](const KernelTensors& seeds, const KernelTensors& saved) {
      KernelTensors gradients;
      for (const std::optional<Tensor>& found : rule(seeds, saved))
        gradients.push_back(found.value_or(Tensor()));
      return gradients;
    };
  }
  if (outputs) {
    options.outputs = [describe = *outputs](const KernelTensors& given) {
      std::vector<KernelOutput> all;
      for (const auto& [shape, type] : describe(given)) all.push_back({shape, type});
      return all;
    };
  }
  new (self) Guarded<Kernel>(std::move(source), std::move(options));
}

}  // namespace

RONDO_BINDINGS(kernel, m) {
  nb::class_<Guarded<Kernel>>(m, "Kernel")
      .def("__init__", &define_kernel)
      .def_prop_ro("inputs", [](const Guarded<Kernel>& kernel) { return kernel.inputs(); })
      .def("call", [](const Guarded<Kernel>& kernel, const std::vector<Operand>& arguments) {
        const Waiting waiting;
        return kernel.call(arguments);
      });

  nb::class_<KernelVariant>(m, "Variant")
      .def("__init__",
           [](KernelVariant* self, std::string operation, std::string where, TensorFunction function) {
             // Any operation may call it, with or without a claim.
             new (self) KernelVariant(std::move(operation), std::move(where),
                                      [function = std::move(function)](const KernelTensors& inputs) {
                                        const nb::gil_scoped_acquire gil;
                                        const Claim claim;
                                        return function(inputs);
                                      });
           });
}

}  // namespace rondo::python
