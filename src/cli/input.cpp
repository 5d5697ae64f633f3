#include "cli/input.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo::cli {

std::string read_standard_input() {
  constexpr size_t kMaxMebibytes = 64;
  std::string text;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(stdin) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stdin));
    if (std::ferror(stdin) != 0) fail("cannot read standard input: {}", std::strerror(errno));
    if (text.size() > kMaxMebibytes << 20)
      fail("standard input is longer than the limit of {} MiB", kMaxMebibytes);
  }
  return text;
}

std::string normalize_text(std::string_view text) {
  text = utf8::without_mark(text);
  std::string result;
  for (size_t at = 0; at < text.size(); ++at)
    if (text.substr(at, 2) != "\r\n") result += text[at];
  return result;
}

}  // namespace rondo::cli
