#include "tensor/autograd/backward.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/autograd/filters.h"
#include "tensor/autograd/pieces.h"
#include "tensor/compile/captures.h"

namespace rondo {
namespace {

using autograd::Edge;
using autograd::Record;
using autograd::Slot;

bool broadcasts_to(const Shape& shape, const Shape& larger) {
  return shape.size() <= larger.size() &&
         std::equal(shape.rbegin(), shape.rend(), larger.rbegin(),
                    [](int64_t size, int64_t other) { return size == other || size == 1; });
}

// Whether a pass over the records from `first_record` on, if that is not zero, ends here.
bool is_boundary(const Record& record, uint64_t first_record) {
  return first_record != 0 && (record.kind == Record::Kind::Leaf || record.serial < first_record);
}

// The sum of what has arrived for a result of the record. `dense` may be undefined.
Tensor joined(const Record& record, const View& layout, const Tensor& dense,
              std::vector<autograd::Piece> pieces) {
  // A loop that writes and reads an array row by row must not pass over all of it for each row.
  constexpr int kLongChain = 4;
  if (pieces.empty()) return dense;
  if (!dense.defined()) return autograd::assemble(layout, std::move(pieces));
  if (record.partial_writes >= kLongChain) return autograd::add_pieces(layout, dense, std::move(pieces));
  return dense + autograd::assemble(layout, std::move(pieces));
}

class BackwardPass {
 public:
  // With no `inputs`, the gradients go to `grad`.
  BackwardPass(std::string_view op, const std::vector<Tensor>& outputs, const std::vector<Edge>* inputs,
               const GradOptions& options, uint64_t first_record = 0)
      : op_(op), options_(options), inputs_(inputs), first_record_(first_record) {
    if (!options.grad_outputs.empty() && options.grad_outputs.size() != outputs.size())
      fail("{}: {} outputs were given {} gradients", op, outputs.size(), options.grad_outputs.size());
    for (const Tensor& output : outputs) {
      roots_.push_back(autograd::edge_of(output));
      if (!roots_.back())
        fail("{}: the tensor of shape {} requires no gradient", op, to_string(output.shape()));
    }
    set_grad_enabled(options.create_graph);
    for (size_t i = 0; i < outputs.size(); ++i) seeds_.push_back(seed(outputs[i], i));
    discover();
  }

  // Returns the gradient at each of `inputs`, or an undefined one where none arrived.
  std::vector<Tensor> run() {
    Captures* captures = Captures::current();
    if (captures != nullptr && (inputs_ == nullptr || !keeps_records())) captures->note_final_pass();
    for (size_t i = 0; i < roots_.size(); ++i) deliver(op_, roots_[i], std::move(seeds_[i]));
    for (Visit* visit : order_) finish(*visit);
    std::vector<Tensor> results;
    for (size_t i = 0; inputs_ != nullptr && i < inputs_->size(); ++i) {
      const Edge& edge = (*inputs_)[i];
      results.push_back(reaches(edge) ? visit_of(edge).sums[edge.output].dense : Tensor());
    }
    return results;
  }

  bool reaches(const Edge& edge) const { return visits_.contains(edge.record.get()); }

 private:
  // What has arrived for one result of a record.
  struct Sum {
    Tensor dense;
    std::vector<autograd::Piece> pieces;
    bool asked = false;  // It is one of `inputs_`, so `dense` stays.
  };

  struct Visit {
    std::shared_ptr<Record> record;
    std::vector<Sum> sums;
    int waiting = 0;      // For so many edges into it.
    bool wanted = false;  // Something needs the gradient of a result.
    bool passes = false;  // Something needs the gradient of an input.
    bool finished = false;
  };

  Tensor seed(const Tensor& output, size_t index) const {
    const Tensor given = options_.grad_outputs.empty() ? Tensor() : options_.grad_outputs[index];
    if (!given.defined()) {
      if (output.numel() != 1)
        fail("{}: an output of shape {} needs a gradient; only one of one element does not", op_,
             to_string(output.shape()));
      return ones(output.shape(), output.dtype(), output.device());
    }
    check_same_device(op_, output, given);
    if (given.shape() != output.shape()) {
      fail("{}: an output of shape {} was given a gradient of shape {}", op_, to_string(output.shape()),
           to_string(given.shape()));
    }
    return given;
  }

  Visit& visit_of(const Edge& edge) { return visits_.at(edge.record.get()); }

  // Finds what has to run, and refuses a pass that cannot end before it has changed anything.
  void discover() {
    const auto enter = [&](const Edge& edge) {
      Visit& visit = visits_[edge.record.get()];
      ++visit.waiting;
      if (visit.record != nullptr) return;
      visit.record = edge.record;
      visit.sums.resize(edge.record->outputs.size());
      order_.push_back(&visit);
    };
    for (const Edge& root : roots_) enter(root);
    for (size_t i = 0; i < order_.size(); ++i) {
      if (is_boundary(*order_[i]->record, first_record_)) continue;
      for (const Edge& input : order_[i]->record->inputs) {
        if (input) enter(input);
      }
    }
    for (size_t i = 0; inputs_ != nullptr && i < inputs_->size(); ++i) ask((*inputs_)[i]);

    std::ranges::sort(order_, {}, [](const Visit* visit) { return visit->record->serial; });
    for (Visit* visit : order_) {
      const Record& record = *visit->record;
      visit->passes = !is_boundary(record, first_record_) &&
                      std::ranges::any_of(record.inputs, [&](const Edge& input) { return is_wanted(input); });
      visit->wanted = visit->wanted || visit->passes || inputs_ == nullptr;
      if (visit->passes) check_can_pass(record);
    }
    std::ranges::reverse(order_);
  }

