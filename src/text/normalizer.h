#pragma once

#include <string>
#include <variant>
#include <vector>

#include "text/marked_text.h"
#include "text/regex.h"

namespace rondo {

// Rewrites text before it is split. What Prepend and Replace insert is the tokenizer's own, and so trusted.
struct Normalizer {
  struct Nfc {};
  struct Prepend {
    std::string prefix;
  };
  struct Replace {
    Regex pattern;
    std::string replacement;
  };

  MarkedText operator()(MarkedText text) const;

  std::vector<std::variant<Nfc, Prepend, Replace>> steps;
};

}  // namespace rondo
