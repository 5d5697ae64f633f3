#include "tools/standard_set.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/system.h"
#include "gpu/backend.h"
#include "gpu/dry_run.h"
#include "gpu/export_targets.h"
#include "plan/task.h"
#include "tensor/access.h"
#include "tools/recipes.h"

namespace rondo::tools {
namespace {

using gpu::Capabilities;
using gpu::DryRun;
using gpu::Language;

constexpr std::string_view kMatrixFeature = "cooperative_matrix";

// A back end without memory, which keeps the last plan that it was given.
class PlanCatcher final : public Backend {
 public:
  explicit PlanCatcher(const Capabilities& capabilities)
      : target_(gpu::make_target(capabilities, DeviceKind::Discrete)) {}

  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return target_; }
  std::shared_ptr<Buffer> allocate(int64_t /*bytes*/) override { return std::make_shared<Buffer>(); }
  std::shared_ptr<Buffer> upload_weights(DType, int64_t, int64_t, std::span<const std::byte>) override {
    return allocate(0);
  }
  int64_t weight_bytes(DType type, int64_t rows, int64_t columns) const override {
    return byte_size(type, rows * columns);
  }
  void write(Buffer&, int64_t, std::span<const std::byte>) override {}
  void read(const Buffer&, int64_t, std::span<std::byte>) override {}
  void copy(const Buffer&, int64_t, Buffer&, int64_t, int64_t) override {}
  void synchronize() override {}
  int64_t memory_used() const override { return 0; }
  int64_t memory_free() const override { return INT64_MAX; }
  int64_t kernel_count() const override { return 0; }

  std::unique_ptr<Executable> prepare(std::shared_ptr<const Plan> given,
                                      std::vector<Binding> bound) override {
    plan = *given;
    bindings = std::move(bound);
    return std::make_unique<Idle>();
  }

  Plan plan;
  std::vector<Binding> bindings;

 private:
  struct Idle final : Executable {
    void run(int64_t /*repeats*/) override {}
    std::vector<double> profile() override { return {}; }
    int64_t dispatches() const override { return 0; }
  };

