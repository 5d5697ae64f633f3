#include "models/architectures.h"

#include <map>

#include "base/fail.h"

namespace rondo {

const Architecture& find_architecture(std::string_view name, const std::string& origin) {
  static const std::map<std::string_view, Architecture> kArchitectures = {
      {"llama", {"llama", build_llama}},
      {"mistral", {"llama", build_llama}},
      {"qwen2", {"qwen2", build_qwen2}},
      {"qwen3", {"qwen3", build_qwen3}},
  };
  if (const auto found = kArchitectures.find(name); found != kArchitectures.end()) return found->second;

  std::string supported;
  for (const auto& [known, _] : kArchitectures) supported.append(supported.empty() ? "" : ", ").append(known);
  fail("{}: the architecture '{:.60}' is not supported; these are: {}", origin, name, supported);
}

}  // namespace rondo
