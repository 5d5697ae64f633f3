#pragma once

#include <string>
#include <string_view>

namespace rondo {

// Text that remembers which of its bytes a user wrote.
struct MarkedText {
  static constexpr char kTrusted = 't';
  static constexpr char kUntrusted = 'u';

  std::string text;
  std::string marks;  // One for each byte.

  void append(std::string_view more, bool trusted) {
    text += more;
    marks.append(more.size(), trusted ? kTrusted : kUntrusted);
  }
  void append(const MarkedText& source, size_t begin, size_t end) {
    text.append(source.text, begin, end - begin);
    marks.append(source.marks, begin, end - begin);
  }
  bool trusted(size_t begin, size_t end) const {
    return std::string_view(marks).substr(begin, end - begin).find(kUntrusted) == std::string_view::npos;
  }
};

}  // namespace rondo
