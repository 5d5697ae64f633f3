#include "tensor/loop/traced_step.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/fail.h"
#include "graph/call.h"
#include "tensor/access.h"
#include "tensor/autograd/backward.h"
#include "tensor/autograd/differentiable.h"

namespace rondo::loop {
namespace {

using autograd::Edge;
using autograd::Record;
using graph::Node;
using graph::NodePtr;

bool same_edge(const Edge& a, const Edge& b) { return a.record == b.record && a.output == b.output; }

bool same_attributes(const Node& a, const Node& b) {
  const auto key = [](const Node& x) {
    return std::tie(x.kind, x.type, x.shape, x.op, x.reduction, x.rounding, x.adjacent, x.bits, x.scalar,
                    x.view, x.index_stride, x.index_limit, x.memory);
  };
  return key(a) == key(b) && a.inputs.size() == b.inputs.size() &&
         (a.call == nullptr || graph::same_call(*a.call, *b.call));
}

// The record of an input's copy. If the input has no edge, a gradient ends there.
std::shared_ptr<Record> record_of_copy(const Tensor& input, bool differentiable) {
  if (!is_grad_enabled() || !is_float(input.dtype()) || !(differentiable || input.requires_grad()))
    return nullptr;
  auto record = autograd::begin_record("scan", Tensors{input}, Saves::Nothing, pass_gradient);
  record->reusable = true;
  return record;
}

}  // namespace

Tensor TracedStep::add_input(const NodePtr& value, const std::shared_ptr<Record>& record) {
  // A node of its own, which no operation sees through.
  const NodePtr copy = graph::make_node({.kind = graph::Kind::View,
                                         .type = value->type,
                                         .shape = value->shape,
                                         .inputs = {value},
                                         .view = graph::row_major(value->shape)});
  original_inputs_.push_back(copy);
  inputs_.push_back(graph::placeholder(copy->type, copy->shape));
  closed_[copy.get()] = {copy, inputs_.back()};
  dependences_[inputs_.back().get()] = Dependence::Pointwise;

  Tensor input = TensorAccess::whole(Storage::lazy(*device_, copy));
  if (record != nullptr) autograd::add_output(record, TensorAccess::impl(input));
  input_edges_.push_back(TensorAccess::impl(input).edge);
  return input;
}

void TracedStep::add_results(const Sketch& sketch, const Tensors& results) {
  // A copy, since a snapshot may add to them.
  for (const auto& [storage, value] : std::vector<Sketch::Read>(sketch.reads())) {
    if (closed_.contains(value.get())) continue;
    captures_.push_back({graph::placeholder(value->type, value->shape), storage->snapshot()});
    closed_[value.get()] = {value, captures_.back().placeholder};
  }
  for (const Tensor& result : results) {
    original_results_.push_back(result.defined() ? TensorAccess::storage(result).value() : nullptr);
    results_.push_back(result.defined() ? close(original_results_.back()) : nullptr);
  }
}

const NodePtr& TracedStep::close(const NodePtr& original) {
  if (const auto found = closed_.find(original.get()); found != closed_.end()) return found->second.node;
  Node copy = *original;
  Dependence found = Dependence::None;
  for (NodePtr& input : copy.inputs) {
    input = close(input);
    found = std::max(found, dependence(*input));
  }
  if (found != Dependence::None && copy.kind != graph::Kind::Apply && copy.kind != graph::Kind::View)
    found = Dependence::Other;
  const NodePtr node = copy.inputs.empty() ? original : graph::make_node(std::move(copy));
  dependences_[node.get()] = found;
  return (closed_[original.get()] = {original, node}).node;
}

TracedStep::Dependence TracedStep::dependence(const Node& node) const {
  const auto found = dependences_.find(&node);
  return found == dependences_.end() ? Dependence::None : found->second;
}

void TracedStep::find_reach(const Tensors& results) {
  const auto place = [](const std::vector<Edge>& edges, const Edge& edge) -> size_t {
    return std::ranges::find_if(edges, [&](const Edge& other) { return same_edge(edge, other); }) -
           edges.begin();
  };
  for (const Tensor& result : results) {
    std::vector<size_t>& slots = reach_.emplace_back();
    for (const Edge& edge : autograd::boundary_of({result}, first_record_)) {
      size_t slot = place(input_edges_, edge);
      if (slot == input_edges_.size()) slot += place(outside_, edge);
      if (slot == input_edges_.size() + outside_.size()) outside_.push_back(edge);
      slots.push_back(slot);
    }
  }
}

// What the records saved stays as nodes, and what came before the inputs is let go.
void TracedStep::keep(Sketch& sketch, Tensors results) {
  sketch.withdraw([&](const NodePtr& value) { return dependence(*close(value)) != Dependence::None; });
  for (const Edge& edge : input_edges_) {
    if (edge) edge.record->inputs.assign(edge.record->inputs.size(), {});
  }
  recorded_ = std::move(results);
}

std::optional<Tensors> TracedStep::run(
    const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs, bool differentiable,
    const std::function<bool(const std::shared_ptr<TracedStep>&)>& accept) {
  const auto step = std::make_shared<TracedStep>();
  step->device_ = inputs[0].device();
  std::vector<NodePtr> values(inputs.size());
  std::ranges::transform(inputs, values.begin(), whole_node);

  Sketch sketch;
  Tensors copies;
  for (size_t i = 0; i < inputs.size(); ++i)
    copies.push_back(step->add_input(values[i], record_of_copy(inputs[i], differentiable)));
  step->first_record_ = Record::next_serial();
  Tensors results = function(copies);
  for (Tensor& result : results) result = result.clone();
  step->find_reach(results);

  const auto on_device = [&](const Tensor& result) { return result.device() == *step->device_; };
  if (sketch.is_pure() && std::ranges::all_of(results, on_device)) {
    step->add_results(sketch, results);
    if (accept(step)) {
      step->keep(sketch, std::move(results));
      return std::nullopt;
    }
  }
  const auto leads_nowhere = [&](size_t slot) {
    return slot < inputs.size() && !inputs[slot].requires_grad();
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::ranges::all_of(step->reach_[i], leads_nowhere)) results[i] = results[i].detach();
  }
  return results;
}

