#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/reply/scanner.h"

namespace rondo::reply {

// Reads one value, in JSON or with Python's quotes and keywords, and emits it as arguments in JSON. What it
// has emitted is always the start of a valid value, and valid JSON stays as it is.
class LiteralReader {
 public:
  Progress read(Scanner& in);

 private:
  enum class Expecting : uint8_t { Value, Key, Colon, Comma, Text };

  // Each reads a little, and gives Done if it did.
  Progress read_value(Scanner& in);
  Progress read_word(Scanner& in);
  Progress read_text(Scanner& in);
  static Progress read_escape(Scanner& in);
  Progress read_punctuation(Scanner& in);

  Expecting expecting_ = Expecting::Value;
  std::string closers_;  // Of the open lists and objects.
  bool just_opened_ = false;
  bool in_key_ = false;
  char quote_ = '"';
};

}  // namespace rondo::reply
