#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "text/jinja/text.h"
#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace rondo::jinja {
namespace {

// Longer symbols come before their prefixes.
constexpr std::string_view kSymbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*",
                                         "/",  "%",  "~",  "<",  ">",  "=",  ".", ":", "|",
                                         ",",  "(",  ")",  "[",  "]",  "{",  "}"};

// Every line ends in "\n" but the last, whose ending is dropped.
std::string normalize(std::string_view source) {
  source = utf8::without_mark(source);
  std::string text;
  for (size_t at = 0; at < source.size(); ++at)
    if (source.substr(at, 2) != "\r\n") text += source[at] == '\r' ? '\n' : source[at];
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      const size_t tag = find_tag(at_);
      read_data(tag);
      if (tag == source_.size()) break;
      if (source_[tag + 1] == '#') {
        read_comment();
      } else if (const size_t end = match_word_tag(tag, "raw"); end != npos) {
        read_raw(end);
      } else {
        read_tag(source_[tag + 1] == '%');
      }
    }
    add(Token::Kind::End, "");
    return std::move(tokens_);
  }

 private:
  char byte(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  bool has(size_t at, std::string_view text) const { return source_.substr(at).starts_with(text); }
  size_t after_sign(size_t at) const { return byte(at) == '-' || byte(at) == '+' ? at + 1 : at; }
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::count(source_.begin() + at_, source_.begin() + at, '\n'));
    at_ = at;
  }

  size_t find_tag(size_t at) const {
    for (; (at = source_.find('{', at)) != npos; ++at)
      if (byte(at + 1) == '{' || byte(at + 1) == '%' || byte(at + 1) == '#') return at;
    return source_.size();
  }

  // If the tag at `tag` is `{% word %}`, where its closing starts. Otherwise npos.
  size_t match_word_tag(size_t tag, std::string_view word) const {
    if (!has(tag, "{%")) return npos;
    const size_t start = skip_spaces(source_, after_sign(tag + 2));
    if (!has(start, word)) return npos;
    const size_t end = skip_spaces(source_, start + word.size());
    return has(after_sign(end), "%}") ? end : npos;
  }

  // The text before a tag, less the spaces which that tag removes.
  void read_data(size_t tag) {
    std::string_view data = source_.substr(at_, tag - at_);
    if (byte(tag + 2) == '-') {
      data = data.substr(0, size_without_spaces(data));
    } else if (tag < source_.size() && byte(tag + 1) != '{' && byte(tag + 2) != '+') {
      const size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_spaces(data, last_line) == data.size()) data = data.substr(0, last_line);
    }
    if (!data.empty()) add(Token::Kind::Data, data);
    move_to(tag);
  }

  // Passes a closing such as `-%}`, and the spaces that it removes.
  void close_tag(size_t closing, bool trim_newline) {
    size_t end = after_sign(closing) + 2;
    if (byte(closing) == '-') {
      end = skip_spaces(source_, end);
    } else if (trim_newline && byte(closing) != '+' && byte(end) == '\n') {
      ++end;
    }
    move_to(end);
  }

  void read_comment() {
    const size_t start = after_sign(at_ + 2);
    const size_t end = source_.find("#}", start);
    if (end == npos) fail_at(line_, "the comment is never closed");
    close_tag(end > start && after_sign(end - 1) == end ? end - 1 : end, true);
  }

  void read_raw(size_t closing) {
    close_tag(closing, false);
    for (size_t tag = find_tag(at_); tag < source_.size(); tag = find_tag(tag + 1)) {
      if (const size_t end = match_word_tag(tag, "endraw"); end != npos) {
        read_data(tag);
        return close_tag(end, true);
      }
    }
    fail_at(line_, "'raw' is never closed");
  }

  void read_tag(bool is_block) {
    const int first_line = line_;
    const std::string_view opening = source_.substr(at_, 2);
    const std::string_view closing = is_block ? "%}" : "}}";
    add(is_block ? Token::Kind::BlockBegin : Token::Kind::OutputBegin, opening);
    move_to(after_sign(at_ + 2));
    open_braces_ = 0;
    while (true) {
      move_to(skip_spaces(source_, at_));
      if (at_ == source_.size()) fail_at(first_line, fmt::format("'{}' is never closed", opening));
      if (open_braces_ == 0 && has(after_sign(at_), closing)) break;
      read_token();
    }
    add(is_block ? Token::Kind::BlockEnd : Token::Kind::OutputEnd, closing);
    close_tag(at_, is_block);
  }

  void read_token() {
    if (is_decimal(byte(at_))) return read_number();
    if (byte(at_) == '"' || byte(at_) == '\'') return read_string();
    size_t end = at_;
    while (end < source_.size() &&
           (byte(end) == '_' || is_decimal(byte(end)) || is_alpha(decode(source_, end))))
      end = next_character(source_, end);
    if (end > at_) {
      add(Token::Kind::Name, source_.substr(at_, end - at_));
      return move_to(end);
    }
    for (const std::string_view symbol : kSymbols) {
      if (!has(at_, symbol)) continue;
      if (symbol == "{") ++open_braces_;
      if (symbol == "}" && --open_braces_ < 0) break;
      add(Token::Kind::Symbol, symbol);
      return move_to(at_ + symbol.size());
    }
    fail_at(line_, fmt::format("unexpected character '{}'", encode(decode(source_, at_))));
  }

  size_t skip_digits(size_t at) const {
    while (is_decimal(byte(at)) || (byte(at) == '_' && is_decimal(byte(at + 1)))) ++at;
    return at;
  }

  void read_number() {
    const size_t whole_end = skip_digits(at_);
    size_t end = whole_end;
    if (source_[at_ - 1] != '.') {  // `rows.0.1` is two subscripts.
      if (byte(end) == '.' && is_decimal(byte(end + 1))) end = skip_digits(end + 1);
      if ((byte(end) == 'e' || byte(end) == 'E') && is_decimal(byte(after_sign(end + 1))))
        end = skip_digits(after_sign(end + 1));
    }
    add(end == whole_end ? Token::Kind::Integer : Token::Kind::Float, source_.substr(at_, end - at_));
    std::erase(tokens_.back().text, '_');
    move_to(end);
  }

  void read_string() {
    std::string text;
    size_t at = at_ + 1;
    while (at < source_.size() && source_[at] != source_[at_]) {
      if (source_[at] == '\\' && at + 1 < source_.size()) {
        at = read_escape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    if (at == source_.size()) fail_at(line_, "the string is never closed");
    add(Token::Kind::String, text);
    move_to(at + 1);
  }

  // Appends Python's meaning of the escape whose letter is at `at`, and returns its end.
  size_t read_escape(size_t at, std::string& text) const {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = source_[at];
    if (letter == '\n') return at + 1;
    if (const size_t index = kLetters.find(letter); index != npos) {
      text += kMeanings[index];
      return at + 1;
    }
    const bool octal = letter >= '0' && letter <= '7';
    const size_t hex_form = std::string_view("xuU").find(letter);
    if (!octal && hex_form == npos) {
      text += '\\';
      return at;
    }
    const size_t start = octal ? at : at + 1;
    const size_t width = octal ? 3 : size_t{2} << hex_form;
    const std::string_view digits = source_.substr(start, width);
    uint32_t code = 0;
    const size_t read =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr -
        digits.data();
    if ((!octal && read != width) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
      fail_at(line_, fmt::format("the escape '\\{}' does not spell a character", letter));
    text += encode(code);
    return start + read;
  }

  std::string_view source_;
  size_t at_ = 0;
  int line_ = 1;
  // Inside a dict, `}}` closes no tag.
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source) { return Lexer(normalize(source)).run(); }

void fail_at(int line, std::string_view message) { fail("chat template, line {}: {}", line, message); }

}  // namespace rondo::jinja
