#pragma once

#include <string>
#include <variant>
#include <vector>

#include "text/character_map.h"
#include "text/marked_text.h"
#include "text/regex.h"

namespace rondo {

// Rewrites text before it is split. What Prepend and Replace insert is the tokenizer's own, and so trusted.
struct Normalizer {
  // NFC by default; NFD, NFKC and NFKD otherwise.
  struct Unicode {
    bool composes = true;
    bool compatibility = false;
  };
  struct Prepend {
    std::string prefix;
  };
  struct Replace {
    Regex pattern;
    std::string replacement;
  };
  struct Lowercase {};
  struct DropMarks {
    bool only_nonspacing = false;
  };
  struct Strip {
    bool left = true, right = true;
  };
  struct BertSpacing {
    bool cleans = true;            // Drops control characters, and turns white space into spaces.
    bool isolates_chinese = true;  // Puts spaces around each ideograph.
  };
  struct Precompiled {
    CharacterMap map;
    // `tokenizers` maps a grapheme at a time, where SentencePiece takes the longest rule at each place.
    bool by_grapheme = false;
  };

  // Appends the steps of BERT's normaliser.
  void add_bert(BertSpacing spacing, bool strips_accents, bool lowercases);

  // Throws if the steps make the text far longer, which no real tokenizer's do.
  MarkedText operator()(MarkedText text) const;

  std::vector<std::variant<Unicode, Prepend, Replace, Lowercase, DropMarks, Strip, BertSpacing, Precompiled>>
      steps;
};

}  // namespace rondo
