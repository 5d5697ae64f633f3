#pragma once

#include <string>
#include <vector>

#include "gpu/generator/kernel_writer.h"

namespace rondo::gpu {

// The sides of a product, as instances of IWeights.

std::string write_quantized(KernelWriter& kernel, BufferId buffer, int64_t first_row);

// One batch entry of the matrices, zipped if there are two. Where there are several entries, `batch` must be
// in scope.
std::string write_weights(KernelWriter& kernel, const Segment& segment);

// The Stack of a matrix that has a choice.
std::string write_stack(KernelWriter& kernel, const Matrix& matrix);

// The rows of a segment's matrices, once zipped.
int64_t zipped_rows(const Segment& segment);

// Runs calls[i] on the i-th range of workgroups, each of which it numbers from 0 as `index`.
std::string write_segments(KernelWriter& kernel, const std::vector<std::string>& calls,
                           const std::vector<int64_t>& workgroups);

}  // namespace rondo::gpu
