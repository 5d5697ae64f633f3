#include "gpu/drivers/cuda/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/log.h"
#include "base/shared_library.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "base/system.h"

#define RONDO_FUNCTION(library, name) (library).function<decltype(name)>(#name)

namespace rondo::gpu::cuda {
namespace {

constexpr int64_t kCacheBytes = 256 * kMiB;
constexpr std::array kMajors = {13, 12};

using Version = std::pair<int, int>;

Version version_of(const SharedLibrary& library) {
  Version version;
  RONDO_FUNCTION(library, nvrtcVersion)(&version.first, &version.second);
  return version;
}

NvrtcLibrary load_and_ask(const std::string& path) {
  const auto [major, minor] = version_of(SharedLibrary({path}));
  return {path, major, fmt::format("{} {}.{}", path, major, minor)};
}

std::vector<std::string> library_folders() {
  std::vector<std::string> folders;
  const std::string list = environment("LD_LIBRARY_PATH").value_or("");
  for (const std::string_view folder : split_list(list, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  for (const auto& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), {RONDO_CUDA_TOOLKIT}, {"/usr/local/cuda"}}) {
    if (toolkit) folders.insert(folders.end(), {*toolkit + "/lib64", *toolkit + "/lib"});
  }
  return folders;
}

std::optional<NvrtcLibrary> find_release(int major) {
  const std::string name = fmt::format("libnvrtc.so.{}", major);
  for (const std::string& folder : library_folders()) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (const int64_t bytes = file_size(path); bytes > 0) {
      return NvrtcLibrary{path, major, fmt::format("{} {}", name, bytes)};
    }
  }
  try {
    return load_and_ask(name);  // Only the loader knows the system's folders.
  } catch (const Error&) {
    return std::nullopt;
  }
}

NvrtcLibrary find_best_release(int driver_major) {
  if (const auto chosen = environment("RONDO_NVRTC_LIBRARY")) return load_and_ask(*chosen);
  std::optional<NvrtcLibrary> best;
  for (const int major : kMajors) {
    if (auto found = find_release(major)) best = std::move(found);
    if (best && best->major <= driver_major) break;
  }
  if (!best) fail("it is not on the library path, in CUDA_HOME or in /usr/local/cuda");
  return *best;
}

// NVRTC inlines Slang's functions in the end. But if it may first optimise a large one alone, release 13.0
// can loop for ever while it infers the pointers' address spaces.
std::string with_functions_inlined(std::string_view source) {
  constexpr std::string_view kQualifier = "__device__ ";
  std::string result;
  for (const std::string_view line : split_list(source, '\n')) {
    if (line.starts_with(kQualifier) && line.ends_with(')') && line.find("inline__") == std::string::npos)
      result += "__forceinline__ ";
    result.append(line) += '\n';
  }
  return result;
}

// Gives the entry point its name and its launch bounds, and the compiler what Slang omits: a workgroup's
// shape.
std::string complete_source(std::string_view name, std::string_view source, KernelShape shape) {
  constexpr std::string_view kEntry = "extern \"C\" __global__ void ";
  const size_t entry = source.rfind(kEntry);
  const size_t parameters = source.find('(', entry);
  const size_t body = source.find('{', parameters);
  if (body == std::string_view::npos) fail("the kernel {} is not CUDA source", name);
  return fmt::format(
      "{0}__launch_bounds__({1}, {2}) {3}{4}{{\n"
      "__builtin_assume(threadIdx.x < {1}); __builtin_assume(threadIdx.y == 0); "
      "__builtin_assume(threadIdx.z == 0);{5}",
      source.substr(0, entry + kEntry.size()), shape.threads, shape.resident, entry_name(name),
      source.substr(parameters, body - parameters), source.substr(body + 1));
}

// NVRTC loads this companion by name alone, which fails outside the library path unless it is loaded already.
void load_builtins(const std::string& nvrtc_path, Version version) {
  const std::string path =
      fmt::format("{}libnvrtc-builtins.so.{}.{}", nvrtc_path.substr(0, nvrtc_path.rfind('/') + 1),
                  version.first, version.second);
  if (path.find('/') != std::string::npos && is_file(path)) const SharedLibrary builtins({path});
}

std::vector<std::byte> run_nvrtc(const std::string& path, const std::string& name, const std::string& source,
                                 const std::vector<std::string>& options) {
  const SharedLibrary library({path});
  const Version version = version_of(library);
  load_builtins(path, version);
  const auto check = [&](nvrtcResult result, std::string_view log = "") {
    if (result == NVRTC_SUCCESS) return;
    fail("NVRTC {}.{} cannot compile the kernel {} with {}: {}\n{}", version.first, version.second, name,
         options.front(), RONDO_FUNCTION(library, nvrtcGetErrorString)(result), log);
  };

  nvrtcProgram program = nullptr;
  check(RONDO_FUNCTION(library, nvrtcCreateProgram)(&program, source.c_str(), name.c_str(), 0, nullptr,
                                                    nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, RONDO_FUNCTION(library, nvrtcDestroyProgram));

  std::vector<const char*> words;
  words.reserve(options.size() + 1);
  for (const std::string& option : options) words.push_back(option.c_str());
  if (version >= Version(12, 6))
    words.push_back("--minimal");  // Without textures, its own header is shorter.
  if (version >= Version(12, 9))
    words.push_back("--no-cache");  // It would keep a second copy, through the driver.
  const nvrtcResult result =
      RONDO_FUNCTION(library, nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data());

  size_t bytes = 0;
  check(RONDO_FUNCTION(library, nvrtcGetProgramLogSize)(program, &bytes));
  std::vector<char> log(bytes + 1);
  check(RONDO_FUNCTION(library, nvrtcGetProgramLog)(program, log.data()));
  check(result, log.data());

  check(RONDO_FUNCTION(library, nvrtcGetCUBINSize)(program, &bytes));
  std::vector<std::byte> cubin(bytes);
  check(RONDO_FUNCTION(library, nvrtcGetCUBIN)(program, reinterpret_cast<char*>(cubin.data())));
  return cubin;
}

}  // namespace

NvrtcLibrary find_nvrtc(int driver_major) {
  NvrtcLibrary library;
  try {
    library = find_best_release(driver_major);
  } catch (const Error& error) {
    fail(
        "NVRTC is missing: install it (cuda-nvrtc-{}-x from NVIDIA, or the CUDA toolkit), or put the path of "
        "libnvrtc.so in RONDO_NVRTC_LIBRARY ({})",
        std::min(driver_major, kMajors.front()), error.what());
  }
  if (library.major > driver_major) {
    fail(
        "NVIDIA's driver is for CUDA {0}, and cannot load what NVRTC {1} ({2}) compiles: update the driver, "
        "or "
        "install NVRTC {0}",
        driver_major, library.major, library.path);
  }
  return library;
}

void require_architecture(const NvrtcLibrary& library, int architecture) {
  if (architecture <= (library.major >= 13 ? 121 : 90)) return;
  const SharedLibrary loaded({library.path});
  int count = 0;
  RONDO_FUNCTION(loaded, nvrtcGetNumSupportedArchs)(&count);
  std::vector<int> known(count);
  RONDO_FUNCTION(loaded, nvrtcGetSupportedArchs)(known.data());
  if (std::ranges::count(known, architecture) > 0) return;
  const auto [major, minor] = version_of(loaded);
  fail("NVRTC {}.{} ({}) does not know compute capability {}.{}: install a later one", major, minor,
       library.path, architecture / 10, architecture % 10);
}

CubinCompiler::CubinCompiler(NvrtcLibrary library, int architecture)
    : library_(std::move(library)),
      // The suffix allows the instructions that only this architecture has.
      options_{fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : ""),
               "--std=c++17",
               "--ftz=true",
               "--prec-div=false",
               "--prec-sqrt=false",
               "--disable-warnings"},
      digest_(Digest().with(library_.identity)),
      cache_(cache_directory() + "/cubins", kCacheBytes) {
  for (const std::string& option : options_) digest_ = digest_.with(option);
}

std::vector<std::byte> CubinCompiler::compile(std::string_view name, std::string_view source,
                                              KernelShape shape) {
  const std::string text = complete_source(name, with_functions_inlined(source), shape);
  const Digest key = digest_.with(text);
  if (auto cached = cache_.load(key)) return std::move(*cached);

  const Stopwatch clock;
  std::vector<std::byte> cubin = run_nvrtc(library_.path, std::string(name), text, options_);
  debug(Debug::Timings, "NVRTC compiled {} in {:.0f} ms", name, 1000 * clock.seconds());
  cache_.store(key, cubin);
  return cubin;
}

std::string entry_name(std::string_view kernel_name) { return fmt::format("rondo_{}", kernel_name); }

}  // namespace rondo::gpu::cuda
