#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "rondo/sphere_model.h"

namespace rondo::sphere::language {

// Bytes [begin, end) of a cleaned source, which start on `line`.
struct Span {
  size_t begin = 0;
  size_t end = 0;
  int line = 1;
};

// As UTF-8 with line feeds and no byte-order mark. Bytes that are not UTF-8 are read as Latin-1.
Source cleaned(Source source);

// The character that starts `text`, which is not empty. It is one byte long where `text` is not UTF-8.
std::string_view first_character(std::string_view text);

// In characters, from 1.
int64_t column_of(const Source& source, const Span& span);

// Throws SourceError.
[[noreturn]] void fail_at(const Source& source, const Span& span, std::string reason);

}  // namespace rondo::sphere::language
