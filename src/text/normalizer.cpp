#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace rondo {
namespace {

// Not utf8proc_map, whose sort of combining marks is quadratic.
std::string nfc(std::string_view text) {
  std::vector<int32_t> codes;
  while (!text.empty()) {
    int32_t code = 0;
    text.remove_prefix(
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code));
    std::array<int32_t, 4> parts{};  // The longest canonical decomposition.
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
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
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  const auto size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(size)};
}

// Whether the text may be cut here and each side normalised alone. That holds for U+11A7, and utf8proc 2.8
// loses it after a Hangul syllable unless the text is cut.
bool begins_chunk(std::string_view text) {
  return static_cast<unsigned char>(text[0]) < 0x80 || text.starts_with("\u11A7");
}

MarkedText apply(const Normalizer::Nfc& /*step*/, const MarkedText& input) {
  const std::string_view text = input.text;
  MarkedText output;
  size_t copied = 0;
  for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
    while (end < text.size() && !begins_chunk(text.substr(end))) ++end;
    if (end - begin == 1) continue;
    const std::string_view chunk = text.substr(begin, end - begin);
    const std::string normal = nfc(chunk);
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
    copied = match->end;
  }
  output.append(input, copied, input.text.size());
  return output;
}

}  // namespace

MarkedText Normalizer::operator()(MarkedText text) const {
  for (const auto& step : steps)
    text = std::visit([&](const auto& kind) { return rondo::apply(kind, text); }, step);
  return text;
}

}  // namespace rondo
