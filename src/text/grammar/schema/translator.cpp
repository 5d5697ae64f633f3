#include <algorithm>
#include <functional>
#include <utility>

#include "text/encodings.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/grammar.h"
#include "text/grammar/schema/rule_writer.h"
#include "text/grammar/schema/shape.h"

namespace rondo {
namespace grammar {
namespace {

// Enough for any usual layout, and too little to loop on.
constexpr std::string_view kWhitespace = R"("" | " " | "\n" [ \t]{0,32})";
constexpr std::string_view kColon = R"(":" " "?)";
constexpr size_t kMaxPatternProperties = 6;
// A pattern's "maxLength" may be lowered to fit the limit on states, but not below this.
constexpr uint32_t kShortestLoweredLength = 200;

uint32_t less_by(uint32_t bound, size_t taken) {
  return bound == kUnbounded ? kUnbounded : bound - std::min<size_t>(bound, taken);
}

// Writes a rule for each conjunction that a schema leads to.
class Translator {
 public:
  Translator(std::string_view name, Regulars& regulars, SchemaBudget& budget)
      : regulars_(regulars),
        budget_(budget),
        shapes_(regulars, budget),
        writer_(name, regulars),
        space_(writer_.rule(std::string(kWhitespace))),
        comma_("\",\" " + space_ + ' ') {}

  std::string translate(const Schema& root) {
    Conjunction conjunction;
    shapes_.add(conjunction, &root);
    const Phrase body = value(conjunction);
    if (!body) fail("schema: no value fits it");
    return writer_.finish(*body);
  }

 private:
  using Spelling = RuleWriter::Spelling;

  struct Member {
    std::string phrase;
    bool is_required;
  };

  Phrase value(const Conjunction& conjunction) {
    const auto [entry, is_new] = rules_.try_emplace(conjunction);
    if (!is_new) return entry->second;
    const SchemaBudget::Level level(budget_);
    const std::string name = writer_.new_name();
    entry->second = name;
    std::vector<Phrase> alternatives;
    for (const Conjunction& branch : shapes_.branches(conjunction)) alternatives.push_back(value(branch));
    if (alternatives.empty()) alternatives = by_type(shapes_.shape(conjunction));
    const Phrase body = writer_.one_of(alternatives);
    writer_.define(name, body.value_or("[]"));  // Its own parts may have named it.
    if (!body) entry->second = std::nullopt;
    return entry->second;
  }

  std::vector<Phrase> by_type(const Shape& shape) {
    std::vector<Phrase> phrases;
    if (shape.values) {
      for (const JsonValue* listed : *shape.values) phrases.emplace_back(constant(*listed));
      return phrases;
    }
    if ((shape.types & kObject) != 0) phrases.push_back(object(shape));
    if ((shape.types & kArray) != 0) phrases.push_back(array(shape));
    if ((shape.types & kString) != 0) phrases.push_back(quoted(shape.text, shape.length, shape));
    if ((shape.types & kInteger) != 0) phrases.push_back(number(shape));
    if ((shape.types & kBoolean) != 0) phrases.insert(phrases.end(), {"\"true\"", "\"false\""});
    if ((shape.types & kNull) != 0) phrases.emplace_back("\"null\"");
    return phrases;
  }

  static std::string key(std::string_view name) {
    return fmt::format("{} {} ", gbnf_text(json_quoted(name)), kColon);
  }

  std::string constant(const JsonValue& json) {
    budget_.charge(1 + (json.text.size() + json.key.size()) / 4);
    const bool is_object = json.kind == JsonValue::Kind::Object;
    if (!is_object && json.kind != JsonValue::Kind::Array) {
      return gbnf_text(json.kind == JsonValue::Kind::String ? json_quoted(json.text) : json.text);
    }
    std::string inside;
    for (const JsonValue& item : json.items) {
      inside +=
          (inside.empty() ? space_ + ' ' : comma_) + (is_object ? key(item.key) : "") + constant(item) + ' ';
    }
    return fmt::format("{} {}{} {}", is_object ? "\"{\"" : "\"[\"", inside, space_,
                       is_object ? "\"}\"" : "\"]\"");
  }

