#include "sphere/stages.h"

#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "graph/calls/sphere.h"
#include "rondo/autograd.h"
#include "rondo/fft.h"
#include "rondo/ops.h"
#include "sphere/grid_tables.h"
#include "tensor/access.h"
#include "tensor/fft_passes.h"
#include "tensor/fft_tables.h"

namespace rondo::sphere {
namespace {

using Form = graph::Call::Form;

Shape terms_shape(const Grid& grid, int64_t batch) { return {batch, grid.lmax() + 1, grid.nlat() / 2, 4}; }

Tensor legendre_call(const Grid& grid, const Tensor& x, bool analysis, Table latitudes) {
  auto call = std::make_shared<graph::Legendre>();
  call->batch = x.size(0);
  call->lmax = grid.lmax();
  call->pairs = grid.nlat() / 2;
  call->analysis = analysis;
  call->family = graph::Call::Family::Legendre;
  call->label = analysis ? "legendre analysis" : "legendre synthesis";
  call->forms = {Form::Contiguous, Form::Contiguous, Form::Contiguous,
                 analysis ? Form::Contiguous : Form::Computed};
  call->results = {
      {DType::F32, analysis ? Shape{call->batch, grid.nlm(), 2} : terms_shape(grid, call->batch), analysis}};
  call->flops = 7 * call->batch * grid.nlm() * call->pairs;

  std::vector<graph::NodePtr> inputs;
  for (const Table table : {latitudes, Table::Steps, Table::Seeds})
    inputs.push_back(node_of(GridAccess::table(grid, table, x.device())));
  inputs.push_back(node_of(x));
  return tensor_of(graph::call(call, std::move(inputs))[0], x.device());
}

Tensor rings_call(const Grid& grid, const Tensor& x, bool analysis) {
  auto call = std::make_shared<graph::Rings>();
  call->batch = x.size(0);
  call->lmax = grid.lmax();
  call->pairs = grid.nlat() / 2;
  call->nphi = grid.nphi();
  (analysis ? call->analyses : call->syntheses) = 1;
  call->family = graph::Call::Family::Rings;
  call->label = analysis ? "ring analysis" : "ring synthesis";
  call->forms = {Form::Contiguous, Form::Computed};
  call->results = {{DType::F32,
                    analysis ? terms_shape(grid, call->batch) : Shape{call->batch, grid.nlat(), grid.nphi()},
                    true}};
  call->flops = 3 * call->batch * grid.npts() *
                static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(grid.nphi())));
  return tensor_of(graph::call(call, {stage_twiddles(x.device(), grid.nphi()), node_of(x)})[0], x.device());
}

// Other rings are composed of general Fourier transforms.
bool has_ring_kernel(const Grid& grid, const Tensor& x) {
  return grid.nphi() % 4 == 0 && fits_one_pass(x, grid.nphi());
}

// [lmax + 1, 1, 1]: a real ring has each term but the first twice.
Tensor multiplicity(const Grid& grid, const Device& device) {
  return where(arange(grid.lmax() + 1, DType::I32, device).reshape({-1, 1, 1}) == 0, 1.0, 2.0);
}

// A linear map, whose gradient is its transpose.
template <typename Map, typename Transpose>
Tensor linear_map(std::string_view name, const Tensor& x, const Map& map, Transpose transpose) {
  return custom_gradient(
      name, {x}, Saves::Nothing, [&] { return std::vector{map()}; },
      [transpose](const Backward& backward) { return std::vector{transpose(backward.gradients[0])}; })[0];
}

}  // namespace

Tensor legendre_synthesis(const Grid& grid, const Tensor& spectrum) {
  return linear_map(
      "synth", spectrum, [&] { return legendre_call(grid, spectrum, false, Table::PlainLatitudes); },
      [grid](const Tensor& gradient) { return legendre_analysis(grid, gradient, false); });
}

Tensor legendre_analysis(const Grid& grid, const Tensor& terms, bool weighted) {
  const Table latitudes = weighted ? Table::WeightedLatitudes : Table::PlainLatitudes;
  return linear_map(
      "analys", terms, [&] { return legendre_call(grid, terms, true, latitudes); },
      [grid, latitudes](const Tensor& gradient) {
        const Tensor weights = GridAccess::table(grid, latitudes, gradient.device()).select(0, 2);
        return legendre_synthesis(grid, gradient) * weights.unsqueeze(1);
      });
}

Tensor ring_synthesis(const Grid& grid, const Tensor& terms) {
  if (!has_ring_kernel(grid, terms)) {
    const Tensor rings = cat({terms.slice(3, 0, 2), terms.slice(3, 2, 4).flip(2)}, 2).transpose(1, 2);
    return irfft(rings, grid.nphi(), -1, FftNorm::Forward);
  }
  return linear_map(
      "synth", terms, [&] { return rings_call(grid, terms, false); },
      [grid](const Tensor& gradient) {
        return ring_analysis(grid, gradient) * multiplicity(grid, gradient.device());
      });
}

Tensor ring_analysis(const Grid& grid, const Tensor& field) {
  if (!has_ring_kernel(grid, field)) {
    const int64_t pairs = grid.nlat() / 2;
    const Tensor rings = rfft(field).slice(2, 0, grid.lmax() + 1).transpose(1, 2);
    return cat({rings.slice(2, 0, pairs), rings.slice(2, pairs, 2 * pairs).flip(2)}, 3);
  }
  return linear_map(
      "analys", field, [&] { return rings_call(grid, field, true); },
      [grid](const Tensor& gradient) {
        return ring_synthesis(grid, gradient / multiplicity(grid, gradient.device()));
      });
}

}  // namespace rondo::sphere
