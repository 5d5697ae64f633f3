#include "graph/calls/linear_scan.h"

#include "reference/calls/calls.h"

namespace rondo::reference {
namespace {

// A state is a sum of terms, each of which has passed through some of the factors. The steps may be grouped
// in any way, so rounding is charged against the terms' magnitudes.
class ScanState {
 public:
  explicit ScanState(Number first)
      : value_(first.value), magnitude_(std::abs(first.value)), inherited_(first.error) {}

  void multiply(Number a) {
    const double size = std::abs(a.value);
    inherited_ =
        (inherited_ == 0 ? 0 : inherited_ * (size + a.error)) + (a.error == 0 ? 0 : a.error * magnitude_);
    // Roundings of products near 1 are not random: (1 - e)(1 - f) loses e * f whenever that is under half a
    // unit, which it is until a group's e has grown to the root of kEpsilon.
    inherited_ += magnitude_ * size * std::min(kEpsilon / 2, 2 * std::sqrt(kEpsilon) * std::abs(1 - size));
    value_ *= a.value;
    magnitude_ *= size;
    rounding_ = std::hypot(rounding_ * size, magnitude_);
  }

  void add(Number x) {
    value_ += x.value;
    magnitude_ += std::abs(x.value);
    inherited_ += x.error;
    rounding_ = std::hypot(rounding_, magnitude_);
  }

  Number number() const {
    if (!std::isfinite(value_)) return {value_};
    return {value_, inherited_ + 2 * kEpsilon * rounding_ + kTiny};
  }

 private:
  double value_;
  double magnitude_;
  double inherited_;
  double rounding_ = 0;  // The root of the sum of squares of all that was rounded.
};

}  // namespace

std::vector<Array> evaluate_linear_scan(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::LinearScan&>(*node.call);
  const Array& a = in[0];
  const Array& x = in[call.has_factor && call.has_term ? 1 : 0];
  Array h(numel(node.shape));
  for (int64_t line = 0; line < call.outer * call.inner; ++line) {
    Number exact = call.has_state ? in[in.size() - 1][line] : Number{call.has_term ? 0.0 : 1.0};
    ScanState rounded(exact);
    for (int64_t step = 0; step < call.steps; ++step) {
      const int64_t t = call.reverse ? call.steps - 1 - step : step;
      const int64_t i = (line / call.inner * call.steps + t) * call.inner + line % call.inner;
      if (node.type == DType::F32) {
        if (call.has_factor) rounded.multiply(a[i]);
        if (call.has_term) rounded.add(x[i]);
        h[i] = rounded.number();
      } else {
        if (call.has_factor) exact = apply(Op::Mul, node.type, exact, a[i]);
        if (call.has_term) exact = apply(Op::Add, node.type, exact, x[i]);
        h[i] = exact;
      }
    }
  }
  return {h};
}

}  // namespace rondo::reference
