#include "text/reply/literal.h"

#include <fmt/core.h>

#include <utility>

#include "text/encodings.h"

namespace rondo::reply {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

bool is_json_number(std::string_view word) {
  Lookahead in(word, true);
  in.take_here("-");
  if (!in.take_here("0") && in.take_while(kDecimalDigits).empty()) return false;
  if (in.take_here(".") && in.take_while(kDecimalDigits).empty()) return false;
  if (in.take_here("e") || in.take_here("E")) {
    if (!in.take_here("+")) in.take_here("-");
    if (in.take_while(kDecimalDigits).empty()) return false;
  }
  return in.taken() == word.size();
}

Progress replace(Scanner& in, size_t bytes, std::string_view json) {
  in.emit(Kind::Arguments, json);
  in.drop(bytes);
  return Progress::Done;
}

}  // namespace

Progress LiteralReader::read(Scanner& in) {
  while (expecting_ != Expecting::Comma || !closers_.empty()) {
    if (expecting_ != Expecting::Text) {
      in.hold_blanks();
      closers_.empty() ? in.drop(0) : in.pass(Kind::Arguments, 0);
    }
    if (in.rest().empty()) return in.ended() ? Progress::Malformed : Progress::Waiting;
    const Progress progress = expecting_ == Expecting::Text ? read_text(in) : read_punctuation(in);
    if (progress != Progress::Done) return progress;
  }
  return Progress::Done;
}

Progress LiteralReader::read_punctuation(Scanner& in) {
  const char next = in.rest()[0];
  const bool may_close = std::exchange(just_opened_, false) || expecting_ == Expecting::Comma;
  if (may_close && next == closers_.back()) {
    closers_.pop_back();
    expecting_ = Expecting::Comma;
  } else if (expecting_ == Expecting::Comma && next == ',') {
    expecting_ = closers_.back() == '}' ? Expecting::Key : Expecting::Value;
  } else if (expecting_ == Expecting::Colon && next == ':') {
    expecting_ = Expecting::Value;
  } else if ((expecting_ == Expecting::Key || expecting_ == Expecting::Value) &&
             (next == '"' || next == '\'')) {
    in_key_ = std::exchange(expecting_, Expecting::Text) == Expecting::Key;
    quote_ = next;
    return replace(in, 1, "\"");
  } else {
    return expecting_ == Expecting::Value ? read_value(in) : Progress::Malformed;
  }
  in.pass(Kind::Arguments, 1);
  return Progress::Done;
}

Progress LiteralReader::read_value(Scanner& in) {
  const char next = in.rest()[0];
  if (next != '{' && next != '[') return read_word(in);
  closers_ += next == '{' ? '}' : ']';
  if (next == '{') expecting_ = Expecting::Key;
  just_opened_ = true;
  in.pass(Kind::Arguments, 1);
  return Progress::Done;
}

Progress LiteralReader::read_word(Scanner& in) {
  Lookahead ahead = in.look();
  std::string_view json;
  if (ahead.take_here("true") || ahead.take_here("True")) {
    json = "true";
  } else if (ahead.take_here("false") || ahead.take_here("False")) {
    json = "false";
  } else if (ahead.take_here("null") || ahead.take_here("None")) {
    json = "null";
  } else {
    json = ahead.take_while("0123456789+-.eE");
    if (ahead.starved() || !is_json_number(json)) return ahead.failure();
  }
  expecting_ = Expecting::Comma;
  return replace(in, ahead.taken(), json);
}

Progress LiteralReader::read_text(Scanner& in) {
  const std::string_view rest = in.rest();
  if (rest[0] == '\\') return read_escape(in);
  if (rest[0] == quote_) {
    expecting_ = in_key_ ? Expecting::Colon : Expecting::Comma;
    return replace(in, 1, "\"");
  }
  const std::string_view plain = rest.substr(0, rest.find_first_of(std::string{'\\', quote_}));
  return replace(in, plain.size(), json_escaped(plain));
}

Progress LiteralReader::read_escape(Scanner& in) {
  const std::string_view rest = in.rest();
  const char letter = rest.size() > 1 ? rest[1] : '\0';
  const size_t digits = letter == 'u' ? 4 : letter == 'x' ? 2 : 0;
  const std::string_view escape = rest.substr(0, 2 + digits);
  if (escape.find_first_not_of("0123456789abcdefABCDEF", 2) == std::string_view::npos) {
    if (escape.size() < 2 + digits) return in.ended() ? Progress::Malformed : Progress::Waiting;
    if (letter == '\'') return replace(in, 2, "'");
    if (letter == 'x') return replace(in, 4, fmt::format("\\u00{}", escape.substr(2)));
    if (std::string_view("\"\\/bfnrtu").find(letter) != std::string_view::npos)
      return replace(in, escape.size(), escape);
  }
  return replace(in, 1, "\\\\");  // As in Python, where "\d" keeps its backslash.
}

}  // namespace rondo::reply
