#pragma once

#include <string>
#include <string_view>

#include "server/http/message.h"

// Answers are formatted directly, since one is written for each token.
namespace rondo::server::openai {

// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);
// [104,105]
std::string json_bytes(std::string_view bytes);

// Adds to the items of an array or the members of an object, which have no brackets yet.
void append_item(std::string& items, std::string_view item);

Response json_response(std::string body, int status = 200);

// `prefix`, then random letters and digits.
std::string random_id(std::string_view prefix, size_t length = 24);

}  // namespace rondo::server::openai
