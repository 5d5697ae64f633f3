#include <fmt/core.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/families.h"

namespace rondo::gpu {

std::vector<Launch> generate_sample(const Context& context, const SampleStep& step) {
  constexpr int64_t kMaxChunks = 1024;
  constexpr int64_t kTeam = 32;
  const int64_t threads = context.capabilities.max_threads >= 256 ? 256 : 128;
  const int64_t rows = step.before.rows;
  const int64_t chunk_columns = round_up(ceil_div(step.before.columns, kMaxChunks), 4 * kTeam);
  const int64_t chunks = rows * ceil_div(step.before.columns, chunk_columns);
  const int64_t score_bytes = chunks * chunk_columns * 4;
  const int64_t scratch_bytes = score_bytes + chunks * 16;

  const auto launch = [&](std::string_view method, int64_t workgroups) {
    KernelWriter kernel(context, "sample", threads);
    kernel.constant("kChunkColumns", chunk_columns);
    kernel.constant("kMaxChunks", kMaxChunks);
    std::string fields = write_expr(kernel, "Before", step.before);
    fields += ", " + kernel.size(rows);
    for (const Span span : {step.settings, step.choice, step.log_probability})
      fields += ", " + kernel.address(span);
    for (const int64_t offset : {int64_t{0}, score_bytes})
      fields += ", " + kernel.scratch(scratch_bytes, offset);
    return kernel.finish(fmt::format("  Sampler<Before>({}).{}(workgroup, thread);\n", fields, method),
                         workgroups);
  };
  return {launch("survey", ceil_div(chunks, threads / kTeam)), launch("draw", rows)};
}

}  // namespace rondo::gpu
