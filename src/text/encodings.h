#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

// How bytes are spelled inside JSON and URLs.
namespace rondo {

// `text` as it stands between the quotes of a JSON string, with only the escapes that JSON requires.
std::string json_escaped(std::string_view text);
std::string json_quoted(std::string_view text);

std::string encode_base64(std::span<const std::byte> bytes);
// `name` is for the error.
std::string decode_base64(std::string_view text, std::string_view name);

// A '%' stays itself unless two hexadecimal digits follow.
std::string percent_decoded(std::string_view text);

}  // namespace rondo
