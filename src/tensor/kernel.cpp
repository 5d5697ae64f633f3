#include "rondo/kernel.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <mutex>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/calls/user_kernel.h"
#include "rondo/autograd.h"
#include "runtime/runtime.h"
#include "tensor/access.h"
#include "tensor/operands.h"
#include "tensor/variants.h"

namespace rondo {
namespace {

constexpr size_t kMostKernelAxes = 8;
constexpr size_t kMostKernelOperands = 16;
constexpr size_t kLongestKernelSource = 1 << 20;

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool is_slang_name(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_name_character);
}

// The names in an expression that are no functions, members, types, literals or comments.
std::vector<std::string> variables_of(std::string_view source) {
  const std::set<std::string_view> keywords = {"true", "false", "float", "int", "uint", "bool"};
  std::vector<std::string> names;
  for (size_t at = 0, end = 0; at < source.size(); at = std::max(end, at + 1)) {
    const std::string_view rest = source.substr(at);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      end = source.find(rest[1] == '/' ? "\n" : "*/", at + 2);
      continue;
    }
    end = at + (std::ranges::find_if_not(rest, is_name_character) - rest.begin());
    const std::string_view word = source.substr(at, end - at);
    if (!is_slang_name(word)) continue;
    const size_t next = source.find_first_not_of(" \t\r\n", end);
    const bool is_variable = (next == std::string_view::npos || source[next] != '(') &&
                             (at == 0 || source[at - 1] != '.') && !keywords.contains(word);
    if (is_variable && names.size() <= kMostKernelOperands && std::ranges::count(names, word) == 0)
      names.emplace_back(word);
  }
  return names;
}

// The gradients of `reference`, which runs again for them.
std::vector<Tensor> reference_gradients(const TensorFunction& reference, const Backward& pass,
                                        const std::vector<Tensor>& seeds) {
  const bool recording = is_grad_enabled();
  const NoGrad restores_mode;
  set_grad_enabled(true);
  std::vector<Tensor> inputs, wanted;
  for (size_t i = 0; i < pass.inputs.size(); ++i) {
    // A tensor that is given twice must count as two.
    const Tensor input = recording ? pass.inputs[i].clone() : pass.inputs[i].detach();
    inputs.push_back(pass.needed[i] && !input.requires_grad() ? input.requires_grad_() : input);
    if (pass.needed[i]) wanted.push_back(inputs[i]);
  }
  std::vector<Tensor> outputs;
  GradOptions options = {.create_graph = recording, .allow_unused = true};
  const std::vector<Tensor> results = reference(inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].requires_grad()) continue;
    outputs.push_back(results[i]);
    options.grad_outputs.push_back(seeds.at(i).to(results[i].dtype()));
  }
  std::vector<Tensor> gradients(inputs.size());
  if (outputs.empty()) return gradients;
  const std::vector<Tensor> found = grad(outputs, wanted, options);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (pass.needed[i]) gradients[i] = found[next++];
  }
  return gradients;
}

}  // namespace

class Kernel::Definition {
 public:
  Definition(std::string source, KernelOptions options)
      : source_(std::move(source)), options_(std::move(options)) {
    const std::string& op = options_.name;
    if (!is_slang_name(op)) fail("kernel: its name must be letters, digits and underscores, not '{}'", op);
    if (source_.size() > kLongestKernelSource)
      fail("{}: its source has {} bytes; the limit is {}", op, source_.size(), kLongestKernelSource);
    if (source_.starts_with("\xEF\xBB\xBF")) source_.erase(0, 3);
    if (source_.find('{') == std::string::npos) {
      if (options_.outputs || options_.workgroups || options_.threads != 0)
        fail("{}: outputs, workgroups and threads are for a whole kernel, not an expression", op);
      if (options_.inputs.empty()) options_.inputs = variables_of(source_);
      if (options_.inputs.empty()) fail("{}: the expression has no variable", op);
      if (!std::ranges::all_of(options_.inputs, is_slang_name)) fail("{}: an input's name is not a name", op);
    } else if (!options_.inputs.empty()) {
      fail("{}: a whole kernel names its inputs in the parameters of `run`", op);
    }
    if (options_.threads == 0) options_.threads = 128;
    if (options_.threads < 0 || !std::has_single_bit(static_cast<unsigned>(options_.threads)))
      fail("{}: the threads of a workgroup must be a power of two, not {}", op, options_.threads);
    declare_variable_operation(op);
  }