  // Names the first part that has the keyword.
  template <typename Has>
  [[noreturn]] static void refuse(const Shape& shape, const Has& has, std::string_view keyword,
                                  std::string_view reason) {
    const auto part = std::ranges::find_if(shape.parts, has);
    refuse_keyword(part == shape.parts.end() ? *shape.parts.at(0) : **part, keyword, reason);
  }

  static std::string too_many_states() {
    return fmt::format("its automaton has more than {} states", kMaxValueStates);
  }

  Phrase number(const Shape& shape) {
    const Term term = shape.number.term((shape.types & kFraction) == 0, regulars_);
    if (regulars_.facts(term).is_plain) return writer_.term(term, Spelling::Bare);
    const auto [entry, is_new] = numbers_.try_emplace(term);
    if (!is_new) return entry->second;
    const std::optional<Dfa> dfa = regulars_.automaton(term);
    if (!dfa) {
      const auto divides = [](const Schema* part) { return !part->number.divisions.empty(); };
      refuse(shape, divides, shape.number.divisions.empty() ? "minimum" : "multipleOf", too_many_states());
    }
    return entry->second = writer_.automaton(*dfa, Spelling::Bare);
  }

  std::optional<Dfa> bounded_automaton(Term text, Range length) {
    const std::optional<Dfa> whole = regulars_.automaton(text);
    if (!whole || length == Range{0, kUnbounded} || whole->states.empty()) return whole;
    const uint32_t affordable = kMaxValueStates / whole->states.size() - 1;
    if (length.last != kUnbounded) {
      length.last = std::min(length.last, std::max({affordable, kShortestLoweredLength, length.first}));
    }
    return regulars_.with_length(*whole, length);
  }

  Phrase quoted(Term text, Range length, const Shape& owner) {
    if (length.first > length.last) return std::nullopt;
    if (text == Regulars::kAnyText)
      text = regulars_.repeat(Regulars::kAnyCharacter, length.first, length.last);
    const Regulars::Facts facts = regulars_.facts(text);
    if (facts.length.first >= length.first && facts.length.last <= length.last) length = {0, kUnbounded};
    const auto [entry, is_new] = strings_.try_emplace({text, length});
    if (!is_new) return entry->second;
    Phrase inside;
    if (facts.is_plain && length == Range{0, kUnbounded}) {
      inside = writer_.term(text, Spelling::Escaped);
    } else if (const std::optional<Dfa> dfa = bounded_automaton(text, length)) {
      inside = writer_.automaton(*dfa, Spelling::Escaped);
    } else if ((owner.types & kString) != 0 && owner.text == text) {
      const auto has_pattern = [](const Schema* part) { return part->pattern != Regulars::kAnyText; };
      refuse(owner, has_pattern, std::ranges::any_of(owner.parts, has_pattern) ? "pattern" : "format",
             too_many_states());
    } else {
      const auto is_open = [](const Schema* part) { return part->additional_properties != nullptr; };
      refuse(owner, is_open, "additionalProperties", "for the other names, " + too_many_states());
    }
    if (inside) entry->second = writer_.rule(fmt::format(R"(["] {} ["])", *inside));
    return entry->second;
  }

  // The end of a list that has `count` members so far, and then from `times.first` to `times.last` others.
  Phrase closing(size_t count, const Phrase& other, Range times, std::string_view bracket) {
    const std::string end = fmt::format("{} \"{}\"", count > 0 ? space_ : "", bracket);
    if (times.first > times.last || (times.first > 0 && !other)) return std::nullopt;
    if (!other || times.last == 0) return end;
    if (count > 0)
      return fmt::format("({}{}){} {}", comma_, *other, gbnf_repetition(times.first, times.last), end);
    const Phrase rest = closing(1, other, {less_by(times.first, 1), less_by(times.last, 1)}, bracket);
    return writer_.one_of({*other + ' ' + *rest, times.first == 0 ? Phrase(end) : std::nullopt});
  }

