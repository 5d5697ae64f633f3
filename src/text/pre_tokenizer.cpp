#include "text/pre_tokenizer.h"

#include <fmt/core.h>

#include <span>
#include <string>

#include "text/spelling.h"

namespace rondo {
namespace {

using Behavior = PreTokenizer::Split::Behavior;
using Step = decltype(PreTokenizer::steps)::value_type;

// Whether two neighbouring stretches, each a match or not, belong to one piece.
bool joined(Behavior behavior, bool left, bool right) {
  switch (behavior) {
    case Behavior::MergedWithPrevious:
      return !left && right;
    case Behavior::MergedWithNext:
      return left && !right;
    case Behavior::Contiguous:
      return left == right;
    default:
      return false;
  }
}

// Each apply() calls next(piece, whether it begins the text).
template <typename Next>
void apply(const PreTokenizer::Split& step, std::string_view text, bool /*first*/, const Next& next) {
  size_t begin = 0;  // The piece so far.
  size_t end = 0;
  bool matched = false;  // Its last stretch.
  const auto flush = [&] {
    if (!matched || step.behavior != Behavior::Removed) next(text.substr(begin, end - begin), begin == 0);
    begin = end;
  };
  const auto extend = [&](size_t to, bool matches) {
    if (to == end) return;
    if (!joined(step.behavior, matched, matches)) flush();
    end = to;
    matched = matches;
  };
  while (const std::optional<Regex::Match> match = step.pattern.find(text, end)) {
    extend(match->begin, step.invert);
    extend(match->end, !step.invert);
  }
  extend(text.size(), step.invert);
  flush();
}

template <typename Next>
void apply(const PreTokenizer::PrefixSpace& /*step*/, std::string_view text, bool /*first*/,
           const Next& next) {
  next(std::string(text.starts_with(' ') ? "" : " ").append(text), true);
}

template <typename Next>
void apply(const PreTokenizer::Metaspace& step, std::string_view text, bool first, const Next& next) {
  using Prepend = PreTokenizer::Metaspace::Prepend;
  const bool prepends = step.prepend == Prepend::Always || (step.prepend == Prepend::First && first);
  std::string marked;
  if (prepends && !text.starts_with(' ') && !text.starts_with(kMetaspace)) marked = kMetaspace;
  for (const char& byte : text) marked += byte == ' ' ? kMetaspace : std::string_view(&byte, 1);
  next(marked, true);
}

void run(std::span<const Step> steps, std::string_view text, bool first, const PreTokenizer::Sink& sink) {
  if (text.empty()) return;
  if (steps.empty()) {
    sink(text);
    return;
  }
  const auto next = [&](std::string_view piece, bool begins) {
    run(steps.subspan(1), piece, first && begins, sink);
  };
  std::visit([&](const auto& step) { rondo::apply(step, text, first, next); }, steps[0]);
}

}  // namespace

PreTokenizer::Split PreTokenizer::bert() {
  return {Regex(fmt::format(R"([^\s{0}]+|[{0}])", kPunctuationClass)), Behavior::Removed, true};
}

void PreTokenizer::operator()(std::string_view text, bool first, const Sink& sink) const {
  run(steps, text, first, sink);
}

}  // namespace rondo
