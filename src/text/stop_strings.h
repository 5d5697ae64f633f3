#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// Cuts streamed text before the first stop string to be completed, however the text is divided. Text that may
// begin a stop string is withheld until that is settled. Whole UTF-8 characters in give whole characters out.
class StopStrings {
 public:
  // Throws if a string is empty or is not UTF-8.
  explicit StopStrings(const std::vector<std::string>& stops = {});

  // The text that is now safe to send. Nothing, once stopped.
  std::string push(std::string_view text);
  // At the end of the stream: what was still withheld.
  std::string finish();

  bool stopped() const { return stopped_; }

 private:
  // A Knuth-Morris-Pratt search for one string.
  struct Search {
    explicit Search(std::string stop);
    void advance(char byte);

    std::string needle;
    std::vector<size_t> border;  // [i]: the longest proper prefix of needle[0..i] that also ends it.
    size_t matched = 0;
  };

  std::string release(size_t withheld);

  std::vector<Search> searches_;
  std::string buffer_;
  size_t sent_ = 0;  // Bytes of buffer_ already returned.
  bool stopped_ = false;
};

}  // namespace rondo
