#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/disk_cache.h"
#include "gpu/driver.h"

namespace rondo::gpu::cuda {

// A copy of NVIDIA's run-time compiler.
struct NvrtcLibrary {
  std::string path;
  int major = 0;         // Of CUDA.
  std::string identity;  // Differs between releases.
};

// The newest NVRTC whose cubins a driver for CUDA `driver_major` loads. Throws Error, saying what to install.
// It has 100 MB, so it is not loaded where a file's name tells enough.
NvrtcLibrary find_nvrtc(int driver_major);

// Throws Error unless `library` compiles for `architecture`, which is ten times a compute capability
// from 7.5. It loads the library only for a card newer than the first release of its major version.
void require_architecture(const NvrtcLibrary& library, int architecture);

// Compiles the CUDA source that Slang writes, and keeps the results on disk. It needs no driver and no
// headers, and NVRTC itself is loaded only when a kernel is not on disk.
class CubinCompiler {
 public:
  // `architecture` is ten times the compute capability: 90.
  CubinCompiler(NvrtcLibrary library, int architecture);

  // A cubin whose one function is called entry_name(name). Throws Error with NVRTC's diagnostics.
  // Thread-safe.
  std::vector<std::byte> compile(std::string_view name, std::string_view source, KernelShape shape);

 private:
  NvrtcLibrary library_;
  std::vector<std::string> options_;
  Digest digest_;  // Of all that decides a cubin, but its source.
  DiskCache cache_;
};

// NVIDIA's profilers show it.
std::string entry_name(std::string_view kernel_name);

}  // namespace rondo::gpu::cuda