  const KernelOptions& options() const { return options_; }

  std::vector<KernelOutput> outputs(const std::vector<Tensor>& inputs) const {
    const std::string& op = options_.name;
    if (is_expression()) return {expression_output(inputs)};
    std::vector<KernelOutput> all = options_.outputs
                                        ? options_.outputs(inputs)
                                        : std::vector{KernelOutput{inputs[0].shape(), inputs[0].dtype()}};
    if (all.empty()) fail("{}: a kernel needs an output", op);
    for (const KernelOutput& output : all) check_plain_type(op, output.type);
    return all;
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<KernelOutput>& outputs) {
    const Device& device = inputs[0].device();
    std::vector<Tensor> like;
    like.reserve(outputs.size());
    for (const KernelOutput& output : outputs) like.push_back(zeros(output.shape, output.type, device));
    if (std::ranges::all_of(like, [](const Tensor& x) { return x.numel() == 0; })) return like;
    if (std::vector<Tensor> results = run_variant(options_.name, inputs, like); !results.empty())
      return results;
    if (device.info().kind == DeviceKind::Cpu) return run_reference(inputs, outputs);

    const int64_t workgroups =
        options_.workgroups ? options_.workgroups(inputs) : ceil_div(like[0].numel(), options_.threads);
    if (workgroups < 1 || workgroups > INT32_MAX / options_.threads)
      fail("{}: cannot run {} workgroups of {} threads", options_.name, workgroups, options_.threads);
    like.clear();
    compile_once(inputs, outputs);
    std::vector<graph::NodePtr> nodes;
    nodes.reserve(inputs.size());
    for (const Tensor& x : inputs) {
      nodes.push_back(is_expression() ? operand_node(options_.name, x, DType::F32, outputs[0].shape)
                                      : operand_node(options_.name, x, x.dtype(), x.shape()));
    }
    std::vector<Tensor> results;
    for (const graph::NodePtr& node : launch(std::move(nodes), outputs, workgroups))
      results.push_back(TensorAccess::whole(Storage::lazy(device, node)));
    Runtime::of(device).count_operation();
    return results;
  }

