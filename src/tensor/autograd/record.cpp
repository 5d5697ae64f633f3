#include "tensor/autograd/record.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "runtime/sketch.h"
#include "tensor/access.h"
#include "tensor/autograd/checkpoint.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/autograd/pieces.h"
#include "tensor/compile/captures.h"

namespace rondo {
namespace {

using autograd::Edge;
using autograd::Record;

thread_local bool grad_mode = true;
std::atomic<uint64_t> records_made = 0;

bool is_leaf_edge(const Edge& edge) { return edge && edge.record->kind == Record::Kind::Leaf; }

void report_use(const Tensor& x) {
  if (Captures* captures = Captures::current()) captures->note_use(x);
}

Tensor base_of(const Tensor& x) {
  const TensorImpl& impl = TensorAccess::impl(x);
  return is_live_view(impl) ? TensorAccess::wrap(impl.base) : x;
}

void link_view(const Edge& parent, TensorImpl& view) {
  if (!parent) {
    view.edge = {};
    return;
  }
  const auto record = std::make_shared<Record>(Record::Kind::View, "view");
  record->inputs = {parent};
  autograd::add_output(record, view);
  record->outputs[0].gradient_type = slot_of(parent).gradient_type;
}

// Gives x a new history, which its views follow.
void rebase(TensorImpl& x, const std::shared_ptr<Record>& record) {
  std::weak_ptr<TensorImpl> owner;
  if (x.edge) owner = std::exchange(slot_of(x.edge).owner, {});
  autograd::add_output(record, x);
  slot_of(x.edge).owner = std::move(owner);
  ++x.rebases;
}

void make_leaf(const Tensor& x) {
  TensorImpl& impl = TensorAccess::impl(x);
  autograd::add_output(std::make_shared<Record>(Record::Kind::Leaf, ""), impl);
  slot_of(impl.edge).owner = TensorAccess::shared(x);
}

// Runs `forward`, and makes its results those of the record.
template <typename Forward>
std::vector<Tensor> record_results(const std::shared_ptr<Record>& record, std::span<const Tensor> inputs,
                                   Saves saves, const Forward& forward) {
  const NoGrad no_grad;
  std::vector<Tensor> results = forward();
  for (Tensor& result : results) {
    if (!result.defined()) fail("{}: a result is undefined", record->name);
    const auto aliases = [&](const Tensor& input) {
      return input.defined() && TensorAccess::impl(input).storage == TensorAccess::impl(result).storage;
    };
    // A result has a history of its own, so it can share no element with an input or with itself.
    const bool shares =
        std::ranges::any_of(inputs, aliases) || autograd::overlaps_itself(TensorAccess::impl(result).view);
    if (shares) {
      result = result.clone();
    } else if (TensorAccess::shared(result).use_count() > 1 || TensorAccess::impl(result).base != nullptr) {
      result = result.detach();
    }
    TensorImpl& impl = TensorAccess::impl(result);
    autograd::add_output(record, impl);
    if (!is_float(result.dtype())) impl.edge = {};
    if (saves == Saves::Outputs || saves == Saves::Both)
      record->saved_outputs.push_back(autograd::save(result));
  }
  return results;
}

bool needs_gradient(const Tensor& x) { return x.defined() && autograd::edge_of(x); }

}  // namespace

namespace autograd {

Record::Record(Kind of_kind, std::string_view op) : kind(of_kind), serial(++records_made), name(op) {}

uint64_t Record::next_serial() { return records_made + 1; }

// Hands its inputs to the outermost destructor on this thread, which releases them in a loop.
Record::~Record() {
  thread_local std::vector<Edge>* releasing = nullptr;
  if (releasing != nullptr) {
    for (Edge& input : inputs) releasing->push_back(std::move(input));
    return;
  }
  releasing = &inputs;
  while (!inputs.empty()) {
    const Edge last = std::move(inputs.back());
    inputs.pop_back();
  }
  releasing = nullptr;
}

const Edge& edge_of(const Tensor& x) {
  TensorImpl& impl = TensorAccess::impl(x);
  if (is_live_view(impl) && impl.rebases != impl.base->rebases) {
    link_view(impl.base->edge, impl);
    impl.rebases = impl.base->rebases;
  }
  return impl.edge;
}

std::shared_ptr<Record> begin_record(std::string_view name, std::span<const Tensor> inputs, Saves saves,
                                     GradientRule rule) {
  // The edges come first, since a view's may be made now and must be the older record.
  std::vector<Edge> edges;
  edges.reserve(inputs.size());
  int needed = 0;
  for (const Tensor& input : inputs) {
    edges.push_back(input.defined() ? edge_of(input) : Edge());
    needed += edges.back() ? 1 : 0;
  }
  auto record = std::make_shared<Record>(Record::Kind::Rule, name);
  record->inputs = std::move(edges);
  record->rule = std::move(rule);
  if (saves == Saves::Nothing || saves == Saves::Outputs) return record;
  record->saved_inputs.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool another_needs = needed > (record->inputs[i] ? 1 : 0);
    if (inputs[i].defined() && (saves != Saves::Factors || another_needs))
      record->saved_inputs[i] = save(inputs[i]);
  }
  return record;
}

void add_output(const std::shared_ptr<Record>& record, TensorImpl& y) {
  y.edge = {record, static_cast<uint32_t>(record->outputs.size())};
  record->outputs.push_back({y.view, y.storage->type(), y.storage->device(), {}, {}});
}

void record_view(const Tensor& x, TensorImpl& y) {
  const Edge& parent = edge_of(x);
  if (parent && !grad_mode) return;  // It is detached.
  const TensorImpl& impl = TensorAccess::impl(x);
  y.base = is_live_view(impl) ? impl.base : TensorAccess::shared(x);
  y.rebases = y.base->rebases;
  link_view(parent, y);
}

Saved save(const Tensor& x) {
  // A sketch's records may have to stand for a function, which needs the very nodes that they saved.
  Checkpoint* checkpoint = Checkpoint::current();
  if (checkpoint != nullptr && Sketch::current() == nullptr) return checkpoint->save(x);
  return {TensorAccess::storage(x).snapshot(), TensorAccess::impl(x).view};
}

Tensor restore(const Saved& saved, Edge edge) {
  if (saved.deferred != nullptr) {
    if (saved.deferred->checkpoint != nullptr) saved.deferred->checkpoint->run_again({});
    return restore({saved.deferred->snapshot, saved.view}, std::move(edge));
  }
  if (saved.snapshot == nullptr) return {};
  return TensorAccess::wrap(
      std::make_shared<TensorImpl>(TensorImpl{saved.snapshot->storage, saved.view, std::move(edge)}));
}

bool records(Inputs inputs) { return grad_mode && std::any_of(inputs.begin(), inputs.end(), needs_gradient); }

Tensor record_one(std::string_view op, Inputs inputs, Saves saves, const std::function<Tensor()>& forward,
                  GradientRule rule) {
  const std::vector<Tensor> tensors(inputs.begin(), inputs.end());
  const std::shared_ptr<Record> record = begin_record(op, tensors, saves, std::move(rule));
  record->reusable = saves == Saves::Nothing;
  return record_results(record, tensors, saves, [&] {
    std::vector<Tensor> results;
    results.push_back(forward());
    return results;
  })[0];
}

void accumulate_grad(const Tensor& owner, const Tensor& gradient) {
  if (gradient.shape() != owner.shape()) {
    fail("backward: a tensor had shape {} when it was used, but has {} now", to_string(gradient.shape()),
         to_string(owner.shape()));
  }
  const Tensor addend = gradient.to(owner.dtype()).to(owner.device());
  const Tensor total = owner.grad();
  if (!total.defined()) {
    owner.set_grad(addend.clone());
  } else if (grad_mode) {
    owner.set_grad(total + addend);
  } else {
    total.add_(addend);
  }
}

}  // namespace autograd

