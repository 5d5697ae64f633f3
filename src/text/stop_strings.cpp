#include "text/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo {

StopStrings::Search::Search(std::string stop) : needle(std::move(stop)), border(needle.size()) {
  for (size_t i = 1; i < needle.size(); ++i) {
    advance(needle[i]);
    border[i] = matched;
  }
  matched = 0;
}

void StopStrings::Search::advance(char byte) {
  while (matched > 0 && needle[matched] != byte) matched = border[matched - 1];
  if (needle[matched] == byte) ++matched;
}

StopStrings::StopStrings(const std::vector<std::string>& stops) {
  for (const std::string& stop : stops) {
    if (stop.empty()) fail("a stop string is empty");
    utf8::require_valid(stop, "a stop string");
    searches_.emplace_back(stop);
  }
}

std::string StopStrings::push(std::string_view text) {
  if (stopped_) return {};
  for (const char byte : text) {
    buffer_ += byte;
    size_t found = 0;
    for (Search& search : searches_) {
      search.advance(byte);
      if (search.matched == search.needle.size()) found = std::max(found, search.matched);
    }
    if (found > 0) {
      stopped_ = true;
      return release(found);
    }
  }
  size_t withheld = 0;
  for (const Search& search : searches_) withheld = std::max(withheld, search.matched);
  return release(withheld);
}

std::string StopStrings::finish() {
  for (Search& search : searches_) search.matched = 0;
  return stopped_ ? std::string() : release(0);
}

std::string StopStrings::release(size_t withheld) {
  const size_t end = buffer_.size() - withheld;
  std::string text = buffer_.substr(sent_, end - sent_);
  sent_ = end;
  // Moving the withheld bytes only once as many have been sent keeps the cost linear.
  if (sent_ >= withheld) buffer_.erase(0, std::exchange(sent_, 0));
  return text;
}

}  // namespace rondo
