#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "rondo/dtype.h"
#include "rondo/shape.h"

namespace rondo::test {

// A tensor's contents on the host.
struct Input {
  DType type = DType::F32;
  Shape shape;
  std::vector<std::byte> bytes;
  bool is_weights = false;  // It goes through Tensor::from_weights.
};

// Floats are rounded to `type`, and integers wrapped.
Input values(DType type, Shape shape, const std::vector<double>& numbers);

// The same numbers on every run.
class Random {
 public:
  explicit Random(uint32_t seed = 1) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high);  // Both included.
  double uniform();
  std::vector<double> normals(int64_t count, double deviation = 1, double mean = 0);
  std::vector<double> permutation(int64_t count);

  Input normal(Shape shape, DType type = DType::F32, double deviation = 1, double mean = 0);
  Input integers(Shape shape, DType type, int64_t low, int64_t high);
  // A matrix that keeps the size of what it multiplies. In a weight format, every field but the scales is
  // random bits.
  Input weights(DType type, int64_t rows, int64_t columns);

 private:
  std::mt19937 engine_;
};

}  // namespace rondo::test
