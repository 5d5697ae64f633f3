#include "cpu/instruction_sets.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>

#include "base/fail.h"
#include "base/system.h"

namespace rondo::cpu {

namespace avx512 {
extern const Routines kRoutines;
}
namespace avx2 {
extern const Routines kRoutines;
}
namespace baseline {
extern const Routines kRoutines;
}

std::string processor_name() {
#ifdef __x86_64__
  std::array<unsigned, 13> brand = {};  // Three leaves of text, and a terminator.
  for (size_t leaf = 0; leaf < 3; ++leaf) {
    unsigned* words = &brand[4 * leaf];
    __get_cpuid(0x80000002 + leaf, words, words + 1, words + 2, words + 3);
  }
  std::string name = reinterpret_cast<const char*>(brand.data());
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
#else
  return "AArch64 processor";
#endif
}

std::vector<const Routines*> instruction_sets() {
  std::vector<const Routines*> sets;
#ifdef __x86_64__
  if (!__builtin_cpu_supports("ssse3")) return sets;
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512::kRoutines);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    sets.push_back(&avx2::kRoutines);
  }
#endif
  sets.push_back(&baseline::kRoutines);
  return sets;
}

const Routines& chosen_instruction_set() {
  const std::vector<const Routines*> sets = instruction_sets();
  if (sets.empty()) fail("this processor lacks SSSE3, which the CPU back end needs");
  const auto wanted = environment("RONDO_CPU");
  std::string names;
  for (const Routines* set : sets) {
    if (!wanted || *wanted == set->name) return *set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set->name);
  }
  fail("RONDO_CPU is '{}', but this processor runs: {}", wanted.value_or(""), names);
}

}  // namespace rondo::cpu