  // Some of `members` in their order, and then others. Others may repeat, so only one counts towards a
  // minimum.
  Phrase ordered(const std::vector<Member>& members, const Phrase& other, Range count,
                 std::string_view brackets) {
    if (!other && count.last >= members.size()) count.last = kUnbounded;
    // Larger counts are all alike.
    const size_t most =
        std::min<size_t>(members.size(), count.last == kUnbounded ? std::max(count.first, 1U) : count.last);
    budget_.charge((members.size() + 1) * (most + 1));
    std::vector<Phrase> rest;  // By the number of members before.
    for (size_t n = 0; n <= most; ++n) {
      const Range times = {less_by(count.first, n), less_by(count.last, n)};
      rest.push_back(times.first > 1 ? std::nullopt : closing(n, other, times, brackets.substr(1)));
    }
    auto required = static_cast<size_t>(std::ranges::count_if(members, &Member::is_required));
    if (required > count.last) return std::nullopt;
    for (size_t i = members.size(); i-- > 0;) {
      required -= members[i].is_required ? 1 : 0;
      for (size_t n = std::min(required, most); n <= std::min(i, most); ++n) {
        const Phrase& after = rest[std::min(n + 1, most)];
        Phrase with;
        if (after && n < count.last)
          with = (n > 0 ? comma_ : "") + members[i].phrase + ' ' + writer_.rule(*after);
        const bool may_skip = !members[i].is_required && rest[n];
        rest[n] = writer_.one_of({with, may_skip ? Phrase(writer_.rule(*rest[n])) : std::nullopt});
      }
    }
    return rest[0] ? Phrase(fmt::format("\"{}\" {} {}", brackets[0], space_, *rest[0])) : std::nullopt;
  }

  // The keys in `names` that also fit a conjunction of "propertyNames".
  Phrase keys(Term names, const Conjunction& conjunction, const Shape& owner) {
    const SchemaBudget::Level level(budget_);
    std::vector<Phrase> phrases;
    for (const Conjunction& branch : shapes_.branches(conjunction))
      phrases.push_back(keys(names, branch, owner));
    if (!phrases.empty()) return writer_.one_of(phrases);
    const Shape shape = shapes_.shape(conjunction);
    if (!shape.values) {
      return (shape.types & kString) != 0 ? quoted(regulars_.both({names, shape.text}), shape.length, owner)
                                          : std::nullopt;
    }
    for (const JsonValue* name : *shape.values) {
      if (type_of(*name) == kString && regulars_.matches(names, name->text))
        phrases.emplace_back(constant(*name));
    }
    return writer_.one_of(phrases);
  }

  // One property that the shape does not name. Each subset of the patterns has its own keys and values.
  Phrase other_property(const Shape& shape, const Conjunction& key_rules) {
    size_t patterns = 0;
    for (const Schema* part : shape.parts) {
      patterns += part->pattern_properties.size();
      if (patterns > kMaxPatternProperties) {
        refuse_keyword(*part, "patternProperties",
                       fmt::format("an object may have {} patterns", kMaxPatternProperties));
      }
    }
    if (patterns == 0 && !shape.is_open) return std::nullopt;
    std::vector<Term> listed;
    for (const std::string_view name : shape.names) listed.push_back(regulars_.literal(name));
    std::vector<Phrase> phrases;
    for (uint32_t subset = shape.is_open ? 0 : 1; subset < 1U << patterns; ++subset) {
      std::vector<Term> names = {regulars_.other_than(regulars_.either(listed))};
      Conjunction rules;
      uint32_t bits = subset;
      for (const Schema* part : shape.parts) {
        bool matched = false;
        for (const Schema::PatternProperty& pattern : part->pattern_properties) {
          const bool matches = std::exchange(bits, bits >> 1) % 2 != 0;
          names.push_back(matches ? pattern.names : regulars_.other_than(pattern.names));
          if (matches) shapes_.add(rules, pattern.schema);
          matched |= matches;
        }
        if (!matched) shapes_.add(rules, part->additional_properties);
      }
      const Phrase name = keys(regulars_.both(names), key_rules, shape);
      const Phrase content = name ? value(rules) : std::nullopt;
      if (content) phrases.emplace_back(fmt::format("{} {} {}", *name, kColon, *content));
    }
    return writer_.one_of(phrases);
  }

