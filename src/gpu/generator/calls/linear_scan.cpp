#include "graph/calls/linear_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "gpu/generator/calls/calls.h"
#include "gpu/generator/expr_writer.h"
#include "plan/word_expr.h"

namespace rondo::gpu {
namespace {

// How kernels/linear_scan.slang spreads a scan over the device.
struct ScanLayout {
  ScanLayout(const Context& context, const graph::LinearScan& call)
      : along_rows(call.inner == 1),
        threads(std::min(256, context.capabilities.max_threads)),
        lines(along_rows ? call.outer : call.outer * ceil_div(call.inner, 4)) {
    const int64_t length = along_rows ? ceil_div(call.steps, 4) : call.steps;
    const int64_t multiprocessors = context.tuning.multiprocessors;
    // Neighbouring lines share sectors of memory, so a team grows at their expense only while the device has
    // room.
    const auto wants_larger_team = [&] {
      if (along_rows || lines <= threads / team / 2) return true;
      return threads / team > 8 ? workgroups() < 4 * multiprocessors
                                : threads / team > 4 && workgroups() < multiprocessors;
    };
    while (team < threads && team * quads < length && wants_larger_team()) team *= 2;
    across = along_rows ? 1 : threads / team;

    const int64_t stretches = ceil_div(length, team * quads);
    const bool cuts = stretches > kMostSerialStretches && 4 * workgroups() < 3 * multiprocessors;
    chunk_quads = ceil_div(stretches, cuts ? 8 * multiprocessors / workgroups() : 1) * team * quads;
    chunks = ceil_div(length, chunk_quads);
  }

  int64_t workgroups() const { return ceil_div(lines, threads / team); }  // For each chunk.

  static constexpr int64_t kMostSerialStretches = 4;  // They take about as long as another dispatch.

  bool along_rows;
  int64_t threads;
  int64_t lines;
  int64_t quads = along_rows ? 2 : 4;  // That a thread takes at a time.
  int64_t team = 1;
  int64_t across = 1;
  int64_t chunk_quads = 0;
  int64_t chunks = 1;
};

}  // namespace

std::vector<Launch> generate_linear_scan(const Context& context, const CallStep& step) {
  const auto& call = step.parameters<graph::LinearScan>();
  const DType type = call.results[0].type;
  const ScanLayout layout(context, call);
  const int64_t columns = layout.along_rows ? call.steps : call.inner;
  const uint32_t one = type == DType::F32 ? std::bit_cast<uint32_t>(1.0F) : 1;

  auto next_input = step.inputs.begin();
  const auto input = [&](bool present, int64_t width, uint32_t otherwise) -> Expr {
    if (present) return input_words(*next_input++, type, width);
    return {.columns = width, .code = {{.bits = otherwise}}, .results = {0}};
  };
  const Expr factors = input(call.has_factor, columns, one);
  const Expr terms = input(call.has_term, columns, 0);
  const Expr states = input(call.has_state, call.inner, call.has_term ? 0 : one);

  const auto launch = [&](bool summarises) {
    KernelWriter kernel(context, "linear_scan", layout.threads);
    kernel.flag("kAlongRows", layout.along_rows);
    kernel.flag("kIntegers", type != DType::F32);
    kernel.flag("kHasFactor", call.has_factor);
    kernel.flag("kHasTerm", call.has_term);
    kernel.constant("kQuads", layout.quads);
    std::string body = "  Scan<Factors, Terms>(" + write_expr(kernel, "Factors", factors);
    body += ", " + write_expr(kernel, "Terms", terms) + ", Lines(";
    const auto bits = [](int64_t value) -> int64_t { return std::countr_zero(static_cast<uint64_t>(value)); };
    for (const int64_t value : {layout.lines, call.steps, int64_t{call.reverse}, bits(layout.across),
                                bits(layout.team), layout.workgroups(), layout.chunk_quads})
      body += kernel.size(value) + ", ";
    if (layout.chunks > 1) {
      body += kernel.scratch(layout.chunks * layout.lines * 32);
    } else {
      body += "Address(" + kernel.size(0);
      body += ", " + kernel.size(0) + ")";
    }
    if (summarises)
      return kernel.finish(body + ")).summarise(workgroup, thread);\n",
                           layout.workgroups() * (layout.chunks - 1));
    body += ")).run(" + write_expr(kernel, "States", states);
    body += ", " + write_expr(kernel, "Result", result_words(step.results[0], type, columns));
    return kernel.finish(body + ", workgroup, thread);\n", layout.workgroups() * layout.chunks);
  };
  if (layout.chunks == 1) return {launch(false)};
  return {launch(true), launch(false)};
}

}  // namespace rondo::gpu
