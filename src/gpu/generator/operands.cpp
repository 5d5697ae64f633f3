#include "gpu/generator/operands.h"

#include <fmt/core.h>

#include "base/arithmetic.h"
#include "gpu/generator/spelling.h"
#include "gpu/repack.h"

namespace rondo::gpu {
namespace {

struct Instance {
  std::string type;
  std::string fields;
  bool quantized = false;

  std::string text() const { return fmt::format("{}({})", type, fields); }
};

Instance as_floats(const Instance& quads) { return {fmt::format("Floats<{}>", quads.type), quads.text()}; }

// Appends the sizes in order, since each may take the next argument.
std::string with_sizes(KernelWriter& kernel, std::string text, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) text += ", " + kernel.size(size);
  return text;
}

Instance quantized(KernelWriter& kernel, BufferId id, int64_t first_row) {
  const PlanBuffer& buffer = kernel.context().plan.buffers[id];
  const int64_t columns = buffer.shape.back();
  return {fmt::format("Quantized<{}>", format_type(buffer.type)),
          with_sizes(kernel, kernel.address(id),
                     {first_row, packed_row_bytes(buffer.type, columns), columns / 32}),
          true};
}

Instance chosen(KernelWriter& kernel, const Matrix& matrix, const Instance& stacked) {
  const std::string stack = write_stack(kernel, matrix);
  Instance choice = {"JoinedOutputs", stack};
  if (matrix.choice->axis == Choice::Axis::Batch) choice = {"OneMatrix", stack + ".first_row(batch)"};
  if (matrix.choice->axis == Choice::Axis::Inner)
    choice = {"JoinedInner",
              with_sizes(kernel, stack, {matrix.view.shape[2] / (stacked.quantized ? 32 : 8)})};
  return {fmt::format("Chosen<{}, {}>", stacked.type, choice.type), stacked.text() + ", " + choice.text(),
          stacked.quantized};
}

Instance instance(KernelWriter& kernel, const Matrix& matrix) {
  if (matrix.choice) {
    const Shape& stack = matrix.view.shape;
    const View rows = graph::row_major({1, stack[0] * stack[1], stack[2]}, matrix.view.offset);
    return chosen(kernel, matrix, instance(kernel, {matrix.buffer, rows}));
  }
  const PlanBuffer& buffer = kernel.context().plan.buffers[matrix.buffer];
  const View& view = matrix.view;
  if (is_quantized(buffer.type)) return quantized(kernel, matrix.buffer, view.offset / buffer.shape.back());

  const int64_t inner = view.shape[2];
  const int64_t batch_stride = view.shape[0] > 1 ? view.strides[0] : 0;
  const int64_t row_stride = view.shape[1] > 1 ? view.strides[1] : 0;
  const auto aligned = [&](int64_t to) {
    return view.strides[2] == 1 && inner % 8 == 0 && view.offset % to == 0 && batch_stride % to == 0 &&
           row_stride % to == 0;
  };
  std::string start = kernel.address(matrix.buffer);
  start += ", " + kernel.offset(view.offset);
  if (view.shape[0] > 1) start += " + batch * " + kernel.size(batch_stride);
  const std::string_view element = element_type(buffer.type);
  if (block_bytes(buffer.type) == 2 && aligned(8)) {
    return {fmt::format("Packed<{}, {}>", element, buffer.type == DType::F16),
            with_sizes(kernel, start, {row_stride})};
  }
  return as_floats({fmt::format("Strided<{}, {}>", element, aligned(4)),
                    with_sizes(kernel, start, {row_stride, view.strides[2], inner})});
}

Instance narrowed(const Instance& wide) {
  return wide.quantized ? as_floats({fmt::format("Decoded<{}>", wide.type), wide.text()}) : wide;
}

}  // namespace

std::string write_quantized(KernelWriter& kernel, BufferId buffer, int64_t first_row) {
  return quantized(kernel, buffer, first_row).text();
}

std::string write_stack(KernelWriter& kernel, const Matrix& matrix) {
  return fmt::format("Stack({})", with_sizes(kernel, kernel.address(matrix.choice->indices),
                                             {matrix.view.shape[0], matrix.view.shape[1]}));
}

std::string write_weights(KernelWriter& kernel, const Segment& segment) {
  const std::vector<Matrix>& matrices = segment.matrices;
  Instance first = instance(kernel, matrices[0]);
  if (matrices.size() == 1) return first.text();
  Instance second = instance(kernel, matrices[1]);
  if (first.quantized != second.quantized) {
    first = narrowed(first);
    second = narrowed(second);
  }
  const std::string type = first.type == second.type
                               ? fmt::format("Zipped<{}>", first.type)
                               : fmt::format("ZippedMixed<{}, {}>", first.type, second.type);
  return fmt::format("{}({}, {}, {})", type, first.text(), second.text(), kernel.size(segment.outputs));
}

int64_t zipped_rows(const Segment& segment) {
  return segment.matrices.size() == 1 ? segment.outputs : 2 * round_up(segment.outputs, 4);
}

std::string write_segments(KernelWriter& kernel, const std::vector<std::string>& calls,
                           const std::vector<int64_t>& workgroups) {
  std::string text = "  var index = workgroup;\n";
  for (size_t i = 0; i + 1 < calls.size(); ++i) {
    text += fmt::format("  if (index < {0}) {{\n    {1}\n    return;\n  }}\n  index -= {0};\n",
                        kernel.size(workgroups[i]), calls[i]);
  }
  return fmt::format("{}  {}\n", text, calls.back());
}

}  // namespace rondo::gpu
