#include "graph/calls/fft.h"

#include <algorithm>
#include <complex>
#include <numbers>

#include "reference/calls/calls.h"

namespace rondo::reference {
namespace {

using Signal = std::vector<std::complex<double>>;

// By the definition. The kernel's twiddles play no part.
Signal direct_transform(const Signal& x, bool inverse) {
  const size_t n = x.size();
  Signal roots(n), y(n);
  for (size_t j = 0; j < n; ++j)
    roots[j] = std::polar(
        1.0, (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(j) / static_cast<double>(n));
  for (size_t k = 0; k < n; ++k) {
    for (size_t j = 0, power = 0; j < n; ++j, power += power + k < n ? k : k - n) y[k] += x[j] * roots[power];
  }
  return y;
}

Signal transform_pairs(const graph::Fft& call, Signal x) {
  if (!call.real) {
    x.resize(call.length);
    return direct_transform(x, call.inverse);
  }
  Signal y;
  if (call.inverse) {
    for (int64_t k = call.length - 1; k > 0; --k) x.push_back(std::conj(x[k]));
    const Signal samples = direct_transform(x, true);
    for (size_t j = 0; j < samples.size(); j += 2) y.emplace_back(samples[j].real(), samples[j + 1].real());
    return y;
  }
  for (const std::complex<double> pair : x) y.insert(y.end(), {pair.real(), pair.imag()});
  y = direct_transform(y, false);
  y.resize(call.length + 1);
  return y;
}

}  // namespace

std::vector<Array> evaluate_fft(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::Fft&>(*node.call);
  const double copies = call.real && call.inverse ? 2 : 1;
  Array result(numel(node.shape));
  for (int64_t line = 0; line < call.outer * call.inner; ++line) {
    const int64_t column = line % call.inner;
    const auto place = [&](int64_t terms, int64_t j) {
      return 2 * ((line / call.inner * terms + j) * call.inner + column);
    };
    const auto factor = [&](const Array& table, int64_t width, int64_t j) {
      if (width == 0) return std::complex<double>(1);
      const int64_t at = 2 * (j * width + column / (call.inner / width));
      return std::complex<double>(table[at].value, table[at + 1].value);
    };

    Signal x;
    double energy = 0, squared_errors = 0;
    for (int64_t j = 0; j < call.input_terms; ++j) {
      const Number* pair = &in[0][place(call.input_terms, j)];
      const std::complex<double> before =
          factor(in[std::min<size_t>(2, in.size() - 1)], call.before_width, j);
      x.push_back(std::complex<double>(pair[0].value, pair[1].value) * before);
      energy += copies * std::norm(x.back());
      squared_errors +=
          copies * std::norm(before) * (pair[0].error * pair[0].error + pair[1].error * pair[1].error);
    }
    const Signal y = transform_pairs(call, x);

    // Each stage's roundings spread over all terms, but those of a strong frequency stay together. The
    // inputs' bounds are several times their typical errors, which have random signs.
    double largest = 0;
    for (const std::complex<double> term : y) largest = std::max(largest, std::abs(term));
    const double error = kEpsilon * ((2 + std::log2(call.length) / 2) * std::sqrt(energy) + largest) +
                         std::sqrt(squared_errors);
    for (int64_t k = 0; k < call.result_terms; ++k) {
      const std::complex<double> after = factor(in[in.size() - 1], call.after_width, k) * double{call.scale};
      const std::complex<double> term = y[k] * after;
      result[place(call.result_terms, k)] = {term.real(), error * std::abs(after)};
      result[place(call.result_terms, k) + 1] = {term.imag(), error * std::abs(after)};
    }
  }
  return {result};
}

}  // namespace rondo::reference