  void check_can_pass(const Record& record) const {
    if (record.kind == Record::Kind::NoGradient) fail("{}: {} has no gradient", op_, record.name);
    if (record.kind == Record::Kind::Released)
      fail("{}: an earlier backward pass freed what {} saved; give that pass retain_graph", op_, record.name);
    const Captures* captures = Captures::current();
    if (captures != nullptr && record.serial < captures->first_record() &&
        record.kind == Record::Kind::Rule && !record.reusable) {
      fail(
          "{}: a compiled function cannot differentiate through {}, which ran outside it; pass its result as "
          "an input",
          op_, record.name);
    }
  }

  void ask(const Edge& edge) {
    if (!reaches(edge)) return;
    visit_of(edge).wanted = true;
    visit_of(edge).sums[edge.output].asked = true;
  }

  bool keeps_records() const { return options_.retain_graph || options_.create_graph; }
  bool is_wanted(const Edge& edge) { return edge && visit_of(edge).wanted; }

  void deliver(std::string_view from, const Edge& edge, Tensor gradient) {
    if (!is_wanted(edge)) return;
    Visit& visit = visit_of(edge);
    if (gradient.defined()) {
      const Slot& slot = slot_of(edge);
      const Shape& shape = slot.layout.shape;
      if (gradient.shape() != shape) {
        if (!broadcasts_to(shape, gradient.shape())) {
          fail("{}: its rule gave a gradient of shape {} for an input of shape {}", from,
               to_string(gradient.shape()), to_string(shape));
        }
        gradient = sum_to(gradient.to(DType::F32), shape);
      }
      gradient = gradient.to(slot.gradient_type).to(slot.device);
      Tensor& total = visit.sums[edge.output].dense;
      total = total.defined() ? total + gradient : std::move(gradient);
    }
    arrive(visit);
  }

  // A leaf is an old record. It does not wait for its turn, so that no gradient outlives its last use.
  void arrive(Visit& visit) {
    if (--visit.waiting == 0 && visit.record->kind == Record::Kind::Leaf) finish(visit);
  }

  bool is_observed(const Slot& slot, const Sum& sum) const {
    return sum.asked || !slot.hooks.empty() || (inputs_ == nullptr && !slot.owner.expired());
  }

  // The whole gradient of a result, after its hooks. Undefined if nothing arrived.
  Tensor total_of(Visit& visit, size_t output, bool hooked = true) {
    const Slot& slot = visit.record->outputs[output];
    Sum& sum = visit.sums[output];
    Tensor total =
        joined(*visit.record, slot.layout, std::exchange(sum.dense, {}), std::exchange(sum.pieces, {}));
    if (!total.defined()) return total;
    for (const Tensor::Hook& hook : hooked ? slot.hooks : std::vector<Tensor::Hook>()) {
      const Tensor changed = hook(total);
      if (!changed.defined()) continue;
      if (changed.shape() != total.shape() || changed.dtype() != total.dtype()) {
        fail("{}: a hook turned a gradient of {} {} into {} {}", op_, name(total.dtype()),
             to_string(total.shape()), name(changed.dtype()), to_string(changed.shape()));
      }
      total = changed;
    }
    if (sum.asked) sum.dense = total;
    if (const auto owner = slot.owner.lock(); owner != nullptr && inputs_ == nullptr)
      autograd::accumulate_grad(TensorAccess::wrap(owner), total);
    return total;
  }

  void finish(Visit& visit) {
    if (!visit.wanted || std::exchange(visit.finished, true)) return;
    const bool inside = !is_boundary(*visit.record, first_record_);
    if (inside && visit.record->kind == Record::Kind::View) {
      finish_view(visit);
      return;
    }
    Backward backward;
    for (size_t i = 0; i < visit.sums.size(); ++i) backward.gradients.push_back(total_of(visit, i, inside));
    if (visit.passes) apply_rule(visit.record, backward);
  }

  void finish_view(Visit& visit) {
    const Slot& slot = visit.record->outputs[0];
    Sum& sum = visit.sums[0];
    const Tensor dense = is_observed(slot, sum) ? total_of(visit, 0) : std::exchange(sum.dense, {});
    if (!visit.passes) return;
    const Edge& parent = visit.record->inputs[0];
    std::vector<autograd::Piece>& pieces = visit_of(parent).sums[parent.output].pieces;
    if (pieces.size() < sum.pieces.size()) std::swap(pieces, sum.pieces);
    for (autograd::Piece& piece : std::exchange(sum.pieces, {})) pieces.push_back(std::move(piece));
    if (dense.defined()) pieces.push_back({slot.layout, dense});
    arrive(visit_of(parent));
  }