  std::vector<Tensor> gradients(const Backward& pass, const std::vector<KernelOutput>& outputs) const {
    std::vector<Tensor> seeds = pass.gradients;
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (!seeds[i].defined()) seeds[i] = zeros(outputs[i].shape, outputs[i].type, pass.inputs[0].device());
    }
    if (options_.gradient) return options_.gradient(seeds, pass.inputs);
    if (!options_.reference)
      fail("{}: the kernel has no gradient; give it one, or a reference", options_.name);
    return reference_gradients(options_.reference, pass, seeds);
  }

 private:
  bool is_expression() const { return !options_.inputs.empty(); }

  // Floats with axes decide the type, as they would for the built-in operations.
  KernelOutput expression_output(const std::vector<Tensor>& inputs) const {
    const std::string& op = options_.name;
    if (inputs.size() != options_.inputs.size())
      fail("{}: the expression has {} variables, but was given {}", op, options_.inputs.size(),
           inputs.size());
    KernelOutput output = {{}, DType::Bool};
    for (const Tensor& x : inputs) {
      output.shape = broadcast_shapes(op, output.shape, x.shape());
      if (is_float(x.dtype()) && x.dim() > 0) output.type = promote(op, output.type, x.dtype());
    }
    if (!is_float(output.type)) output.type = DType::F32;
    return output;
  }

  std::vector<Tensor> run_reference(const std::vector<Tensor>& inputs,
                                    const std::vector<KernelOutput>& outputs) const {
    const std::string& op = options_.name;
    if (!options_.reference)
      fail("{}: the CPU cannot run Slang; give the kernel a reference, or use a GPU", op);
    std::vector<Tensor> results = options_.reference(inputs);
    if (results.size() != outputs.size())
      fail("{}: the reference gave {} results, not {}", op, results.size(), outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].shape() != outputs[i].shape) {
        fail("{}: the reference gave {}, not {}", op, to_string(results[i].shape()),
             to_string(outputs[i].shape));
      }
      results[i] = results[i].to(outputs[i].type).clone();
    }
    return results;
  }

  std::vector<graph::NodePtr> launch(std::vector<graph::NodePtr> inputs,
                                     const std::vector<KernelOutput>& outputs, int64_t workgroups) const {
    auto call = std::make_shared<graph::UserKernel>();
    call->label = options_.name;
    call->source = source_;
    call->variables = options_.inputs;
    call->threads = options_.threads;
    call->workgroups = workgroups;
    call->forms.assign(inputs.size(),
                       is_expression() ? graph::Call::Form::Computed : graph::Call::Form::Contiguous);
    if (inputs.size() + outputs.size() > kMostKernelOperands)
      fail("{}: a kernel may have {} inputs and outputs in all", options_.name, kMostKernelOperands);
    if (!is_expression()) {
      for (const KernelOutput& output : outputs) call->results.push_back({output.type, output.shape});
      for (const graph::NodePtr& input : inputs) check_axes(input->shape);
      for (const KernelOutput& output : outputs) check_axes(output.shape);
      return graph::call(std::move(call), std::move(inputs));
    }
    // Threads take four columns each, so short and odd rows are joined.
    const Shape& shape = outputs[0].shape;
    const Shape grid = !shape.empty() && shape.back() % 4 == 0 ? shape : Shape{numel(shape)};
    for (graph::NodePtr& input : inputs) input = graph::reshape(input, grid);
    call->results = {{DType::F32, grid, true}};
    return {graph::cast(graph::reshape(graph::call(std::move(call), std::move(inputs))[0], shape),
                        outputs[0].type)};
  }

  void check_axes(const Shape& shape) const {
    if (shape.size() > kMostKernelAxes)
      fail("{}: {} has more than {} axes", options_.name, to_string(shape), kMostKernelAxes);
  }

  // Operations are lazy, so a mistake would otherwise show later, and stop all pending work. This compiles
  // the source for single elements of these types, and runs nothing.
  void compile_once(const std::vector<Tensor>& inputs, std::vector<KernelOutput> outputs) {
    const Device& device = inputs[0].device();
    std::vector<DType> types;
    types.reserve(inputs.size() + outputs.size());
    for (const Tensor& x : inputs) types.push_back(is_expression() ? DType::F32 : x.dtype());
    for (KernelOutput& output : outputs) types.push_back(is_expression() ? DType::F32 : output.type);
    const std::scoped_lock lock(mutex_);
    if (compiled_.contains({device.info().id, types})) return;

    Runtime& runtime = Runtime::of(device);
    std::vector<graph::NodePtr> nodes;
    for (size_t i = 0; i < inputs.size(); ++i)
      nodes.push_back(graph::source(runtime.allocate(types[i], {1})));
    for (KernelOutput& output : outputs) output.shape = {1};
    std::vector<planner::Output> results;
    for (const graph::NodePtr& node : launch(std::move(nodes), outputs, 1))
      results.push_back({node, runtime.allocate(node->type, node->shape)});
    Replay(device, results).prepare();
    compiled_.emplace(device.info().id, types);
  }

  std::string source_;
  KernelOptions options_;
  std::mutex mutex_;
  std::set<std::pair<std::string, std::vector<DType>>> compiled_;  // By device.
};

Kernel::Kernel(std::string source, KernelOptions options)
    : definition_(std::make_shared<Definition>(std::move(source), std::move(options))) {}

const std::vector<std::string>& Kernel::inputs() const { return definition_->options().inputs; }

std::vector<Tensor> Kernel::call(const std::vector<Operand>& arguments) const {
  const std::string& op = definition_->options().name;
  const auto first = std::ranges::find(arguments, false, &Operand::is_number);
  if (first == arguments.end()) fail("{}: expected a tensor among the arguments", op);
  std::vector<Tensor> inputs;
  for (const Operand& x : arguments) {
    inputs.push_back(tensor_from(x, x.dtype(), first->tensor().device()));
    check_same_device(op, first->tensor(), inputs.back());
  }
  const std::vector<KernelOutput> outputs = definition_->outputs(inputs);
  return custom_gradient(
      op, inputs, Saves::Inputs, [&] { return definition_->run(inputs, outputs); },
      [definition = definition_, outputs](const Backward& pass) {
        return definition->gradients(pass, outputs);
      });
}

Tensor Kernel::only_output(const std::vector<Tensor>& outputs) const {
  if (outputs.size() != 1)
    fail("{}: the kernel has {} outputs; use Kernel::call", definition_->options().name, outputs.size());
  return outputs[0];
}

}  // namespace rondo
