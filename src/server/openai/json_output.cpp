#include "server/openai/json_output.h"

#include <fmt/core.h>

#include <random>
#include <utility>

#include "text/encodings.h"
#include "text/utf8.h"

namespace rondo::server::openai {

std::string json_string(std::string_view text) {
  std::string valid;
  utf8::append_lossy(valid, text, false);
  const std::string escaped = json_escaped(valid);
  std::string json = "\"";
  for (std::string_view rest = escaped; !rest.empty();) {
    const std::string_view character = rest.substr(0, utf8::length(rest[0]));
    rest.remove_prefix(character.size());
    // Some clients end a stream's lines at these three too.
    if (character == "\u0085" || character == "\u2028" || character == "\u2029") {
      json += fmt::format("\\u{:04x}", static_cast<uint32_t>(utf8::scan(character).first));
    } else {
      json += character;
    }
  }
  return json += '"';
}

std::string json_bytes(std::string_view bytes) {
  std::string items;
  for (const char byte : bytes) append_item(items, std::to_string(static_cast<unsigned char>(byte)));
  return '[' + items + ']';
}

void append_item(std::string& items, std::string_view item) {
  if (!items.empty()) items += ',';
  items += item;
}

Response json_response(std::string body, int status) {
  return {.status = status, .type = "application/json", .body = std::move(body)};
}

std::string random_id(std::string_view prefix, size_t length) {
  constexpr std::string_view kAlphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  thread_local std::mt19937_64 random = [] {
    std::random_device entropy;
    return std::mt19937_64(uint64_t{entropy()} << 32 | entropy());
  }();
  std::string id(prefix);
  for (size_t i = 0; i < length; ++i) id += kAlphabet[random() % kAlphabet.size()];
  return id;
}

}  // namespace rondo::server::openai