  void apply_rule(const std::shared_ptr<Record>& record, Backward& backward) {
    std::vector<Tensor> gradients(record->inputs.size());
    if (std::ranges::any_of(backward.gradients, &Tensor::defined)) {
      if (record->kind == Record::Kind::Released)
        fail("{}: a backward pass inside this one freed what {} saved", op_, record->name);
      restore_saved(record, backward);
      for (const Edge& input : record->inputs) backward.needed.push_back(is_wanted(input));
      gradients = record->rule(backward);
      if (gradients.size() != record->inputs.size()) {
        fail("{}: its rule gave {} gradients for {} inputs", record->name, gradients.size(),
             record->inputs.size());
      }
    }
    backward = {};
    if (!keeps_records() && !record->reusable) {
      record->kind = Record::Kind::Released;
      record->saved_inputs.clear();
      record->saved_outputs.clear();
      record->rule = nullptr;
    }
    for (size_t i = 0; i < gradients.size(); ++i)
      deliver(record->name, record->inputs[i], std::move(gradients[i]));
  }

  void restore_saved(const std::shared_ptr<Record>& record, Backward& backward) const {
    const bool linked = options_.create_graph;
    for (size_t i = 0; i < record->saved_inputs.size(); ++i)
      backward.inputs.push_back(
          autograd::restore(record->saved_inputs[i], linked ? record->inputs[i] : Edge()));
    for (uint32_t i = 0; i < record->saved_outputs.size(); ++i) {
      const bool differentiable = linked && is_float(record->outputs[i].gradient_type);
      backward.outputs.push_back(
          autograd::restore(record->saved_outputs[i], differentiable ? Edge{record, i} : Edge()));
    }
  }

  const NoGrad restores_grad_mode_;
  const Autocast no_autocast_{std::nullopt};
  std::string_view op_;
  const GradOptions& options_;
  const std::vector<Edge>* inputs_;
  uint64_t first_record_;
  std::vector<Edge> roots_;
  std::vector<Tensor> seeds_;
  std::unordered_map<const Record*, Visit> visits_;
  std::vector<Visit*> order_;  // The newest first.
};

}  // namespace

void backward(const std::vector<Tensor>& outputs, const GradOptions& options) {
  BackwardPass pass("backward", outputs, nullptr, options);
  pass.run();
  for (const auto& filter : autograd::gradient_filters()) {
    const std::vector<Tensor> leaves = filter->leaves();
    if (std::ranges::none_of(leaves,
                             [&](const Tensor& leaf) { return pass.reaches(autograd::edge_of(leaf)); }))
      continue;
    std::vector<Tensor> gradients(leaves.size());
    std::ranges::transform(leaves, gradients.begin(), &Tensor::grad);
    filter->filter(gradients);
    for (size_t i = 0; i < leaves.size(); ++i) leaves[i].set_grad(gradients[i]);
  }
}

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  std::vector<Edge> edges;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad())
      fail("grad: input {}, of shape {}, requires no gradient", edges.size(), to_string(input.shape()));
    edges.push_back(autograd::edge_of(input));
  }
  BackwardPass pass("grad", outputs, &edges, options);
  for (size_t i = 0; i < inputs.size() && !options.allow_unused; ++i) {
    if (pass.reaches(edges[i])) continue;
    fail("grad: no output depends on input {}, of shape {}; set allow_unused if that is expected", i,
         to_string(inputs[i].shape()));
  }
  std::vector<Tensor> gradients = pass.run();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (gradients[i].defined()) {
      gradients[i] = gradients[i].to(input.dtype()).clone();  // A rule may have given it to several inputs.
    } else if (pass.reaches(edges[i])) {
      gradients[i] = zeros(input.shape(), input.dtype(), input.device());
    }
  }
  return gradients;
}

std::vector<Edge> autograd::boundary_of(const std::vector<Tensor>& outputs, uint64_t first_record) {
  std::vector<Edge> boundary, work;
  std::set<std::pair<const Record*, uint32_t>> seen;
  work.reserve(outputs.size());
  for (const Tensor& output : outputs) work.push_back(edge_of(output));
  while (!work.empty()) {
    const Edge edge = std::move(work.back());
    work.pop_back();
    if (!edge) continue;
    const bool ends = is_boundary(*edge.record, first_record);
    if (!seen.emplace(edge.record.get(), ends ? edge.output : 0).second) continue;
    if (ends) {
      boundary.push_back(edge);
    } else {
      work.insert(work.end(), edge.record->inputs.begin(), edge.record->inputs.end());
    }
  }
  return boundary;
}

std::vector<Tensor> autograd::gradients_at(const std::vector<Edge>& boundary,
                                           const std::vector<Tensor>& outputs, const GradOptions& options,
                                           uint64_t first_record) {
  return BackwardPass("backward", outputs, &boundary, options, first_record).run();
}

void Tensor::backward() const { rondo::backward({*this}); }
void Tensor::backward(const Tensor& gradient) const {
  rondo::backward({*this}, {.grad_outputs = {gradient}});
}

}  // namespace rondo
