#pragma once

#include <string>
#include <string_view>

namespace rondo::cli {

// All of it, byte for byte. Throws Error past 64 MiB.
std::string read_standard_input();

// Without a byte order mark, and with "\n" for "\r\n".
std::string normalize_text(std::string_view text);

}  // namespace rondo::cli