  DeviceInfo info_ = {.id = "export"};
  Target target_;
};

// A matvec's workgroup gets a few dozen of the recipes' rows.
gpu::Tuning tuning_for(const Capabilities& capabilities) {
  gpu::Tuning tuning = gpu::default_tuning(capabilities);
  tuning.multiprocessors = 8;
  tuning.matvec_workgroups = 1;
  if (capabilities.language == Language::Metal) {
    // Each thread then holds 32 sums, and several workgroups share a core's 32 KiB.
    tuning.matmul_rows = tuning.matmul_outputs = 64;
    tuning.matmul_inner = 32;
  }
  return tuning;
}

// An example's launch, and all that its words could stand for.
struct Probe {
  Example example;
  gpu::Launch launch;
  std::vector<uint32_t> words;  // The arguments, and then those that did not fit.
  std::vector<Size> meanings;
  std::map<uint32_t, std::string> buffers;  // By the high word of their address.
  std::set<uint32_t> written;               // Likewise.
  Size workgroups = 0;
};

int64_t constant_in(const gpu::KernelSource& source, const std::string& name) {
  const std::string start = fmt::format(" {} = ", name);
  const size_t at = source.text.find(start);
  if (at == std::string::npos) fail("the kernel {} has no constant {}", source.name, name);
  return leading_integer(std::string_view(source.text).substr(at + start.size())).value_or(0);
}

Probe probe(const Recipe& recipe, const Capabilities& capabilities, int64_t shift) {
  const auto catcher = std::make_shared<PlanCatcher>(capabilities);
  Probe result = {{.device = Device(catcher), .matrices = capabilities.matrix_shape[0] > 0, .shift = shift}};
  Example& example = result.example;
  recipe.run(example);
  example.device.synchronize();  // Work that is not compiled gets a plan with run-time sizes.

  const DryRun run = gpu::dry_run(catcher->plan, capabilities, tuning_for(capabilities));
  if (run.launches.size() != example.launches) fail("{} takes {} launches", recipe.name, run.launches.size());
  result.launch = run.launches[example.launch];
  result.words = result.launch.arguments;
  if (result.words.back() == DryRun::kConstants >> 32) {
    const std::vector<uint32_t>& more = run.constants.at(example.launch);
    result.words.insert(result.words.end(), more.begin(), more.end());
  }

  result.workgroups =
      example.workgroups([&](const std::string& name) { return constant_in(result.launch.source, name); });
  if (result.workgroups.value != result.launch.workgroups)
    fail("{} has {} workgroups, which is not {}", recipe.name, result.launch.workgroups,
         result.workgroups.text);

  result.buffers = {{DryRun::kScratch >> 32, "scratch"}, {DryRun::kConstants >> 32, "more"}};
  for (const Example::NamedBuffer& buffer : example.buffers) {
    if (!buffer.tensor.defined()) continue;
    Storage& storage = TensorAccess::storage(buffer.tensor);
    const graph::Memory& memory =
        storage.is_packed() ? *storage.parts().front()->memory : storage.for_reading();
    const auto bound = std::ranges::find(catcher->bindings, memory.buffer, &Binding::buffer);
    result.buffers[DryRun::address_of(static_cast<BufferId>(bound - catcher->bindings.begin())) >> 32] =
        buffer.name;
  }

  result.written = {DryRun::kScratch >> 32};
  for (Step& step : catcher->plan.steps) {
    for (const planner::Touch& touch : planner::touches(step)) {
      if (touch.writes) result.written.insert(DryRun::address_of(*touch.buffer) >> 32);
    }
  }

  std::vector<Size>& meanings = result.meanings;
  for (const Size& factor : example.factors) {
    const size_t count = meanings.size();
    meanings.push_back(factor);
    for (size_t i = 0; i < count; ++i) meanings.push_back(meanings[i] * factor);
  }
  meanings.insert(meanings.end(), example.others.begin(), example.others.end());
  meanings.push_back(result.workgroups);
  return result;
}

// The formula that gives a word's value in both probes.
std::string formula_of(size_t word, const Probe& first, const Probe& second) {
  if (first.words[word] == second.words[word]) return std::to_string(first.words[word]);
  for (size_t i = 0; i < first.meanings.size(); ++i) {
    if (first.meanings[i].value == first.words[word] && second.meanings[i].value == second.words[word])
      return first.meanings[i].text;
  }
  fail("argument {} of {} has no known meaning: it is {} or {}", word, first.launch.source.name,
       first.words[word], second.words[word]);
}

std::vector<std::string> formulas_of(const Probe& first, const Probe& second) {
  std::vector<std::string> formulas = {"0", first.workgroups.text};
  const size_t direct = first.launch.arguments.size();
  formulas.resize(first.words.size());
  for (size_t word = 2; word < first.words.size(); ++word) {
    const auto buffer = first.buffers.find(first.words[word]);
    if (buffer == first.buffers.end()) {
      if (first.words[word] >> 16 == DryRun::kScratch >> 48)
        fail("{} uses a buffer without a name", first.launch.source.name);
      formulas[word] = formula_of(word, first, second);
      continue;
    }
    // The address of the words that did not fit may lie between an address's two.
    std::string& low = formulas[word == direct ? direct - 3 : word - 1];
    const std::string address = low == "0" ? buffer->second : buffer->second + " + " + low;
    low = fmt::format("low({})", address);
    formulas[word] = fmt::format("high({})", address);
  }
  return formulas;
}

std::vector<StandardBinding> bindings_of(const Probe& probe) {
  std::vector<StandardBinding> bindings;
  for (const uint32_t word : probe.words) {
    const auto buffer = probe.buffers.find(word);
    if (buffer == probe.buffers.end() ||
        std::ranges::count(bindings, buffer->second, &StandardBinding::buffer) > 0)
      continue;
    StandardBinding binding = {buffer->second, probe.written.contains(word)};
    for (int i = 0; i < std::ssize(probe.launch.bindings); ++i) {
      if (gpu::heap_of(probe.launch.bindings[i].address) == word) binding.slot = 1 + i;
    }
    bindings.push_back(binding);
  }
  return bindings;
}

StandardKernel describe(const Recipe& recipe, Language language, bool matrices) {
  const Capabilities capabilities =
      matrices ? gpu::matrix_capabilities(language) : gpu::baseline_capabilities(language);
  const Probe first = probe(recipe, capabilities, 0);
  const Probe second = probe(recipe, capabilities, 1);
  if (first.words.size() != second.words.size()) fail("the arguments of {} depend on its sizes", recipe.name);
  const std::vector<std::string> formulas = formulas_of(first, second);
  const auto more = formulas.begin() + std::ssize(first.launch.arguments);

  StandardKernel kernel = {.name = recipe.name,
                           .feature = std::string(matrices ? kMatrixFeature : ""),
                           .computes = recipe.computes,
                           .bindings = bindings_of(first),
                           .parameters = first.example.parameters,
                           .workgroups = first.workgroups.text,
                           .arguments = {formulas.begin(), more},
                           .more_arguments = {more, formulas.end()},
                           .shape = first.launch.shape,
                           .capabilities = capabilities,
                           .source = first.launch.source};
  for (const Example::NamedBuffer& buffer : first.example.buffers)
    kernel.buffers.emplace_back(buffer.name, buffer.layout);
  return kernel;
}

}  // namespace

std::string StandardKernel::entry() const {
  const bool named = capabilities.language == Language::Cuda || capabilities.language == Language::Metal;
  return named ? "rondo_" + name : "main";
}

std::vector<StandardKernel> standard_set(Language language, std::span<const std::string> only) {
  std::vector<Recipe> recipes = standard_recipes();
  for (const std::string& name : only) {
    if (std::ranges::count(recipes, name, &Recipe::name) > 0) continue;
    std::string known;
    for (const Recipe& recipe : recipes) known += (known.empty() ? "" : ", ") + recipe.name;
    fail("there is no kernel '{}'; the standard set has {}", name, known);
  }
  if (!only.empty())
    std::erase_if(recipes, [&](const Recipe& recipe) { return std::ranges::count(only, recipe.name) == 0; });

  std::vector<StandardKernel> kernels;
  for (const Recipe& recipe : recipes) kernels.push_back(describe(recipe, language, false));
  const int side = gpu::matrix_capabilities(language).matrix_shape[0];
  for (const Recipe& recipe : recipes) {
    if (recipe.matrix_side > 0 && side >= recipe.matrix_side)
      kernels.push_back(describe(recipe, language, true));
  }
  return kernels;
}

}  // namespace rondo::tools
