#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_piece.h"

namespace rondo::jinja {

inline constexpr size_t npos = std::string_view::npos;

// Bytes that each remember whether they are trusted. Growing past kMaxTextBytes throws Error.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool trusted = true) { append(bytes, trusted); }

  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool trusted_at(size_t at) const;
  bool all_trusted() const { return flips_.empty(); }

  void append(std::string_view bytes, bool trusted = true);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  Text slice(size_t begin, size_t end) const;

  std::vector<TextPiece> pieces() const;

 private:
  // How many flips lie at or before `at`.
  size_t flips_through(size_t at) const;

  std::string bytes_;
  // Ascending offsets of the bytes at which trust changes, starting from trusted.
  std::vector<uint32_t> flips_;
};

// As string_view's `find`, but in linear time whatever the needle.
size_t find_bytes(std::string_view haystack, std::string_view needle, size_t from = 0);

}  // namespace rondo::jinja
