#pragma once

#include <functional>
#include <string_view>
#include <variant>
#include <vector>

#include "text/regex.h"

namespace rondo {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// What BERT counts as punctuation, for use between a pattern's brackets.
constexpr std::string_view kPunctuationClass = R"(\p{P}!-/:-@\[-`{-~)";

// Splits text into words, across which nothing merges. Each step works on every piece of the one before.
struct PreTokenizer {
  struct Split {
    // What becomes of a match.
    enum class Behavior { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };

    Regex pattern;
    Behavior behavior = Behavior::Isolated;
    bool invert = false;
  };
  // Puts a space before a piece that has none.
  struct PrefixSpace {};
  // Turns spaces into ▁, and puts one before a piece that has none.
  struct Metaspace {
    enum class Prepend { Always, First, Never };

    Prepend prepend = Prepend::Always;
  };

  // Words between white space, with each punctuation mark as a word of its own.
  static Split bert();

  using Sink = std::function<void(std::string_view word)>;

  // `first` says that nothing precedes `text` in the input.
  void operator()(std::string_view text, bool first, const Sink& sink) const;

  std::vector<std::variant<Split, PrefixSpace, Metaspace>> steps;
};

}  // namespace rondo
