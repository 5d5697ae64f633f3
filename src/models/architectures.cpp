#include "models/architectures.h"

#include <algorithm>
#include <set>

#include "base/fail.h"

namespace rondo {

const Architecture& find_architecture(std::string_view name, Architecture::Names Architecture::*names,
                                      const std::string& origin) {
  std::set<std::string_view> known;
  for (const Architecture* architecture :
       {&kBitNet, &kGemma3, &kGpt2, &kGptOss, &kGranite, &kLfm2, &kLfm2Moe, &kLlama, &kMistral, &kPhi3,
        &kQwen2, &kQwen3, &kQwen35, &kQwen3Moe}) {
    const Architecture::Names& own = architecture->*names;
    if (std::ranges::count(own, name) > 0) return *architecture;
    known.insert(own.begin(), own.end());
  }
  std::string supported;
  for (const std::string_view other : known) supported.append(supported.empty() ? "" : ", ").append(other);
  fail(
      "{}: the architecture '{:.60}' is not supported; these are: {}; and only to run a prompt, t5; and only "
      "to embed, bert",
      origin, name, supported);
}

}  // namespace rondo
