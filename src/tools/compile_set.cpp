// Compiles standard kernels into code that stands alone, for other runtimes to load.
#include <algorithm>
#include <cstring>
#include <map>

#include "base/fail.h"
#include "base/system.h"
#include "gpu/generator/launch.h"
#include "tools/standard_set.h"

namespace rondo::tools {
namespace {

using gpu::Language;

// Gives the entry point, which follows `start`, a name of its own, and `bounded` in place of that start.
std::string with_entry(const StandardKernel& kernel, std::string_view code, std::string_view start,
                       const std::string& bounded) {
  const size_t entry = code.rfind(start);
  if (entry == std::string_view::npos) fail("the kernel {} has no entry point", kernel.name);
  return fmt::format("{}{} {}{}", code.substr(0, entry), bounded, kernel.entry(),
                     code.substr(code.find('(', entry)));
}

// Slang numbers Metal's buffers from 0, and gives the arguments the next slot. This gives them WGSL's slots.
std::string with_arguments_first(std::string_view code, int bindings) {
  constexpr std::string_view kSlot = "[[buffer(";
  std::string text;
  for (size_t at = code.find(kSlot); at != std::string_view::npos; at = code.find(kSlot)) {
    text += code.substr(0, at + kSlot.size());
    code.remove_prefix(at + kSlot.size());
    text += std::to_string((leading_integer(code).value_or(0) + 1) % (bindings + 1));
    code.remove_prefix(code.find(')'));
  }
  return text.append(code);
}

// Older tools refuse a module whose OpSource names Slang, and nothing else reads that instruction.
std::string without_source_language(std::string_view spirv) {
  constexpr size_t kHeaderBytes = 20;
  constexpr uint32_t kOpSource = 3;
  std::string kept(spirv.substr(0, kHeaderBytes));
  for (size_t at = kHeaderBytes; at + 4 <= spirv.size();) {
    uint32_t word = 0;
    std::memcpy(&word, spirv.data() + at, 4);
    const size_t bytes = size_t{4} * std::max(word >> 16, 1U);
    if ((word & 0xFFFF) != kOpSource) kept += spirv.substr(at, bytes);
    at += bytes;
  }
  return kept;
}

std::string standalone(const StandardKernel& kernel, std::string_view code) {
  const Language language = kernel.capabilities.language;
  const int threads = kernel.shape.threads;
  if (language == Language::Spirv) return without_source_language(code);
  if (language == Language::Cuda) {
    constexpr std::string_view kStart = "extern \"C\" __global__ void";
    return with_entry(kernel, code, kStart, fmt::format("{} __launch_bounds__({})", kStart, threads));
  }
  if (language == Language::Metal) {
    return with_entry(kernel, with_arguments_first(code, kernel.shape.bindings), "[[kernel]] void",
                      fmt::format("[[kernel, max_total_threads_per_threadgroup({})]] void", threads));
  }
  return std::string(code);
}

}  // namespace

void compile_set(std::span<const StandardKernel> kernels,
                 const std::function<void(const StandardKernel&, std::string_view code)>& take) {
  constexpr size_t kBatch = 24;                    // Enough to keep the compiler's threads busy.
  std::map<std::string, gpu::Compiler> compilers;  // By feature.
  while (!kernels.empty()) {
    const StandardKernel& head = kernels.front();
    std::vector<gpu::KernelSource> sources;
    for (const StandardKernel& kernel : kernels) {
      if (kernel.feature != head.feature || sources.size() == kBatch) break;
      sources.push_back(kernel.source);
    }
    const Language language = head.capabilities.language;
    gpu::Compiler& compiler =
        compilers.try_emplace(head.feature, language, gpu::library_defines(head.capabilities)).first->second;
    for (const std::vector<std::byte>& bytes : compiler.compile(sources)) {
      const std::string_view code(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      take(kernels.front(), standalone(kernels.front(), code));
      kernels = kernels.subspan(1);
    }
  }
}

}  // namespace rondo::tools
