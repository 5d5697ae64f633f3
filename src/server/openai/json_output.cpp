#include "server/openai/json_output.h"

#include <random>
#include <utility>

#include <nlohmann/json.hpp>

namespace rondo::server::openai {

// In ASCII, since some clients end a stream's lines at U+0085, U+2028 and U+2029 too.
std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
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
