#include "rondo/scan.h"

#include "base/fail.h"
#include "graph/calls/linear_scan.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/along_axis.h"

namespace rondo {
namespace {

// The result's shape and type, and the direction.
struct ScanForm {
  std::string_view op;
  Shape shape;
  DType type = DType::F32;
  int axis = 0;
  bool reverse = false;

  Shape state_shape() const {
    Shape state = shape;
    state.erase(state.begin() + axis);
    return state;
  }
};

// Any of the tensors may be undefined, but not both a and x.
Tensor scan_call(const ScanForm& form, const Tensor& a, const Tensor& x, const Tensor& state) {
  const Device& device = (a.defined() ? a : x).device();
  if (numel(form.shape) == 0) return empty(form.shape, form.type, device);
  const DType type = word_type(form.type);
  auto call = std::make_shared<graph::LinearScan>();
  call->outer = size_before(form.shape, form.axis);
  call->steps = form.shape[form.axis];
  call->inner = size_after(form.shape, form.axis);
  call->reverse = form.reverse;
  call->has_factor = a.defined();
  call->has_term = x.defined();
  call->has_state = state.defined();

  const Shape grid = {call->outer, call->steps, call->inner};
  std::vector<graph::NodePtr> inputs;
  for (const Tensor* input : {&a, &x}) {
    if (input->defined()) inputs.push_back(shaped_node(form.op, *input, type, form.shape, grid));
  }
  if (state.defined())
    inputs.push_back(shaped_node(form.op, state, type, form.state_shape(), {call->outer, call->inner}));
  call->family = graph::Call::Family::LinearScan;
  call->label = !a.defined() ? "cumsum" : !x.defined() ? "cumprod" : "linear_scan";
  call->forms.assign(inputs.size(), word_form(type));
  call->results = {{type, grid, is_float(type)}};
  call->flops = 8 * numel(grid);
  return tensor_of(
      graph::reshape(graph::cast(graph::call(call, std::move(inputs))[0], form.type), form.shape), device);
}

// At each step, the value of the step before it, and zero at the first.
Tensor delayed(const Tensor& x, int axis, bool reverse) {
  return index_select(x, axis, arange(x.size(axis), DType::I32, x.device()) + (reverse ? 1 : -1));
}

Tensor scan_with_gradient(const ScanForm& form, const Tensor& a, const Tensor& x, const Tensor& state);

// The gradient of h at each step, through all later steps too, is a scan in the other direction.
std::vector<Tensor> scan_gradients(const ScanForm& form, const Backward& backward) {
  const Tensor& gradient = backward.gradients[0];
  ScanForm back = form;
  back.reverse = !form.reverse;
  back.type = DType::F32;
  if (backward.inputs.empty()) return {{}, scan_with_gradient(back, {}, gradient, {}), {}};
  if (gradient.numel() == 0) return {{}, {}, {}};

  const int axis = form.axis;
  const int64_t first = form.reverse ? form.shape[axis] - 1 : 0;
  const Tensor& state = backward.inputs[2];
  Tensor a = backward.inputs[0];
  while (a.dim() < gradient.dim()) a = a.unsqueeze(0);
  const bool varies = a.size(axis) > 1;
  const Tensor total = scan_with_gradient(back, varies ? delayed(a, axis, back.reverse) : a, gradient, {});

  std::vector<Tensor> gradients = {{}, total, {}};
  if (backward.needed[0]) {
    Tensor previous = delayed(backward.outputs[0], axis, form.reverse);
    Shape along(gradient.dim(), 1);
    along[axis] = form.shape[axis];
    const Tensor is_first = arange(along[axis], DType::I32, a.device()).reshape(along) == first;
    if (state.defined())
      previous = where(is_first, state.expand(form.state_shape()).unsqueeze(axis), previous);
    if (!backward.inputs[1].defined()) previous = where(is_first, 1, previous);
    gradients[0] = total * previous;
  }
  if (backward.needed[2]) gradients[2] = total.select(axis, first) * a.select(axis, varies ? first : 0);
  return gradients;
}

Tensor scan_with_gradient(const ScanForm& form, const Tensor& a, const Tensor& x, const Tensor& state) {
  return custom_gradient(
      form.op, {a, x, state}, a.defined() ? Saves::Both : Saves::Nothing,
      [&] { return std::vector{scan_call(form, a, x, state)}; },
      [form](const Backward& backward) { return scan_gradients(form, backward); })[0];
}

ScanForm running_form(std::string_view op, const Tensor& x, int axis) {
  axis = check_axis(op, x, axis);
  storage_value(op, x);
  return {op, x.shape(), is_float(x.dtype()) ? x.dtype() : DType::I64, axis};
}

}  // namespace

Tensor linear_scan(const Tensor& a, const Tensor& x, int axis, const Tensor& state, bool reverse) {
  constexpr std::string_view kOp = "linear_scan";
  check_same_device(kOp, a, x);
  check_float(kOp, a);
  check_float(kOp, x);
  ScanForm form = {kOp, broadcast_shapes(kOp, a.shape(), x.shape()), promote(kOp, a.dtype(), x.dtype()), axis,
                   reverse};
  const auto rank = static_cast<int>(form.shape.size());
  if (axis < -rank || axis >= rank)
    fail("{}: there is no axis {} in shape {}", kOp, axis, to_string(form.shape));
  if (axis < 0) form.axis += rank;
  if (state.defined()) {
    check_same_device(kOp, x, state);
    check_float(kOp, state);
    broadcast_view("linear_scan's state", TensorAccess::view(state), form.state_shape());
  }
  return scan_with_gradient(form, a, x, state);
}

Tensor cumsum(const Tensor& x, int axis) {
  return scan_with_gradient(running_form("cumsum", x, axis), {}, x, {});
}

Tensor cumprod(const Tensor& x, int axis) {
  return scan_with_gradient(running_form("cumprod", x, axis), x, {}, {});
}

}  // namespace rondo
