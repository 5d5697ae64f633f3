#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/dtype.h"
#include "rondo/shape.h"
#include "saved/container.h"

// What a file says, as docs/saved-format.md defines it. Files of this version must load in every later
// release, so no field here may change its meaning.
namespace rondo::saved {

constexpr std::string_view kCpuLanguage = "operations";
constexpr int64_t kPlaceAlignment = 256;

struct TensorEntry {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  size_t buffer = 0;
  int64_t offset = 0;  // In bytes.
};

struct ProgramEntry {
  std::string name;
  std::vector<TensorEntry> inputs, outputs, kept;
  std::vector<size_t> mutates;  // Of its inputs.
};

// (word, heap, offset, half): the loader sets that word to the low half (0) or the high half (1) of an
// address.
using Relocation = std::array<size_t, 4>;

struct BufferEntry {
  size_t heap = 0;  // The CPU has none.
  int64_t offset = 0;
  int64_t bytes = 0;
  Range data = {};  // All of it, or nothing for zeros.
  std::vector<Relocation> addresses;
};

struct KernelEntry {
  std::string name;
  Range code = {};
  int threads = 0;
  int bindings = 0;
  int resident = 1;
  int shared_bytes = 0;
};

struct DispatchEntry {
  size_t kernel = 0;
  std::array<uint32_t, 3> workgroups = {};
  bool barrier = true;
  std::vector<uint32_t> arguments;
  std::vector<Relocation> addresses;
  std::vector<std::array<int64_t, 3>> bindings;  // (heap, offset, bytes).
};

// A GPU's has submissions, and the CPU's the two fields after them.
struct PlanEntry {
  int64_t repeats = 1;  // The most runs in one submission.
  bool serial = false;  // A run may not overlap the one before.
  std::vector<std::vector<DispatchEntry>> submissions;
  nlohmann::json operations = nlohmann::json::array();  // See operations.h.
  std::vector<std::array<size_t, 2>> writes;            // (value, buffer), both numbers of operations.
};

using Needs = std::map<std::string, int64_t>;

struct TargetEntry {
  std::string name;
  std::string language;  // Of one that this release does not know, no more is read.
  Needs needs;
  std::vector<int64_t> heaps;
  std::vector<BufferEntry> buffers;
  std::vector<KernelEntry> kernels;
  std::vector<PlanEntry> plans;  // For each program.
};

struct Manifest {
  std::map<std::string, std::string> metadata;
  std::vector<TensorEntry> state;
  std::vector<ProgramEntry> programs;
  std::vector<TargetEntry> targets;
};

// What an array takes in a buffer. Throws if that is absurd.
int64_t stored_bytes(DType type, const Shape& shape);

std::string write_manifest(Manifest manifest);

// Throws unless every number names something that exists, and every range lies within its whole.
Manifest read_manifest(const Container& container);

}  // namespace rondo::saved
