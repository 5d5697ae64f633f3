#include "plan/chains.h"

#include "plan/stages.h"

namespace rondo::planner {

std::vector<int> find_overwriters(const FlatGraph& flat) {
  // With fewer versions to read, a copy of each may cost less than a step for each read.
  constexpr int kLeastReadVersions = 8;
  const int count = static_cast<int>(flat.values.size());
  const std::vector<bool> live = find_live(flat);
  std::vector<int> overwriters(count, kNone);
  std::vector<int> chain(count);  // Its first version.
  std::vector<bool> is_read(count);
  for (int v = 0; v < count; ++v) {
    const Value& value = flat.values[v];
    chain[v] = v;
    if (!live[v]) continue;
    if (value.kind == Value::Kind::View || value.kind == Value::Kind::Gather) is_read[value.inputs[0]] = true;
    if (value.kind != Value::Kind::Update || value.base == kNone) continue;
    chain[v] = chain[value.base];
    if (overwriters[value.base] == kNone) overwriters[value.base] = v;
  }

  std::vector<int> read_versions(count);  // For each chain.
  for (int v = 0; v < count; ++v) {
    if (is_read[v] && overwriters[v] != kNone) ++read_versions[chain[v]];
  }
  for (int v = 0; v < count; ++v) {
    if (read_versions[chain[v]] < kLeastReadVersions) overwriters[v] = kNone;
  }
  return overwriters;
}

}  // namespace rondo::planner
