#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/fail.h"
#include "text/jinja/arguments.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace rondo::jinja {
namespace {

std::string reversed_bytes(std::string_view text) {
  charge_bytes(text.size());
  return {text.rbegin(), text.rend()};
}

std::string_view nonempty(const Value& separator) {
  if (separator.bytes().empty()) fail("cannot split at an empty separator");
  return separator.bytes();
}

bool ends_line(char32_t character) {
  return std::u32string_view(U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029").find(character) != npos;
}

bool wants_upper(Case wanted, bool first, char32_t previous) {
  switch (wanted) {
    case Case::Lower:
      return false;
    case Case::Upper:
      return true;
    case Case::Capitalized:
      return first;
    case Case::Title:
      return !is_upper(previous) && !is_lower(previous);
    case Case::FilterTitle:
      break;
  }
  return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != npos;
}

}  // namespace

Text strip(const Text& text, const Value& characters, Side side) {
  const std::string_view bytes = text.bytes();
  const auto strips = [&](size_t at) {
    charge(1);
    if (!given(characters)) return is_space(decode(bytes, at));
    return find_bytes(characters.bytes(), bytes.substr(at, next_character(bytes, at) - at)) != npos;
  };
  size_t begin = 0;
  size_t end = bytes.size();
  while (side != Side::Right && begin < end && strips(begin)) begin = next_character(bytes, begin);
  while (side != Side::Left && begin < end && strips(previous_character(bytes, end)))
    end = previous_character(bytes, end);
  return text.slice(begin, end);
}

Values split(const Text& text, const Value& separator, int64_t limit) {
  const std::string_view bytes = text.bytes();
  Values parts;
  if (given(separator)) {
    const std::string_view needle = nonempty(separator);
    size_t at = 0;
    for (size_t match = 0; limit != std::ssize(parts) && (match = find_bytes(bytes, needle, at)) != npos;
         at = match + needle.size())
      parts.emplace_back(text.slice(at, match));
    parts.emplace_back(text.slice(at, bytes.size()));
    return parts;
  }
  charge_bytes(bytes.size());
  for (size_t at = skip_spaces(bytes); at < bytes.size();) {
    size_t end = limit == std::ssize(parts) ? bytes.size() : at;
    while (end < bytes.size() && !is_space(decode(bytes, end))) end = next_character(bytes, end);
    parts.emplace_back(text.slice(at, end));
    at = skip_spaces(bytes, end);
  }
  return parts;
}

Values split_from_right(const Text& text, const Value& separator, int64_t limit) {
  const std::string_view bytes = text.bytes();
  Values parts;
  if (given(separator)) {
    const std::string haystack = reversed_bytes(bytes);
    const std::string needle = reversed_bytes(nonempty(separator));
    size_t at = 0;
    for (size_t match = 0; limit != std::ssize(parts) && (match = find_bytes(haystack, needle, at)) != npos;
         at = match + needle.size())
      parts.emplace_back(text.slice(bytes.size() - match, bytes.size() - at));
    parts.emplace_back(text.slice(0, bytes.size() - at));
  } else {
    charge_bytes(bytes.size());
    for (size_t end = size_without_spaces(bytes); end > 0;) {
      size_t at = limit == std::ssize(parts) ? 0 : end;
      while (at > 0 && !is_space(decode(bytes, previous_character(bytes, at))))
        at = previous_character(bytes, at);
      parts.emplace_back(text.slice(at, end));
      end = size_without_spaces(bytes.substr(0, at));
    }
  }
  std::reverse(parts.begin(), parts.end());
  return parts;
}

Values split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.bytes();
  Values lines;
  size_t begin = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t next = bytes.substr(at, 2) == "\r\n" ? at + 2 : next_character(bytes, at);
    if (ends_line(decode(bytes, at))) {
      lines.emplace_back(text.slice(begin, keep_ends ? next : at));
      begin = next;
    }
    at = next;
  }
  if (begin < bytes.size()) lines.emplace_back(text.slice(begin, bytes.size()));
  return lines;
}

Text join(const Text& separator, const Values& items) {
  charge(items.size());
  Text out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.append(separator);
    print(items[i], out);
  }
  return out;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit) {
  Text out;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t match = find_bytes(text.bytes(), old, from);
    if (match == npos) break;
    out.append(text, copied, match);
    out.append(replacement);
    copied = match + old.size();
    from = old.empty() ? next_character(text.bytes(), match) : copied;
  }
  out.append(text, copied, text.size());
  return out;
}

size_t find_last(std::string_view text, std::string_view needle) {
  const size_t match = find_bytes(reversed_bytes(text), reversed_bytes(needle));
  return match == npos ? npos : text.size() - match - needle.size();
}

Text change_case(const Text& text, Case wanted) {
  Text out;
  size_t copied = 0;
  char32_t previous = ' ';
  for (size_t at = 0; at < text.size(); at = next_character(text.bytes(), at)) {
    const char32_t character = decode(text.bytes(), at);
    const auto code = static_cast<utf8proc_int32_t>(character);
    const bool upper = wants_upper(wanted, at == 0, std::exchange(previous, character));
    const utf8proc_int32_t changed = upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
    if (changed == code) continue;
    out.append(text, copied, at);
    out.append(character == U'ß' ? "SS" : encode(changed), text.trusted_at(at));
    copied = next_character(text.bytes(), at);
  }
  out.append(text, copied, text.size());
  return out;
}

}  // namespace rondo::jinja
