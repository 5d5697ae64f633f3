#include "sphere/language/source.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "sphere/language/budget.h"
#include "text/utf8.h"

namespace rondo::sphere {
namespace {

// The line, and below it a mark under the characters from `column`. A long line is cut around them.
std::string marked_line(std::string_view text, int64_t line, int64_t column, int64_t length) {
  constexpr int64_t kWidth = 160;
  for (int64_t i = 1; i < line && !text.empty(); ++i)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  text = text.substr(0, text.find_first_of("\r\n"));

  const int64_t first = column > kWidth ? column - kWidth / 2 : 1;
  std::string shown = first > 1 ? "..." : "";
  std::string mark(shown.size(), ' ');
  for (int64_t at = 1; !text.empty() && at <= first + kWidth; ++at) {
    const std::string_view character = language::first_character(text);
    text.remove_prefix(character.size());
    if (at < first) continue;
    const bool is_tab = character == "\t";
    shown += static_cast<uint8_t>(character[0]) < ' ' && !is_tab ? "?" : character;
    if (at < column) mark += is_tab ? '\t' : ' ';
  }
  mark += '^';
  mark.append(std::clamp<int64_t>(length - 1, 0, first + kWidth - column), '~');
  return fmt::format("  {}{}\n  {}", shown, text.empty() ? "" : "...", mark);
}

}  // namespace

Source Source::read(const std::string& path) {
  // One byte past the limit is enough to refuse the file, even if it never ends.
  const File file(path, File::Mode::Read);
  std::string text(language::kMostFileBytes + 1, '\0');
  size_t size = 0;
  while (const size_t more = file.read(std::span(text).subspan(size))) size += more;
  text.resize(size);
  return language::cleaned({path, std::move(text)});
}

SourceError::SourceError(const Source& source, int64_t at_line, int64_t at_column, int64_t characters,
                         std::string why)
    : Error(fmt::format("{}:{}:{}: {}\n{}", source.name, at_line, at_column, why,
                        marked_line(source.text, at_line, at_column, characters))),
      name(source.name),
      line(at_line),
      column(at_column),
      length(characters),
      reason(std::move(why)) {}

namespace language {

std::string_view first_character(std::string_view text) {
  const utf8::Sequence first = utf8::scan(text);
  return text.substr(0, first.state == utf8::Sequence::Valid ? first.size : 1);
}

Source cleaned(Source source) {
  std::string_view rest = source.text;
  if (rest.size() > kMostFileBytes)
    fail("{}: the file passes the limit of {} bytes", source.name, kMostFileBytes);
  if (rest.starts_with("\xFF\xFE") || rest.starts_with("\xFE\xFF"))
    fail("{}: the file is in UTF-16; save it as UTF-8", source.name);
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);

  std::string text;
  while (!rest.empty()) {
    const std::string_view character = first_character(rest);
    rest.remove_prefix(character.size());
    const auto byte = static_cast<uint8_t>(character[0]);
    if (byte == '\r') {
      if (!rest.starts_with('\n')) text += '\n';
    } else if (byte >= 0x80 && character.size() == 1) {
      text += {static_cast<char>(0xC0 | byte >> 6), static_cast<char>(0x80 | (byte & 0x3F))};
    } else {
      text += character;
    }
  }
  return {std::move(source.name), std::move(text)};
}

int64_t column_of(const Source& source, const Span& span) {
  const std::string_view before = std::string_view(source.text).substr(0, span.begin);
  return 1 + utf8::count(before.substr(before.rfind('\n') + 1));
}

void fail_at(const Source& source, const Span& span, std::string reason) {
  const std::string_view marked = std::string_view(source.text).substr(span.begin, span.end - span.begin);
  throw SourceError(source, span.line, column_of(source, span),
                    std::max<int64_t>(1, utf8::count(marked.substr(0, marked.find('\n')))),
                    std::move(reason));
}

}  // namespace language
}  // namespace rondo::sphere
