#include <string_view>

#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/sphere.h"
#include "sphere/grid_tables.h"
#include "sphere/stages.h"
#include "tensor/access.h"

namespace rondo::sphere {
namespace {

// The axes of x before its last two, which must be `rows` and `columns`.
Shape batch_axes(std::string_view op, const Tensor& x, std::string_view what, int64_t rows, int64_t columns) {
  check_float(op, x);
  if (x.dim() < 2 || x.size(-2) != rows || x.size(-1) != columns)
    fail("{}: a {} of this grid is [..., {}, {}], not {}", op, what, rows, columns, to_string(x.shape()));
  return {x.shape().begin(), x.shape().end() - 2};
}

Shape spectrum_batch(std::string_view op, const Grid& grid, const Tensor& x) {
  return batch_axes(op, x, "spectrum", grid.nlm(), 2);
}

Shape field_batch(std::string_view op, const Grid& grid, const Tensor& x) {
  return batch_axes(op, x, "field", grid.nlat(), grid.nphi());
}

// Applies `transform`, which takes one batch axis and gives [batch, rows, columns].
template <typename Transform>
Tensor over_batch(Shape shape, const Tensor& x, int64_t rows, int64_t columns, const Transform& transform) {
  const int64_t count = numel(shape);
  shape.insert(shape.end(), {rows, columns});
  const Tensor items = x.to(DType::F32).reshape({count, x.size(-2), x.size(-1)});
  return (count == 0 ? items : transform(items)).reshape(shape);
}

}  // namespace

Tensor synth(const Grid& grid, const Tensor& spectrum) {
  return over_batch(spectrum_batch("synth", grid, spectrum), spectrum, grid.nlat(), grid.nphi(),
                    [&](const Tensor& x) { return ring_synthesis(grid, legendre_synthesis(grid, x)); });
}

Tensor analys(const Grid& grid, const Tensor& field) {
  return over_batch(field_batch("analys", grid, field), field, grid.nlm(), 2,
                    [&](const Tensor& x) { return legendre_analysis(grid, ring_analysis(grid, x), true); });
}

Tensor dphic(const Grid& grid, const Tensor& spectrum) {
  spectrum_batch("dphic", grid, spectrum);
  return spectrum.flip(-1) * GridAccess::table(grid, Table::Orders, spectrum.device());
}

Tensor dthetac(const Grid& grid, const Tensor& spectrum) {
  spectrum_batch("dthetac", grid, spectrum);
  // Where a neighbour belongs to another order, its factor is zero.
  const Tensor below = pad(spectrum.slice(-2, 0, grid.nlm() - 1), -2, 1, 0);
  const Tensor above = pad(spectrum.slice(-2, 1, grid.nlm()), -2, 0, 1);
  return below * GridAccess::table(grid, Table::FromBelow, spectrum.device()) +
         above * GridAccess::table(grid, Table::FromAbove, spectrum.device());
}

Tensor dphi(const Grid& grid, const Tensor& spectrum) {
  spectrum_batch("dphi", grid, spectrum);
  return synth(grid, dphic(grid, spectrum));
}

Tensor dtheta(const Grid& grid, const Tensor& spectrum) {
  spectrum_batch("dtheta", grid, spectrum);
  return synth(grid, dthetac(grid, spectrum)) *
         GridAccess::table(grid, Table::InverseSines, spectrum.device());
}

Tensor dphig(const Grid& grid, const Tensor& field) {
  return over_batch(field_batch("dphig", grid, field), field, grid.nlat(), grid.nphi(), [&](const Tensor& x) {
    const Tensor terms = ring_analysis(grid, x);
    const Tensor m = arange(grid.lmax() + 1, DType::F32, x.device()).reshape({-1, 1, 1});
    const Tensor signs = 2 * arange(2, DType::F32, x.device()) - 1;
    const Tensor factors = where(m <= grid.lmax() - 3, m / static_cast<double>(grid.nphi()), 0) * signs;
    const Tensor turned = terms.reshape({x.size(0), grid.lmax() + 1, grid.nlat(), 2}).flip(-1) * factors;
    return ring_synthesis(grid, turned.reshape(terms.shape()));
  });
}

Tensor lam(const Grid& grid, const Device& device) {
  return GridAccess::table(grid, Table::Lam, device).clone();
}

Tensor area_mean(const Grid& grid, const Tensor& field) {
  field_batch("area_mean", grid, field);
  const Tensor areas = GridAccess::table(grid, Table::AreaOfEachPoint, field.device());
  return sum(sum(field.to(DType::F32), -1) * areas.select(1, 0), -1);
}

}  // namespace rondo::sphere