graph::Substitutions TracedStep::captures() const {
  graph::Substitutions values;
  for (const Capture& capture : captures_)
    values[capture.placeholder.get()] = capture.snapshot->storage->value();
  return values;
}

bool TracedStep::does_the_same_as(const TracedStep& other) const {
  if (results_.size() != other.results_.size()) return false;
  const auto input_number = [](const TracedStep& step, const Node* node) {
    return std::ranges::find(step.original_inputs_, node, &NodePtr::get) - step.original_inputs_.begin();
  };
  std::set<std::pair<const Node*, const Node*>> seen;
  std::vector<std::pair<const Node*, const Node*>> work;
  work.reserve(results_.size());
  for (size_t i = 0; i < results_.size(); ++i)
    work.emplace_back(original_results_[i].get(), other.original_results_[i].get());
  while (!work.empty()) {
    const auto [a, b] = work.back();
    work.pop_back();
    const auto number = input_number(*this, a);
    if (number != input_number(other, b)) return false;
    if (number < std::ssize(inputs_) || a == b || !seen.emplace(a, b).second) continue;
    if (!same_attributes(*a, *b)) return false;
    for (size_t i = 0; i < a->inputs.size(); ++i) work.emplace_back(a->inputs[i].get(), b->inputs[i].get());
  }
  return true;
}

std::shared_ptr<TracedStep> TracedStep::gradient(const std::vector<bool>& given,
                                                 const std::vector<bool>& needed) const {
  auto step = std::make_shared<TracedStep>(*this);
  step->results_.clear();
  step->original_results_.clear();
  step->reach_.clear();

  Sketch sketch;
  Tensors outputs, seeds;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) continue;
    const auto record = is_grad_enabled() ? autograd::begin_record("scan", {}, Saves::Nothing, {}) : nullptr;
    const Tensor seed = step->add_input(graph::constant(results_[i]->type, results_[i]->shape, 0), record);
    if (!recorded_[i].requires_grad()) continue;
    outputs.push_back(recorded_[i]);
    seeds.push_back(seed);
  }
  std::vector<Edge> edges = input_edges_;
  edges.insert(edges.end(), outside_.begin(), outside_.end());
  std::vector<Edge> boundary;
  for (size_t slot = 0; slot < edges.size(); ++slot) {
    if (needed[slot] && edges[slot]) boundary.push_back(edges[slot]);
  }
  const Tensors found = autograd::gradients_at(
      boundary, outputs, {.grad_outputs = seeds, .retain_graph = true, .create_graph = is_grad_enabled()},
      first_record_);

  Tensors gradients(edges.size());
  auto next = found.begin();
  for (size_t slot = 0; slot < edges.size(); ++slot) {
    if (needed[slot] && edges[slot]) gradients[slot] = *next++;
    if (gradients[slot].defined()) gradients[slot] = gradients[slot].clone();
  }
  if (!sketch.is_pure()) {
    fail(
        "scan: a gradient rule in the body reads values, draws random numbers or mutates a tensor, so it "
        "must run for each step; set `unroll`");
  }
  step->add_results(sketch, gradients);
  step->keep(sketch, std::move(gradients));
  return step;
}

Tensors TracedStep::operator()(const Tensors& inputs) const {
  graph::Substitutions values = captures();
  for (size_t i = 0; i < inputs.size(); ++i)
    values[inputs_[i].get()] = operand_node("scan", inputs[i], inputs_[i]->type, inputs_[i]->shape);
  std::vector<size_t> places;
  std::vector<NodePtr> nodes;
  for (size_t i = 0; i < results_.size(); ++i) {
    if (results_[i] == nullptr) continue;
    places.push_back(i);
    nodes.push_back(results_[i]);
  }
  nodes = graph::substitute(nodes, std::move(values));
  Tensors results(results_.size());
  for (size_t i = 0; i < nodes.size(); ++i)
    results[places[i]] = TensorAccess::whole(Storage::lazy(*device_, nodes[i]));
  if (!is_grad_enabled()) return results;

  const auto rule = [self = shared_from_this(), places](const Backward& backward) {
    std::vector<bool> given(self->results_.size());
    Tensors arguments = backward.inputs;
    for (size_t i = 0; i < places.size(); ++i) {
      given[places[i]] = backward.gradients[i].defined();
      if (given[places[i]]) arguments.push_back(backward.gradients[i]);
    }
    return (*self->gradient(given, backward.needed))(arguments);
  };
  const auto record = autograd::begin_record("scan", inputs, Saves::Inputs, rule);
  record->inputs.insert(record->inputs.end(), outside_.begin(), outside_.end());
  for (const size_t i : places) {
    TensorImpl& result = TensorAccess::impl(results[i]);
    autograd::add_output(record, result);
    if (!recorded_[i].requires_grad()) result.edge = {};
  }
  return results;
}

}  // namespace rondo::loop
