#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo {
namespace {

// The longest that any step may make a text. Unicode's longest decomposition is 11 times its character.
size_t normalized_limit(size_t bytes) { return 16 * bytes + 4096; }

void check_growth(const MarkedText& output, size_t limit) {
  if (output.text.size() > limit)
    fail("the tokenizer's normalizer makes the text longer than {} bytes", limit);
}

// Of the first character of valid text.
int32_t first_code(std::string_view text) {
  int32_t code = static_cast<unsigned char>(text[0]);
  if (code >= 0x80) utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return code;
}

void append_code(std::string& text, int32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

// Calls rewrite(code, output) for each character. What it appends is as trusted as that character.
template <typename Rewrite>
MarkedText rewrite_characters(const MarkedText& input, const Rewrite& rewrite) {
  const std::string_view text = input.text;
  MarkedText output;
  output.text.reserve(text.size());
  output.marks.reserve(text.size());
  for (size_t at = 0; at < text.size(); at += utf8::length(text[at])) {
    rewrite(first_code(text.substr(at)), output.text);
    while (output.marks.size() < output.text.size()) output.marks.push_back(input.marks[at]);
  }
  return output;
}

bool is_white_space(int32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_invisible(int32_t code) {
  if (code < 0x80) return (code < ' ' && code != '\t' && code != '\n' && code != '\r') || code == 0x7F;
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && category <= UTF8PROC_CATEGORY_CO);
}

// The ranges of `tokenizers`, which starts Extension E late.
bool is_ideograph(int32_t code) {
  constexpr auto kRanges = std::to_array<std::pair<int32_t, int32_t>>({{0x3400, 0x4DBF},
                                                                       {0x4E00, 0x9FFF},
                                                                       {0xF900, 0xFAFF},
                                                                       {0x20000, 0x2A6DF},
                                                                       {0x2A700, 0x2B81F},
                                                                       {0x2B920, 0x2CEAF},
                                                                       {0x2F800, 0x2FA1F}});
  return code >= kRanges[0].first && std::ranges::any_of(kRanges, [&](const auto& range) {
           return code >= range.first && code <= range.second;
         });
}

// Not utf8proc_map, whose sort of combining marks is quadratic.
std::string normal_form(std::string_view text, Normalizer::Unicode form) {
  const auto decomposition =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes;
  for (; !text.empty(); text.remove_prefix(utf8::length(text[0]))) {
    std::array<int32_t, 18> parts{};  // The longest decomposition.
    const auto count =
        utf8proc_decompose_char(first_code(text), parts.data(), parts.size(), decomposition, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }

  const auto combining_class = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto marks = codes.begin(); marks != codes.end();) {
    const auto end =
        std::find_if(marks + 1, codes.end(), [&](int32_t code) { return combining_class(code) == 0; });
    if (end - marks > 1) {
      std::stable_sort(marks, end,
                       [&](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
    }
    marks = end;
  }

  codes.push_back(0);  // Room for the terminator that encoding in place writes.
  const auto options = static_cast<utf8proc_option_t>(form.composes ? UTF8PROC_COMPOSE | UTF8PROC_STABLE : 0);
  const auto size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size)};
}

// Whether the text may be cut here and each side normalised alone. That holds for U+11A7, and utf8proc 2.8
// loses it after a Hangul syllable unless the text is cut.
bool begins_chunk(std::string_view text) {
  return static_cast<unsigned char>(text[0]) < 0x80 || text.starts_with("\u11A7");
}

MarkedText apply(const Normalizer::Unicode& step, const MarkedText& input) {
  const std::string_view text = input.text;
  MarkedText output;
  size_t copied = 0;
  for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
    while (end < text.size() && !begins_chunk(text.substr(end))) ++end;
    if (end - begin == 1) continue;
    const std::string_view chunk = text.substr(begin, end - begin);
    const std::string normal = normal_form(chunk, step);
    if (normal == chunk) continue;
    const size_t same = std::ranges::mismatch(chunk, normal).in1 - chunk.begin();
    output.append(input, copied, begin + same);
    output.append(std::string_view(normal).substr(same), input.trusted(begin + same, end));
    copied = end;
  }
  output.append(input, copied, text.size());
  return output;
}

MarkedText apply(const Normalizer::Prepend& step, const MarkedText& input) {
  MarkedText output;
  if (!input.text.empty()) output.append(step.prefix, true);
  output.append(input, 0, input.text.size());
  return output;
}

MarkedText apply(const Normalizer::Replace& step, const MarkedText& input) {
  MarkedText output;
  size_t copied = 0;
  while (const std::optional<Regex::Match> match = step.pattern.find(input.text, copied)) {
    output.append(input, copied, match->begin);
    output.append(step.replacement, true);
    check_growth(output, normalized_limit(input.text.size()));
    copied = match->end;
  }
  output.append(input, copied, input.text.size());
  return output;
}

MarkedText apply(const Normalizer::Lowercase& /*step*/, const MarkedText& input) {
  return rewrite_characters(input, [](int32_t code, std::string& output) {
    if (code < 0x80) return append_code(output, code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code);
    append_code(output, utf8proc_tolower(code));
    if (code == 0x130) output += "\u0307";  // İ alone becomes two characters.
  });
}

MarkedText apply(const Normalizer::DropMarks& step, const MarkedText& input) {
  const utf8proc_category_t last = step.only_nonspacing ? UTF8PROC_CATEGORY_MN : UTF8PROC_CATEGORY_ME;
  return rewrite_characters(input, [&](int32_t code, std::string& output) {
    const bool is_mark =
        code >= 0x80 && utf8proc_category(code) >= UTF8PROC_CATEGORY_MN && utf8proc_category(code) <= last;
    if (!is_mark) append_code(output, code);
  });
}

MarkedText apply(const Normalizer::Strip& step, const MarkedText& input) {
  const std::string_view text = input.text;
  size_t begin = text.size();  // Of what is no white space.
  size_t end = 0;
  for (size_t at = 0; at < text.size(); at += utf8::length(text[at])) {
    if (is_white_space(first_code(text.substr(at)))) continue;
    begin = std::min(begin, at);
    end = at + utf8::length(text[at]);
  }
  if (!step.left) begin = 0;
  MarkedText output;
  output.append(input, begin, step.right ? std::max(begin, end) : text.size());
  return output;
}

MarkedText apply(const Normalizer::BertSpacing& step, const MarkedText& input) {
  return rewrite_characters(input, [&](int32_t code, std::string& output) {
    if (step.cleans && is_invisible(code)) return;
    const bool isolated = step.isolates_chinese && is_ideograph(code);
    if (isolated) output += ' ';
    append_code(output, step.cleans && is_white_space(code) ? ' ' : code);
    if (isolated) output += ' ';
  });
}

size_t grapheme_bytes(std::string_view text) {
  int32_t state = 0;
  size_t last = 0;
  size_t end = utf8::length(text[0]);
  while (end < text.size() && !utf8proc_grapheme_break_stateful(first_code(text.substr(last)),
                                                                first_code(text.substr(end)), &state))
    last = std::exchange(end, end + utf8::length(text[end]));
  return end;
}

MarkedText apply(const Normalizer::Precompiled& step, const MarkedText& input) {
  using enum CharacterMap::Choice;
  constexpr size_t kLongestGrapheme = 5;  // That `tokenizers` looks up whole.
  const std::string_view text = input.text;
  MarkedText output;
  for (size_t at = 0, grapheme_end = 0; at < text.size();) {
    const std::string_view character = text.substr(at, utf8::length(text[at]));
    std::optional<CharacterMap::Rule> rule;
    if (!step.by_grapheme) {
      rule = step.map.find(text.substr(at), Longest);
    } else if (at == grapheme_end) {
      grapheme_end += grapheme_bytes(text.substr(at));
      const std::string_view unit =
          grapheme_end - at <= kLongestGrapheme ? text.substr(at, grapheme_end - at) : character;
      // A rule for any start of it replaces it all.
      rule = step.map.find(unit, Shortest);
      if (rule) rule->bytes = unit.size();
    } else {
      rule = step.map.find(character, Shortest);
    }
    if (!rule) rule = {character.size(), character};
    output.append(rule->replacement, input.trusted(at, at + rule->bytes));
    check_growth(output, normalized_limit(text.size()));
    at += rule->bytes;
  }
  return output;
}

}  // namespace

void Normalizer::add_bert(BertSpacing spacing, bool strips_accents, bool lowercases) {
  steps.emplace_back(spacing);
  if (strips_accents)
    steps.insert(steps.end(), {Unicode{.composes = false}, DropMarks{.only_nonspacing = true}});
  if (lowercases) steps.emplace_back(Lowercase{});
}

MarkedText Normalizer::operator()(MarkedText text) const {
  const size_t limit = normalized_limit(text.text.size());
  for (const auto& step : steps) {
    text = std::visit([&](const auto& kind) { return rondo::apply(kind, text); }, step);
    check_growth(text, limit);
  }
  return text;
}

}  // namespace rondo
