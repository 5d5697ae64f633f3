#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "sphere/language/source.h"

namespace rondo::sphere::language {

struct Token {
  enum class Kind : uint8_t { Name, Keyword, Number, Text, Symbol, LineEnd, FileEnd };

  Kind kind = Kind::FileEnd;
  std::string_view text;  // Within the source. A Text has its quotes.
  Span span;
  bool follows_blank = false;  // In a matrix, blanks separate elements.
  double number = 0;
};

struct Tokens {
  std::vector<Token> tokens;  // The last is a FileEnd.
  std::vector<Span> pragmas;  // What follows `%#` in comments.
};

Tokens tokenize(const Source& source);

// The length of the name that starts `text`, or 0.
size_t name_length(std::string_view text);

}  // namespace rondo::sphere::language