bool is_grad_enabled() { return grad_mode; }
void set_grad_enabled(bool enabled) { grad_mode = enabled; }

std::vector<Tensor> custom_gradient(std::string_view name, const std::vector<Tensor>& inputs, Saves saves,
                                    const std::function<std::vector<Tensor>()>& forward, GradientRule rule) {
  if (grad_mode && std::ranges::any_of(inputs, needs_gradient))
    return record_results(autograd::begin_record(name, inputs, saves, std::move(rule)), inputs, saves,
                          forward);
  const NoGrad no_grad;
  std::vector<Tensor> results = forward();
  for (Tensor& result : results) {
    if (needs_gradient(result)) result = result.detach();
  }
  return results;
}

std::vector<Tensor> pass_gradient(const Backward& backward) {
  return std::vector<Tensor>(backward.needed.size(), backward.gradients[0]);
}

void mark_no_gradient(std::string_view op, Inputs inputs, const Tensor& y) {
  if (!autograd::records(inputs)) return;
  const auto record =
      autograd::begin_record(op, std::vector<Tensor>(inputs.begin(), inputs.end()), Saves::Nothing, {});
  record->kind = Record::Kind::NoGradient;
  rebase(TensorAccess::impl(base_of(y)), record);
}

bool records_mutation(std::string_view op, const Tensor& x, const Tensor& source) {
  if (!autograd::records({x, source}) || !is_float(x.dtype())) return false;
  if (is_leaf_edge(TensorAccess::impl(base_of(x)).edge)) {
    fail(
        "{}: cannot mutate a leaf of shape {} that requires a gradient, or a view of one, while gradients "
        "are enabled",
        op, to_string(base_of(x).shape()));
  }
  return true;
}

