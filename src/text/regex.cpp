#include "text/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include "base/fail.h"

namespace rondo {
namespace {

// PCRE2's \s takes in U+180E, which Unicode no longer counts as white space.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view unit = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    pattern.remove_prefix(unit.size());
    if (unit == "\\s") {
      result += "\\p{White_Space}";
    } else {
      result += unit == "\\S" ? "\\P{White_Space}" : unit;
    }
  }
  return result;
}

std::string describe(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

struct MatchState {
  MatchState() {
    if (!data || !context) throw std::bad_alloc();
  }

  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Regex::Regex(std::string_view pattern)
    : Regex(with_unicode_spaces(pattern), PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C) {}

Regex Regex::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

Regex::Regex(std::string_view pattern, unsigned options) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), options | PCRE2_UTF,
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("the regular expression '{}' is not supported: {}", pattern, describe(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
}

std::optional<Regex::Match> Regex::find(std::string_view text, size_t from) const {
  if (from >= text.size()) return std::nullopt;
  thread_local const MatchState state;
  // Room to back out of any run in the text a few times, but not for a pattern that explodes.
  pcre2_set_match_limit(state.context.get(), std::min<size_t>(10'000'000 + 16 * text.size(), UINT32_MAX));
  const auto match = [&](unsigned options) {
    return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, state.data.get(), state.context.get());
  };
  int status = match(0);
  // A repeated group takes stack for each repeat. The interpreter uses the heap instead.
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) fail("the tokenizer's regular expression failed on this text: {}", describe(status));
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(state.data.get());
  return Match{offsets[0], offsets[1]};
}

}  // namespace rondo
