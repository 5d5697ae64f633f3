#include "rondo/program.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "base/fail.h"
#include "runtime/profile.h"
#include "runtime/runtime.h"
#include "tensor/access.h"
#include "tensor/program_access.h"

namespace rondo {
namespace {

using Memory = std::shared_ptr<graph::Memory>;
using Kept = std::map<std::string, graph::NodePtr>;

thread_local Kept* kept_nodes = nullptr;  // Those of the present trace.

// The plan for one set of input shapes and types.
class Variant {
 public:
  Variant(const Program::Function& function, const std::vector<Tensor>& inputs) {
    std::vector<Tensor> stand_ins;
    for (const Tensor& input : inputs) {
      storage_value("compile", input);
      inputs_.push_back(Runtime::of(input.device()).allocate(input.dtype(), input.shape()));
      stand_ins.push_back(TensorAccess::whole(Storage::state(input.device(), inputs_.back())));
    }
    const std::vector<planner::Output> outputs = trace(function, stand_ins);
    replay_.emplace(*device_, outputs);
  }

  Replay& replay() { return *replay_; }

  void load(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> packed;
    for (const Tensor& input : inputs) {
      if (input.device() != *device_) {
        fail("the program runs on {}, but an input is on {}", device_->info().id, input.device().info().id);
      }
      packed.push_back(input.contiguous());
    }
    Runtime::of(*device_).flush();
    for (size_t i = 0; i < packed.size(); ++i) {
      const DType type = packed[i].dtype();
      if (packed[i].numel() == 0) continue;
      device_->backend().copy(*TensorAccess::storage(packed[i]).for_reading().buffer,
                              graph::device_bytes(type, TensorAccess::view(packed[i]).offset),
                              *inputs_[i]->buffer, 0, graph::device_bytes(type, packed[i].numel()));
    }
  }

  // Hands mutated inputs back, and returns the results.
  std::vector<Tensor> finish(const std::vector<Tensor>& inputs) const {
    for (const size_t i : mutated_inputs_) inputs[i].copy_(snapshot(inputs_[i]));
    std::vector<Tensor> results;
    results.reserve(results_.size());
    for (const Memory& memory : results_) results.push_back(snapshot(memory));
    return results;
  }

  Tensor kept(const std::string& name) const {
    const auto found = kept_.find(name);
    if (found == kept_.end()) fail("the program keeps nothing named '{}'", name);
    return snapshot(found->second);
  }

 private:
  // It is pending, so it is copied only if it is still alive when the device next runs something.
  Tensor snapshot(const Memory& memory) const { return tensor_of(graph::source(memory), *device_); }

  std::vector<planner::Output> trace(const Program::Function& function,
                                     const std::vector<Tensor>& stand_ins) {
    const Trace trace;
    Kept kept;
    kept_nodes = &kept;
    for (const Tensor& input : stand_ins) node_of(input);  // The inputs settle the device.
    std::vector<graph::NodePtr> results;
    for (const Tensor& result : function(stand_ins)) {
      results.push_back(operand_node("compile", result, result.dtype(), result.shape()));
    }
    if (!trace.device()) fail("compile: the function uses no tensor");
    device_ = trace.device();

    std::vector<planner::Output> outputs = trace.mutations();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (std::ranges::count(outputs, inputs_[i], &planner::Output::memory) > 0) mutated_inputs_.push_back(i);
    }
    const auto add_output = [&](const graph::NodePtr& node) {
      outputs.push_back({node, Runtime::of(*device_).allocate(node->type, node->shape)});
      return outputs.back().memory;
    };
    for (const graph::NodePtr& node : results) results_.push_back(add_output(node));
    for (const auto& [name, node] : kept) kept_[name] = add_output(node);
    return outputs;
  }

  std::optional<Device> device_;
  std::vector<Memory> inputs_, results_;
  std::vector<size_t> mutated_inputs_;
  std::map<std::string, Memory> kept_;
  std::optional<Replay> replay_;
};

}  // namespace

class Program::State {
 public:
  explicit State(Function function) : function_(std::move(function)) {}

  const Function& function() const { return function_; }

  Variant& select(const std::vector<Tensor>& inputs, std::string_view key = {}) {
    if (Trace::current() != nullptr)
      fail("a program can be called inside a compiled function, but not prepared or replayed");
    Signature signature;
    for (const Tensor& input : inputs) signature.emplace_back(input.dtype(), input.shape());
    last_ = &variants_.try_emplace({std::string(key), std::move(signature)}, function_, inputs).first->second;
    return *last_;
  }

  int64_t traces() const { return std::ssize(variants_); }

  Variant& last() { return last_ != nullptr && Trace::current() == nullptr ? *last_ : select({}); }

 private:
  using Signature = std::vector<std::pair<DType, Shape>>;

  Function function_;
  std::map<std::pair<std::string, Signature>, Variant> variants_;
  Variant* last_ = nullptr;
};

Program::Program(Function function) : state_(std::make_shared<State>(std::move(function))) {}

Program::State& Program::state() {
  if (state_ == nullptr) fail("the program has no function");
  return *state_;
}

std::vector<Tensor> Program::call(const std::vector<Tensor>& inputs, std::string_view key) {
  if (Trace::current() != nullptr) return state().function()(inputs);
  Variant& variant = state().select(inputs, key);
  variant.load(inputs);
  variant.replay().run(1);
  return variant.finish(inputs);
}

Tensor Program::only_result(const std::vector<Tensor>& results) {
  if (results.size() > 1) fail("the function has {} results; use Program::call", results.size());
  return results.empty() ? Tensor() : results[0];
}

void Program::prepare(const std::vector<Tensor>& inputs, std::string_view key) {
  Variant& variant = state().select(inputs, key);
  variant.load(inputs);
  variant.replay().prepare();
}

void ProgramAccess::prepare_together(std::span<Program* const> programs) {
  std::vector<Replay*> replays;
  replays.reserve(programs.size());
  for (Program* program : programs) replays.push_back(&program->state().select({}).replay());
  Replay::prepare_together(replays);
}

void Program::run(int64_t repeats) {
  if (repeats < 0) fail("run: the count is {}, but must not be negative", repeats);
  state().last().replay().run(repeats);
}

Tensor Program::kept(const std::string& name) { return state().last().kept(name); }
std::string Program::describe() { return rondo::describe(state().last().replay().plan()); }
int64_t Program::dispatches() { return state().last().replay().dispatches(); }

int64_t Program::scratch_bytes() {
  const std::vector<int64_t>& arenas = state().last().replay().plan().arena_bytes;
  return std::accumulate(arenas.begin(), arenas.end(), int64_t{0});
}

std::vector<StepTime> Program::profile() { return profile_steps(state().last().replay()); }

int64_t Program::traces() { return state().traces(); }

bool is_tracing() { return Trace::current() != nullptr; }

void untraced(const std::function<void()>& function) {
  if (Trace* trace = Trace::current()) {
    trace->suspend(function);
  } else {
    function();
  }
}

Tensor keep(const std::string& name, const Tensor& x) {
  if (Trace::current() != nullptr &&
      !kept_nodes->emplace(name, operand_node("keep", x, x.dtype(), x.shape())).second) {
    fail("keep: the name '{}' is taken", name);
  }
  return x;
}

void detail::check_input_count(size_t given, size_t expected) {
  if (given != expected) fail("the compiled function takes {} tensors, but was given {}", expected, given);
}

}  // namespace rondo
