#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::jinja {

struct Token {
  enum class Kind : uint8_t {
    Data,
    OutputBegin,
    OutputEnd,
    BlockBegin,
    BlockEnd,
    Name,
    String,
    Integer,
    Float,
    Symbol,
    End
  };

  Kind kind;
  // Data is trimmed, a string has its escapes decoded, and a number has no underscores.
  std::string text;
  int line;
};

// Splits a template as Jinja2 does with `trim_blocks` and `lstrip_blocks`. The last token is End.
std::vector<Token> lex(std::string_view source);

// Throws Error, saying where.
[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace rondo::jinja
