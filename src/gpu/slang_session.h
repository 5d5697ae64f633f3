#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "gpu/compiler.h"

namespace rondo::gpu {

struct SlangOptions {
  Language language = Language::Spirv;
  Compiler::Defines defines;
  std::vector<KernelSource> library;
};

// Names the compiler that compile_with_slang would load and how it is set up, without loading it.
std::string slang_identity();

// Each thread that is in here at once has a Slang of its own. Later calls reuse those, and with the same
// `options`, also the library modules that they parsed.
std::vector<std::byte> compile_with_slang(const std::shared_ptr<const SlangOptions>& options,
                                          const KernelSource& kernel);

}  // namespace rondo::gpu
