#include "gpu/generator/launch.h"

#include <string>

#include "gpu/generator/families.h"

namespace rondo::gpu {

std::vector<Launch> generate(const Context& context, const Step& step) {
  struct Visitor {
    const Context& context;

    std::vector<Launch> operator()(const MapStep& map) const { return {generate_map(context, map.expr)}; }
    std::vector<Launch> operator()(const RowStep& row) const { return {generate_row(context, row.expr)}; }
    std::vector<Launch> operator()(const ProductStep& product) const {
      const bool matvec = product.family == ProductStep::Family::Matvec;
      return {matvec ? generate_matvec(context, product) : generate_matmul(context, product)};
    }
    std::vector<Launch> operator()(const AttentionStep& attention) const {
      return generate_attention(context, attention);
    }
    std::vector<Launch> operator()(const SampleStep& sample) const {
      return generate_sample(context, sample);
    }
  };
  return std::visit(Visitor{context}, step.work);
}

Compiler::Defines library_defines(const Capabilities& capabilities) {
  const auto flag = [](bool on) { return on ? "1" : "0"; };
  const bool pointers = capabilities.language == Language::Spirv || capabilities.language == Language::Cuda;
  return {
      {"UNROLL", capabilities.software ? "[loop]" : "[ForceUnroll]"},
      {"PRESERVE_NAN", flag(capabilities.preserves_nan)},
      {"SOFTWARE", flag(capabilities.software)},
      {"POINTERS", flag(pointers)},
      {"SUBGROUP_SIZE", std::to_string(capabilities.subgroup_size)},
      {"NARROW_STORAGE", flag(pointers && capabilities.narrow_storage)},
      {"HALF_ARITHMETIC", flag(capabilities.half_arithmetic)},
      {"INT8_DOT", flag(capabilities.int8_dot)},
      {"COHERENT_ACCESS", flag(capabilities.coherent_access)},
  };
}

}  // namespace rondo::gpu