void record_mutation(std::string_view op, const Tensor& x, const Tensor& source, MutatedPart part) {
  const Tensor base = base_of(x);
  TensorImpl& whole = TensorAccess::impl(base);
  const View& view = TensorAccess::impl(x).view;
  const bool indexed = part.read != nullptr;
  if (!indexed && view == whole.view) {
    const auto record = autograd::begin_record(op, std::vector{source}, Saves::Nothing, pass_gradient);
    // What it held before gets a gradient of zero, not none.
    record->inputs.push_back(whole.edge);
    record->rule = [](const Backward& backward) { return std::vector{backward.gradients[0], Tensor()}; };
    record->reusable = true;
    rebase(whole, record);
    return;
  }

  const auto rule = [layout = whole.view, view, part = std::move(part)](const Backward& backward) {
    const autograd::Canvas canvas(layout, backward.gradients[0]);
    std::vector<Tensor> gradients(2);
    if (backward.needed[0]) gradients[0] = part.read ? part.read(canvas.at(view)) : canvas.at(view).clone();
    if (backward.needed[1]) {
      if (part.clear) {
        part.clear(canvas.at(view));
      } else {
        canvas.at(view).fill_(0);
      }
      gradients[1] = canvas.at(layout);
    }
    return gradients;
  };
  const auto record = autograd::begin_record(op, std::vector{source, base}, Saves::Nothing, rule);
  record->reusable = !indexed;
  record->partial_writes = 1 + (whole.edge ? whole.edge.record->partial_writes : 0);
  rebase(whole, record);
}

bool Tensor::requires_grad() const {
  if (defined()) report_use(*this);
  return needs_gradient(*this);
}

bool Tensor::is_leaf() const { return !requires_grad() || is_leaf_edge(impl_->edge); }

const Tensor& Tensor::requires_grad_(bool required) const {
  report_use(*this);
  if (required == static_cast<bool>(autograd::edge_of(*this))) return *this;
  if (!is_leaf()) fail("requires_grad_: the result of {} is no leaf; use detach", grad_name());
  if (required) {
    check_float("requires_grad_", *this);
    storage_value("requires_grad_", *this);
    impl_->base = nullptr;
    make_leaf(*this);
  } else {
    slot_of(impl_->edge).owner.reset();
    impl_->edge = {};
  }
  ++impl_->rebases;
  return *this;
}

Tensor Tensor::detach() const {
  report_use(*this);
  const TensorImpl& impl = TensorAccess::impl(*this);
  return TensorAccess::wrap(std::make_shared<TensorImpl>(TensorImpl{impl.storage, impl.view}));
}

void Tensor::set_data(const Tensor& data) const {
  if (!is_leaf()) fail("set_data: the result of {} is no leaf", grad_name());
  if (Trace::current() != nullptr)
    fail("set_data: cannot replace a tensor's storage while a function is being compiled; use copy_");
  const bool required = requires_grad();
  if (required) check_float("set_data", data);
  const TensorImpl& from = TensorAccess::impl(data);
  TensorImpl& impl = TensorAccess::impl(*this);
  impl.storage = from.storage;
  impl.view = from.view;
  impl.base = nullptr;
  impl.grad_home.reset();
  ++impl.rebases;
  if (required) {
    std::vector<Hook> hooks = slot_of(impl.edge).hooks;
    make_leaf(*this);
    slot_of(impl.edge).hooks = std::move(hooks);
  }
  if (!impl.grad.defined()) return;
  const NoGrad no_grad;
  impl.grad = impl.grad.shape() == shape() ? impl.grad.to(dtype()).to(device()) : Tensor();
}

std::string Tensor::grad_name() const { return requires_grad() ? impl_->edge.record->name : ""; }

Tensor Tensor::grad() const {
  if (Captures* captures = Captures::current()) captures->note_grad(*this, true);
  return TensorAccess::impl(*this).grad;
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) {
    check_same_device("set_grad", *this, gradient);
    if (gradient.shape() != shape() || gradient.dtype() != dtype()) {
      fail("set_grad: the gradient is {} {}, but the tensor is {} {}", name(gradient.dtype()),
           to_string(gradient.shape()), name(dtype()), to_string(shape()));
    }
    if (is_same(gradient)) fail("set_grad: a tensor cannot be its own gradient");
  }
  if (Captures* captures = Captures::current()) captures->note_grad(*this, false);
  TensorAccess::impl(*this).grad = gradient;
}

void Tensor::retain_grad() const {
  if (!requires_grad()) fail("retain_grad: the tensor requires no gradient");
  slot_of(impl_->edge).owner = impl_;
}

void Tensor::register_hook(Hook hook) const {
  if (!requires_grad()) fail("register_hook: the tensor requires no gradient");
  slot_of(impl_->edge).hooks.push_back(std::move(hook));
}

}  // namespace rondo
