#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "base/fail.h"
#include "rondo/math.h"
#include "tensor/access.h"

namespace rondo {
namespace {

// One for each axis: a letter, or for an axis of the ellipsis its negative place from the end.
using Subscripts = std::vector<int>;

struct Subscripted {
  Tensor values;
  Subscripts subscripts;
};

constexpr std::string_view kEllipsis = "...";

bool has_subscript(const Subscripts& all, int one) { return std::ranges::find(all, one) != all.end(); }
int axis_of_subscript(const Subscripts& all, int one) {
  return static_cast<int>(std::ranges::find(all, one) - all.begin());
}

Subscripts joined_subscripts(Subscripts first, const Subscripts& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Subscripts parse_subscripts(std::string_view term, int ellipsis_rank) {
  Subscripts subscripts;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int place = -ellipsis_rank; place < 0; ++place) subscripts.push_back(place);
      i += kEllipsis.size() - 1;
    } else if (std::isalpha(static_cast<unsigned char>(term[i])) != 0) {
      subscripts.push_back(term[i]);
    } else {
      fail("einsum: '{}' is not made of letters and at most one ellipsis", term);
    }
  }
  return subscripts;
}

struct Equation {
  Equation(std::string_view given, const std::vector<Tensor>& operands) {
    std::string text(given);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow) + ",";
    if (std::ranges::count(left, ',') != std::ssize(operands))
      fail("einsum: '{}' does not describe {} operands", given, operands.size());
    size_t start = 0;
    for (const Tensor& operand : operands) {
      const size_t comma = left.find(',', start);
      add_input(std::string_view(left).substr(start, comma - start), operand);
      start = comma + 1;
    }

    if (arrow == std::string::npos) {
      for (const auto& [subscript, count] : counts) {
        if (subscript < 0 || count == 1) output.push_back(subscript);
      }
      return;
    }
    output =
        parse_subscripts(text.substr(arrow + 2), counts.empty() ? 0 : std::max(-counts.begin()->first, 0));
    for (const int subscript : output) {
      if (!counts.contains(subscript) || std::ranges::count(output, subscript) > 1)
        fail("einsum: in '{}', the result's '{:c}' is repeated, or is no operand's", given, subscript);
    }
  }

  void add_input(std::string_view term, const Tensor& operand) {
    const int letters = static_cast<int>(parse_subscripts(term, 0).size());
    const Subscripts subscripts = parse_subscripts(term, operand.dim() - letters);
    if (std::ssize(subscripts) != operand.dim())
      fail("einsum: '{}' does not describe shape {}", term, to_string(operand.shape()));
    for (int axis = 0; axis < operand.dim(); ++axis) {
      ++counts[subscripts[axis]];
      const int64_t own = operand.size(axis);
      int64_t& size = sizes.try_emplace(subscripts[axis], own).first->second;
      if (size == 1) size = own;
      if ((own != size && own != 1) || own != operand.size(axis_of_subscript(subscripts, subscripts[axis]))) {
        fail("einsum: axis {} of '{}', with shape {}, does not match another with its subscript", axis, term,
             to_string(operand.shape()));
      }
    }
    inputs.push_back({operand, subscripts});
  }

  std::vector<Subscripted> inputs;
  Subscripts output;
  std::map<int, int64_t> sizes;
  std::map<int, int> counts;
};

// Takes the diagonal of repeated subscripts, drops broadcast axes, and sums over those that are not `needed`.
Subscripted simplify_operand(Subscripted x, const Subscripts& needed, const std::map<int, int64_t>& sizes) {
  Subscripts& own = x.subscripts;
  for (int axis = static_cast<int>(own.size()) - 1; axis >= 0; --axis) {
    const int subscript = own[axis];
    if (const int first = axis_of_subscript(own, subscript); first != axis) {
      x.values = movedim(diagonal(x.values, 0, first, axis), {-1}, {first});
    } else if (x.values.size(axis) != sizes.at(subscript)) {
      x.values = x.values.squeeze(axis);
    } else if (!has_subscript(needed, subscript)) {
      x.values = sum(x.values, axis);
    } else {
      continue;
    }
    own.erase(own.begin() + axis);
  }
  return x;
}

Tensor in_subscript_order(const Subscripted& x, const Subscripts& order) {
  Axes axes;
  for (const int subscript : order) axes.push_back(axis_of_subscript(x.subscripts, subscript));
  return x.values.permute(axes);
}

Subscripted contract_pair(const Subscripted& a, const Subscripted& b, const Subscripts& needed,
                          const std::map<int, int64_t>& sizes) {
  Subscripts batch;
  Subscripts rows;
  Subscripts inner;
  Subscripts columns;
  for (const int subscript : a.subscripts)
    (!has_subscript(b.subscripts, subscript) ? rows
     : has_subscript(needed, subscript)      ? batch
                                             : inner)
        .push_back(subscript);
  for (const int subscript : b.subscripts) {
    if (!has_subscript(a.subscripts, subscript)) columns.push_back(subscript);
  }
  const auto shape_of = [&](const Subscripts& subscripts) {
    Shape shape;
    for (const int subscript : subscripts) shape.push_back(sizes.at(subscript));
    return shape;
  };
  const auto matrices = [&](const Subscripted& x, const Subscripts& first, const Subscripts& second) {
    Shape shape = shape_of(batch);
    shape.insert(shape.end(), {numel(shape_of(first)), numel(shape_of(second))});
    return in_subscript_order(x, joined_subscripts(joined_subscripts(batch, first), second)).reshape(shape);
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);

  Tensor product;
  if (inner.empty()) {
    product = left * right;
  } else if (is_float(left.dtype()) && is_float(right.dtype())) {
    product = matmul(left, right);
  } else {
    product = sum(left.unsqueeze(-1) * right.unsqueeze(-3), -2);
  }
  const Subscripts result = joined_subscripts(joined_subscripts(batch, rows), columns);
  return {product.reshape(shape_of(result)), result};
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const Equation parsed(equation, operands);
  Subscripted total;
  for (size_t i = 0; i < operands.size(); ++i) {
    check_same_device("einsum", operands[0], operands[i]);
    Subscripts later = parsed.output;
    for (size_t j = i + 1; j < operands.size(); ++j)
      later = joined_subscripts(later, parsed.inputs[j].subscripts);
    const Subscripted next =
        simplify_operand(parsed.inputs[i], joined_subscripts(later, total.subscripts), parsed.sizes);
    total = i == 0 ? next
                   : simplify_operand(contract_pair(total, next, later, parsed.sizes), later, parsed.sizes);
  }
  return in_subscript_order(total, parsed.output);
}

}  // namespace rondo
