#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gpu/capabilities.h"

namespace rondo::gpu {

// A Slang module. A kernel's has one entry point, `main`. It imports library modules by name, and may fill
// their `extern static const`s with `export static const`.
struct KernelSource {
  std::string name;
  std::string text;
};

// The modules in gpu/kernels/, which the build embeds.
std::vector<KernelSource> kernel_library();

// Compiles kernels, and keeps the results on disk. Slang itself is loaded only when a kernel is not there.
class Compiler {
 public:
  using Defines = std::vector<std::pair<std::string, std::string>>;
  using Receiver = std::function<void(size_t kernel, std::span<const std::byte> code)>;

  // The preprocessor sees `defines` in every module.
  Compiler(Language language, Defines defines, std::vector<KernelSource> library = kernel_library());
  ~Compiler();

  // SPIR-V 1.5 or source text, for each kernel. Throws Error with Slang's diagnostics. Thread-safe.
  // Kernels start in order. `receiver` gets each as soon as it is ready, on any of several threads.
  std::vector<std::vector<std::byte>> compile(std::span<const KernelSource> kernels,
                                              const Receiver& receiver = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rondo::gpu
