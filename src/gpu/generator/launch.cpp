#include "gpu/generator/launch.h"

#include <string>

#include "gpu/generator/families.h"

namespace rondo::gpu {

namespace {

// Each case generates a step's launches, and then notes what they write.
struct Generator {
  Context& context;

  void note(const Expr& expr) const {
    for (const Store& store : expr.stores) context.written[store.access.buffer] = true;
  }

  std::vector<Launch> operator()(const MapStep& map) const {
    Launch launch = generate_map(context, map.expr);
    note(map.expr);
    return {std::move(launch)};
  }

  std::vector<Launch> operator()(const RowStep& row) const {
    Launch launch = generate_row(context, row.expr);
    note(row.expr);
    return {std::move(launch)};
  }

  std::vector<Launch> operator()(const ProductStep& product) const {
    const bool matvec = product.family == ProductStep::Family::Matvec;
    Launch launch = matvec ? generate_matvec(context, product) : generate_matmul(context, product);
    for (const Segment& segment : product.segments) note(segment.after);
    return {std::move(launch)};
  }

  std::vector<Launch> operator()(const AttentionStep& attention) const {
    std::vector<Launch> launches = generate_attention(context, attention);
    note(attention.after);
    if (attention.append)
      context.written[attention.keys.buffer] = context.written[attention.values.buffer] = true;
    return launches;
  }

  std::vector<Launch> operator()(const SampleStep& sample) const {
    std::vector<Launch> launches = generate_sample(context, sample);
    context.written[sample.choice.buffer] = context.written[sample.log_probability.buffer] = true;
    return launches;
  }
};

}  // namespace

std::vector<Launch> generate(Context& context, const Step& step) {
  return std::visit(Generator{context}, step.work);
}

Compiler::Defines library_defines(const Capabilities& capabilities) {
  const auto flag = [](bool on) { return on ? "1" : "0"; };
  const bool pointers = capabilities.language == Language::Spirv || capabilities.language == Language::Cuda;
  return {
      {"UNROLL", capabilities.software ? "[loop]" : "[ForceUnroll]"},
      {"PRESERVE_NAN", flag(capabilities.preserves_nan)},
      {"ROUND_HALVES", flag(capabilities.rounds_halves)},
      {"PRESERVE_SMALL_HALVES", flag(capabilities.preserves_small_halves)},
      {"SOFTWARE", flag(capabilities.software)},
      {"CUDA", flag(capabilities.language == Language::Cuda)},
      {"DEPENDENT_LAUNCH", flag(capabilities.dependent_launch)},
      {"POINTERS", flag(pointers)},
      {"SUBGROUP_SIZE", std::to_string(capabilities.subgroup_size)},
      {"NARROW_STORAGE", flag(pointers && capabilities.narrow_storage)},
      {"HALF_ARITHMETIC", flag(capabilities.half_arithmetic)},
      {"INT8_DOT", flag(capabilities.int8_dot)},
      {"COHERENT_ACCESS", flag(capabilities.coherent_access)},
  };
}

}  // namespace rondo::gpu