  Phrase object(const Shape& shape) {
    Conjunction key_rules;
    for (const Schema* part : shape.parts) shapes_.add(key_rules, part->property_names);
    std::vector<Member> members;
    for (const std::string_view name : shape.names) {
      budget_.charge(name.size() / 4);
      const JsonValue spelled = {JsonValue::Kind::String, std::string(name)};
      const Phrase content =
          shapes_.all_admit(key_rules, spelled) ? value(shapes_.property(shape, name)) : std::nullopt;
      if (content) members.push_back({key(name) + *content, shape.required.contains(name)});
      if (!content && shape.required.contains(name)) return std::nullopt;
    }
    const Phrase other = other_property(shape, key_rules);
    if (other && shape.property_count.first > members.size() + 1) {
      const auto counts = [&](const Schema* part) {
        return part->property_count.first == shape.property_count.first;
      };
      refuse(shape, counts, "minProperties",
             "a grammar cannot keep names that are not listed from repeating");
    }
    return ordered(members, other, shape.property_count, "{}");
  }

  Phrase unique_array(const Shape& shape) {
    const Conjunction item = shapes_.item(shape, 0);
    const std::optional<Shape> items =
        shapes_.branches(item).empty() ? std::optional(shapes_.shape(item)) : std::nullopt;
    if (shape.prefix_items > 0 || !items || !items->values) {
      refuse(shape, std::mem_fn(&Schema::unique_items), "uniqueItems",
             "a grammar can enforce it only for items of an enum");
    }
    std::vector<Member> members;
    for (const JsonValue* listed : *items->values) members.push_back({constant(*listed), false});
    return ordered(members, std::nullopt, shape.item_count, "[]");
  }

  Phrase array(const Shape& shape) {
    const Range count = shape.item_count;
    if (count.first > count.last) return std::nullopt;
    if (count.last > 1 && std::ranges::any_of(shape.parts, &Schema::unique_items)) return unique_array(shape);
    const size_t prefix = std::min<size_t>(shape.prefix_items, count.last);
    const Phrase other = count.last > prefix ? value(shapes_.item(shape, prefix)) : std::nullopt;
    Phrase rest = closing(prefix, other, {less_by(count.first, prefix), less_by(count.last, prefix)}, "]");
    for (size_t i = prefix; i-- > 0;) {
      const Phrase item = rest ? value(shapes_.item(shape, i)) : std::nullopt;
      const Phrase with =
          item ? Phrase((i > 0 ? comma_ : "") + *item + ' ' + writer_.rule(*rest)) : std::nullopt;
      rest = writer_.one_of({with, closing(i, std::nullopt, {less_by(count.first, i), 0}, "]")});
    }
    return rest ? Phrase(fmt::format("\"[\" {} {}", space_, *rest)) : std::nullopt;
  }

  Regulars& regulars_;
  SchemaBudget& budget_;
  Shapes shapes_;
  RuleWriter writer_;
  std::string space_, comma_;
  std::map<Conjunction, Phrase> rules_;
  std::map<Term, Phrase> numbers_;
  std::map<std::pair<Term, Range>, Phrase> strings_;
};

}  // namespace
}  // namespace grammar

std::string schema_to_gbnf(std::string_view schema, std::string_view name) {
  grammar::SchemaBudget budget;
  return schema_to_gbnf(schema, name, budget);
}

std::string schema_to_gbnf(std::string_view schema, std::string_view name, grammar::SchemaBudget& budget) {
  const grammar::JsonValue json = grammar::JsonValue::parse(schema);
  grammar::Regulars regulars(budget);
  const std::deque<grammar::Schema> schemas = grammar::read_schema(json, regulars, budget);
  return grammar::Translator(name, regulars, budget).translate(schemas.front());
}

}  // namespace rondo
