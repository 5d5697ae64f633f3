#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rondo/tensor.h"

// A user's own GPU kernels. docs/own-kernels.md shows what their source can use.
namespace rondo {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

struct KernelOutput {
  Shape shape;
  DType type = DType::F32;
};

struct KernelOptions {
  std::string name = "kernel";  // In errors and plans, and for variants.

  // The same computation from other operations. The CPU runs it, and without `gradient` it gives that too.
  TensorFunction reference;
  // From each output's gradient and the inputs, each input's gradient, or an undefined tensor for zero.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& gradients, const std::vector<Tensor>& inputs)>
      gradient;

  // Of an expression: its variables, in the order of the arguments. By default, in the order of appearance.
  std::vector<std::string> inputs;

  // Of a whole kernel. By default, it has one output like its first input, and a thread for each element of
  // its first output.
  std::function<std::vector<KernelOutput>(const std::vector<Tensor>& inputs)> outputs;
  std::function<int64_t(const std::vector<Tensor>& inputs)> workgroups;
  int threads = 0;  // In a workgroup: a power of two, or 0 for 128.
};

// Slang source as an operation. Source without braces is an expression over floats: it is applied to each
// element of its broadcast arguments, and fused with the work around it. Any other defines `run`.
//
// The first call on a GPU compiles it, and throws Error with the line of any mistake.
class Kernel {
 public:
  explicit Kernel(std::string source, KernelOptions options = {});

  // A number is a tensor without axes.
  std::vector<Tensor> call(const std::vector<Operand>& arguments) const;

  // As `call`, for a kernel with one output.
  template <typename... Arguments>
  Tensor operator()(const Arguments&... arguments) const {
    return only_output(call({Operand(arguments)...}));
  }

  const std::vector<std::string>& inputs() const;  // Empty for a whole kernel.

 private:
  class Definition;

  Tensor only_output(const std::vector<Tensor>& outputs) const;

  std::shared_ptr<Definition> definition_;
};

// While this lives, `function` computes the named operation on some devices. `where` is a back end ("cuda"),
// a device's id ("vulkan:1"), one of its features ("compute capability 9.0") or part of its name ("Radeon").
// The latest variant that matches is asked first, and declines by returning nothing. The operation keeps its
// own gradient, and programs that were traced earlier do not change.
class KernelVariant {
 public:
  KernelVariant(std::string operation, std::string where, TensorFunction function);
  ~KernelVariant();
  KernelVariant(const KernelVariant&) = delete;
  KernelVariant& operator=(const KernelVariant&) = delete;

 private:
  int64_t id_;
};

}  // namespace rondo
