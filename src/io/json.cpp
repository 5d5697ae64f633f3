#include "io/json.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"

namespace rondo::io {
namespace {

constexpr int kMaxDepth = 128;
constexpr size_t kMaxReasonLength = 200;

// The parser itself does not recurse, but copying, printing and our own walks do. Its callback could count
// levels too, at a cost quadratic in the length of an array of objects.
bool is_too_deep(std::string_view text) {
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      quoted = !quoted;
    else if (!quoted && (text[i] == '[' || text[i] == '{'))
      ++depth;
    else if (!quoted && (text[i] == ']' || text[i] == '}'))
      --depth;
  }
  return depth > kMaxDepth;
}

}  // namespace

nlohmann::json parse_json(std::string_view text, std::string_view origin) {
  if (is_too_deep(text)) fail("{} is nested more than {} deep", origin, kMaxDepth);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // Leaves out the library's error code, and the bytes it last read, which may be many and need not be
    // text.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail("{} is not valid JSON: {}", origin,
         reason.substr(0, std::min(reason.find("; last read"), kMaxReasonLength)));
  }
}

nlohmann::json read_json(const std::string& path) { return parse_json(read_file(path), path); }

}  // namespace rondo::io
