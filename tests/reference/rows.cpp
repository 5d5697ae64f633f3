#include <algorithm>

#include "reference/families.h"

namespace rondo::reference {
namespace {

Number of(Op op, Number x) { return apply(op, DType::F32, x); }

// x - max(x). The maximum's own error cancels in what follows.
Array below_maximum(Row x) {
  const Number top = reduce(Reduction::Max, DType::F32, x);
  Array shifted;
  for (const Number& element : x)
    shifted.push_back(top.error == kInfinity ? kAnything : element - Number{top.value});
  return shifted;
}

Array exponentials(Array x) {
  for (Number& element : x) element = of(Op::Exp, element);
  return x;
}

}  // namespace

Number reduce(Reduction reduction, DType type, Row x) {
  if (reduction == Reduction::Sum && type == DType::F32) {
    Sum sum;
    for (const Number& element : x) sum.add(element);
    return sum.total();
  }
  const Op op = reduction == Reduction::Sum ? Op::Add : reduction == Reduction::Max ? Op::Max : Op::Min;
  Number result = reduction == Reduction::Sum ? Number{} : x.front();
  for (const Number& element : x) result = apply(op, type, result, element);
  return result;
}

Array normalize(Row x, bool centre, float epsilon) {
  const Number count = {static_cast<double>(x.size())};
  Array y(x.begin(), x.end());
  if (centre) {
    const Number mean = reduce(Reduction::Sum, DType::F32, x) / count;
    for (Number& element : y) element = element - mean;
  }
  Sum squares;
  for (const Number& element : y) squares.add_product(element, element);
  const Number scale = of(Op::Rsqrt, squares.total() / count + Number{epsilon});
  for (Number& element : y) element = element * scale;
  return y;
}

Array softmax(Row x) {
  Array y = exponentials(below_maximum(x));
  const Number total = reduce(Reduction::Sum, DType::F32, y);
  for (Number& element : y) element = element / total;
  return y;
}

Array log_softmax(Row x) {
  Array y = below_maximum(x);
  const Number log_total = of(Op::Log, reduce(Reduction::Sum, DType::F32, exponentials(y)));
  for (Number& element : y) element = element - log_total;
  return y;
}

Array rope(Row x, Row cos, Row sin, bool adjacent) {
  Array y(x.size());
  for (size_t i = 0; i < cos.size(); ++i) {
    const size_t a = adjacent ? 2 * i : i;
    const size_t b = adjacent ? a + 1 : a + cos.size();
    y[a] = x[a] * cos[i] - x[b] * sin[i];
    y[b] = x[b] * cos[i] + x[a] * sin[i];
  }
  return y;
}

}  // namespace rondo::reference
