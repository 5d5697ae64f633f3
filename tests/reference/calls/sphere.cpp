#include "graph/calls/sphere.h"

#include <algorithm>
#include <complex>
#include <numbers>

#include "reference/calls/calls.h"

namespace rondo::reference {
namespace {

// P(l, m) at one northern latitude for each degree from m, by the recurrence that the tables describe.
Array legendre_values(const graph::Legendre& call, const Operands& in, int64_t m, int64_t pair) {
  const double x = in[0][pair].value, square = in[0][call.pairs + pair].value;
  const Number* factors = &in[1][2 * m * call.width()];
  const Number* scales = factors + call.width();
  const Number* seed = &in[2][3 * m * call.pairs + pair];
  double even = seed[call.pairs].value, odd = seed[2 * call.pairs].value, peak = 0;

  Array values(call.lmax + 1 - m);
  for (auto j = static_cast<int64_t>(seed->value) * graph::kLegendreBlock; j < std::ssize(values); ++j) {
    values[j].value = scales[j].value * (j % 2 == 0 ? even : x * odd);
    if (j % 2 == 0) odd = factors[j].value * even - odd;
    if (j % 2 == 1) even = factors[j].value * square * odd - even;
    // Each step's rounding has a random sign, and later steps magnify it by at most j, or 1 / sin(theta).
    peak = std::max(peak, std::abs(values[j].value));
    const auto steps = static_cast<double>(j);
    values[j].error = kEpsilon * peak * (2 + std::sqrt(steps) * std::min(steps, 1 / std::sqrt(1 - square)));
  }
  return values;
}

// A sum of products whose errors have random signs.
class RandomSum {
 public:
  void add(Number a, Number b) {
    const double error = a.error * std::abs(b.value) + b.error * std::abs(a.value);
    value_ += a.value * b.value;
    magnitude_ += std::abs(a.value * b.value);
    squared_errors_ += error * error;
  }

  Number total() const { return {value_, 2 * (std::sqrt(squared_errors_) + kEpsilon * magnitude_)}; }

 private:
  double value_ = 0, magnitude_ = 0, squared_errors_ = 0;
};

// The two rings of a pair share one complex transform, and so their errors.
double ring_error(const Array& values, double copies, int64_t nphi) {
  double energy = 0, squared_errors = 0, magnitude = 0;
  for (const Number value : values) {
    energy += copies * value.value * value.value;
    squared_errors += copies * value.error * value.error;
    magnitude += copies * std::abs(value.value);
  }
  return kEpsilon * ((2 + std::log2(nphi) / 2) * std::sqrt(energy) + magnitude) +
         2 * std::sqrt(squared_errors);
}

}  // namespace

std::vector<Array> evaluate_legendre(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::Legendre&>(*node.call);
  const Array& operand = in[graph::Legendre::kTables];
  std::vector<RandomSum> sums(numel(node.shape));
  for (int64_t m = 0, first = 0; m <= call.lmax; first += call.lmax + 1 - m, ++m) {
    for (int64_t pair = 0; pair < call.pairs; ++pair) {
      const Array values = legendre_values(call, in, m, pair);
      const double weight = call.analysis ? in[0][2 * call.pairs + pair].value : 1;
      for (int64_t lane = 0; lane < 4 * call.batch; ++lane) {
        const int64_t item = lane / 4;
        const int64_t term = ((item * (call.lmax + 1) + m) * call.pairs + pair) * 4 + lane % 4;
        for (int64_t j = 0; j < std::ssize(values); ++j) {
          const int64_t coefficient = (item * call.nlm() + first + j) * 2 + lane % 2;
          const double sign = lane % 4 >= 2 && j % 2 == 1 ? -1 : 1;
          sums[call.analysis ? coefficient : term].add(
              {sign * weight * values[j].value, weight * values[j].error},
              operand[call.analysis ? term : coefficient]);
        }
      }
    }
  }
  Array result;
  for (const RandomSum& sum : sums) result.push_back(sum.total());
  return {result};
}

std::vector<Array> evaluate_rings(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::Rings&>(*node.call);
  const Array& operand = in[graph::Rings::kTables];
  const bool analysis = call.analyses > 0;
  std::vector<std::complex<double>> roots;
  for (int64_t j = 0; j < call.nphi; ++j)
    roots.push_back(
        std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(call.nphi)));

  Array result(numel(node.shape));
  for (int64_t line = 0; line < call.batch * call.pairs; ++line) {
    const int64_t item = line / call.pairs, pair = line % call.pairs;
    std::vector<int64_t> terms, points;  // The places of the pair's values.
    for (int64_t i = 0; i < 4 * (call.lmax + 1); ++i)
      terms.push_back(((item * (call.lmax + 1) + i / 4) * call.pairs + pair) * 4 + i % 4);
    for (const int64_t row : {pair, 2 * call.pairs - 1 - pair}) {
      for (int64_t j = 0; j < call.nphi; ++j) points.push_back((item * 2 * call.pairs + row) * call.nphi + j);
    }

    Array given;
    for (const int64_t place : analysis ? points : terms) given.push_back(operand[place]);
    const double error = ring_error(given, analysis ? 1 : 2, call.nphi);
    for (const int64_t place : analysis ? terms : points) result[place].error = error;
    for (int64_t i = 0; i < std::ssize(terms); ++i) {
      const int64_t m = i / 4;
      for (int64_t j = 0; j < call.nphi; ++j) {
        const std::complex<double> root = roots[m * j % call.nphi];
        const double wave = i % 2 == 0 ? root.real() : -root.imag();
        const int64_t point = points[i % 4 / 2 * call.nphi + j];
        if (analysis) result[terms[i]].value += wave * operand[point].value;
        if (!analysis) result[point].value += (m == 0 ? 1 : 2) * wave * operand[terms[i]].value;
      }
    }
  }
  return {result};
}

}  // namespace rondo::reference
