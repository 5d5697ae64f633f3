#include "server/sphere/samples.h"

#include "base/arithmetic.h"

namespace rondo::server {
namespace {

void append_floats(std::string& bytes, const std::vector<float>& values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

}  // namespace

Thinning::Thinning(const sphere::Grid& grid, int64_t most_columns)
    : grid_(grid),
      stride_(ceil_div(grid.nphi(), most_columns)),
      rows_(ceil_div(grid.nlat(), stride_)),
      first_row_((grid.nlat() - 1) % stride_ / 2) {}

void Thinning::append_theta(std::string& bytes) const {
  std::vector<float> theta(rows_);
  for (int64_t i = 0; i < rows_; ++i) theta[i] = static_cast<float>(grid_.theta()[first_row_ + i * stride_]);
  append_floats(bytes, theta);
}

void Thinning::append_fields(std::string& bytes, const Tensor& fields) const {
  const Tensor rows = fields.slice(-2, first_row_, grid_.nlat(), stride_);
  append_floats(bytes, rows.slice(-1, 0, grid_.nphi(), stride_).to_vector());
}

void append_power(std::string& bytes, const sphere::Grid& grid, const Tensor& spectrum) {
  const std::vector<float> parts = spectrum.to_vector();
  std::vector<float> power(grid.lmax() + 1);
  const float* part = parts.data();
  for (int64_t m = 0; m <= grid.lmax(); ++m) {
    // An order above 0 stands for its negative too.
    for (int64_t l = m; l <= grid.lmax(); ++l, part += 2)
      power[l] += m == 0 ? part[0] * part[0] : 2 * (part[0] * part[0] + part[1] * part[1]);
  }
  append_floats(bytes, power);
}

}  // namespace rondo::server
