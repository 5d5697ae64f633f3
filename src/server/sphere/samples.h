#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rondo/sphere.h"

// The arrays that the page draws, as the bytes of f32.
namespace rondo::server {

// Every n-th row and column of a grid, for the least n that leaves at most `most_columns`.
class Thinning {
 public:
  Thinning(const sphere::Grid& grid, int64_t most_columns);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return grid_.nphi() / stride_; }

  // [rows]
  void append_theta(std::string& bytes) const;
  // [..., nlat, nphi] to [..., rows, columns].
  void append_fields(std::string& bytes, const Tensor& fields) const;

 private:
  sphere::Grid grid_;
  int64_t stride_;
  int64_t rows_;
  int64_t first_row_;
};

// [lmax + 1]: what each degree of a spectrum adds to the integral of its field's square.
void append_power(std::string& bytes, const sphere::Grid& grid, const Tensor& spectrum);

}  // namespace rondo::server
