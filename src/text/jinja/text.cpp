#include "text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "text/jinja/limits.h"

namespace rondo::jinja {

size_t Text::flips_through(size_t at) const {
  return std::upper_bound(flips_.begin(), flips_.end(), at) - flips_.begin();
}

bool Text::trusted_at(size_t at) const { return flips_through(at) % 2 == 0; }

void Text::append(std::string_view bytes, bool trusted) {
  if (bytes.empty()) return;
  if (size() + bytes.size() > kMaxTextBytes) fail("text is longer than the limit of {} bytes", kMaxTextBytes);
  charge_bytes(bytes.size());
  if (trusted != (flips_.size() % 2 == 0)) flips_.push_back(static_cast<uint32_t>(size()));
  bytes_ += bytes;
}

void Text::append(const Text& other, size_t begin, size_t end) {
  for (size_t flip = other.flips_through(begin); begin < end; ++flip) {
    const size_t stop = flip < other.flips_.size() ? std::min<size_t>(other.flips_[flip], end) : end;
    append(other.bytes().substr(begin, stop - begin), flip % 2 == 0);
    begin = stop;
  }
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

std::vector<TextPiece> Text::pieces() const {
  std::vector<TextPiece> result;
  size_t begin = 0;
  for (size_t flip = 0; flip <= flips_.size(); ++flip) {
    const size_t end = flip < flips_.size() ? flips_[flip] : size();
    if (end > begin) result.push_back({bytes_.substr(begin, end - begin), flip % 2 == 0});
    begin = end;
  }
  return result;
}

size_t find_bytes(std::string_view haystack, std::string_view needle, size_t from) {
  if (from > haystack.size()) return std::string_view::npos;
  if (needle.empty()) return from;
  const void* match = memmem(haystack.data() + from, haystack.size() - from, needle.data(), needle.size());
  const size_t at =
      match != nullptr ? static_cast<const char*>(match) - haystack.data() : std::string_view::npos;
  charge_bytes(std::min(at, haystack.size()) - from + needle.size());
  return at;
}

}  // namespace rondo::jinja
