#include "tensor/variants.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/fail.h"
#include "rondo/kernel.h"

namespace rondo {
namespace {

struct RegisteredVariant {
  std::string operation, where;
  TensorFunction function;
};

struct VariantRegistry {
  std::mutex mutex;
  std::set<std::string> operations = {"abs",       "cos",        "erf",    "exp",     "gelu",
                                      "gelu_tanh", "layer_norm", "linear", "log",     "log_softmax",
                                      "relu",      "rms_norm",   "rsqrt",  "sigmoid", "silu",
                                      "sin",       "softmax",    "sqrt",   "tanh"};
  std::map<int64_t, std::shared_ptr<const RegisteredVariant>, std::greater<>> variants;  // The latest first.
  int64_t last_id = 0;
};

VariantRegistry& variant_registry() {
  static VariantRegistry registry;
  return registry;
}

std::atomic<int> variant_count = 0;

// Inside a variant, its operation is the generic one.
thread_local std::vector<std::string_view> operations_being_varied;

class Varying {
 public:
  explicit Varying(std::string_view op) { operations_being_varied.push_back(op); }
  ~Varying() { operations_being_varied.pop_back(); }
  Varying(const Varying&) = delete;
  Varying& operator=(const Varying&) = delete;
};

bool names_this_device(const std::string& where, const DeviceInfo& device) {
  return where == device.id || where == device.id.substr(0, device.id.find(':')) ||
         std::ranges::count(device.features, where) > 0 || device.name.find(where) != std::string::npos;
}

std::vector<std::shared_ptr<const RegisteredVariant>> variants_for(std::string_view op,
                                                                   const DeviceInfo& device) {
  std::vector<std::shared_ptr<const RegisteredVariant>> found;
  const std::scoped_lock lock(variant_registry().mutex);
  for (const auto& [id, variant] : variant_registry().variants) {
    if (variant->operation == op && names_this_device(variant->where, device)) found.push_back(variant);
  }
  return found;
}

}  // namespace

void declare_variable_operation(const std::string& name) {
  const std::scoped_lock lock(variant_registry().mutex);
  variant_registry().operations.insert(name);
}

bool any_variants() { return variant_count > 0; }

std::vector<Tensor> run_variant(std::string_view op, const std::vector<Tensor>& inputs,
                                const std::vector<Tensor>& like) {
  if (std::ranges::count(operations_being_varied, op) > 0) return {};
  const Varying varying(op);
  for (const auto& variant : variants_for(op, inputs[0].device().info())) {
    std::vector<Tensor> results = variant->function(inputs);
    if (results.empty()) continue;
    if (results.size() != like.size())
      fail("{}: the variant for {} gave {} results, not {}", op, variant->where, results.size(), like.size());
    for (size_t i = 0; i < like.size(); ++i) {
      if (results[i].shape() != like[i].shape() || results[i].device() != like[i].device()) {
        fail("{}: the variant for {} gave {} on {}, not {} on {}", op, variant->where,
             to_string(results[i].shape()), results[i].device().info().id, to_string(like[i].shape()),
             like[i].device().info().id);
      }
      results[i] = results[i].to(like[i].dtype()).clone();
    }
    return results;
  }
  return {};
}

KernelVariant::KernelVariant(std::string operation, std::string where, TensorFunction function) {
  VariantRegistry& registry = variant_registry();
  const std::scoped_lock lock(registry.mutex);
  if (!registry.operations.contains(operation)) {
    std::string known;
    for (const std::string& other : registry.operations) known += (known.empty() ? "" : ", ") + other;
    fail("'{}' cannot have variants; these can: {}", operation, known);
  }
  if (where.empty() || !function) fail("{}: a variant needs a device and a function", operation);
  id_ = ++registry.last_id;
  registry.variants[id_] = std::make_shared<RegisteredVariant>(
      RegisteredVariant{std::move(operation), std::move(where), std::move(function)});
  ++variant_count;
}

KernelVariant::~KernelVariant() {
  // The function may hold other variants, so it outlives the lock.
  const auto removed = [&] {
    const std::scoped_lock lock(variant_registry().mutex);
    return variant_registry().variants.extract(id_);
  }();
  --variant_count;
}

}  // namespace rondo
