#include "text/grammar/schema/rule_writer.h"

#include "text/encodings.h"
#include "text/grammar/gbnf.h"

namespace rondo::grammar {
namespace {

// Any one character, however JSON spells it. A surrogate comes only in a pair.
constexpr std::string_view kAnyJsonCharacter =
    R"([^"\\\x00-\x1F] | [\\] (["\\/bfnrt] | "u" ([0-9a-cA-CefEF] [0-9a-fA-F]{3} | [dD] [0-7] [0-9a-fA-F]{2} | )"
    R"([dD] [89abAB] [0-9a-fA-F]{2} [\\] "u" [dD] [c-fC-F] [0-9a-fA-F]{2})))";

}  // namespace

void RuleWriter::define(const std::string& name, std::string_view body) {
  text_ += fmt::format("{} ::= {}\n", name, body.empty() ? "\"\"" : body);
  if (text_.size() > kMaxGrammarBytes) {
    fail("the schema is too complex: its grammar has more than {} bytes", kMaxGrammarBytes);
  }
}

std::string RuleWriter::rule(const std::string& body) {
  std::string& name = names_[body];
  if (name.empty()) {
    name = new_name();
    define(name, body);
  }
  return name;
}

Phrase RuleWriter::one_of(const std::vector<Phrase>& alternatives) {
  std::string body;
  int count = 0;
  for (const Phrase& alternative : alternatives) {
    if (alternative) body += (count++ > 0 ? " | " : "") + (alternative->empty() ? "\"\"" : *alternative);
  }
  if (count == 0) return std::nullopt;
  return count == 1 ? body : rule(body);
}

// Only the whole class has every spelling. Within a smaller one, each character has its shortest.
std::string RuleWriter::escaped_character(const RangeSet& characters) {
  if (characters == RangeSet::characters()) return rule(std::string(kAnyJsonCharacter));
  const RangeSet bare = characters - RangeSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  if (bare == characters) return gbnf_class(bare);
  std::map<std::string, std::string> endings;  // The last characters of escapes, by those before.
  for (char c = 0; c <= '\\'; ++c) {
    if (!characters.contains(c) || bare.contains(c)) continue;
    const std::string escape = json_escaped({&c, 1});
    endings[escape.substr(0, escape.size() - 1)] += escape.back();
  }
  std::string body = gbnf_class(bare);
  for (const auto& [start, last] : endings) {
    body += fmt::format(" | {} {}", gbnf_text(start), gbnf_class(RangeSet::of_ascii(last)));
  }
  return rule(body);
}

std::string RuleWriter::character(const RangeSet& characters, Spelling spelling) {
  if (spelling == Spelling::Bare) return gbnf_class(characters);
  std::string& text = escaped_[characters];
  if (text.empty()) text = escaped_character(characters);
  constexpr size_t kLongestInlineClass = 16;
  if (text.starts_with('[') && text.size() > kLongestInlineClass) text = rule(text);
  return text;
}

Phrase RuleWriter::term(Term term, Spelling spelling) {
  using Kind = Regulars::Kind;
  if (term == Regulars::kNothing) return std::nullopt;
  const Regulars::Node& node = regulars_.node(term);
  if (node.kind == Kind::EmptyText) return "\"\"";
  if (node.kind == Kind::Class) return character(node.characters, spelling);
  std::string& name = terms_[{term, spelling}];
  if (!name.empty()) return name;
  std::string body;
  if (node.kind == Kind::Repeat) {
    body = *this->term(node.parts[0], spelling) + gbnf_repetition(node.min, node.max);
  } else if (node.kind == Kind::Either) {
    for (const Term part : node.parts) body += (body.empty() ? "" : " | ") + *this->term(part, spelling);
  } else {
    for (; regulars_.node(term).kind == Kind::Pair; term = regulars_.node(term).parts[1]) {
      body += *this->term(regulars_.node(term).parts[0], spelling) + ' ';
    }
    body += *this->term(term, spelling);
  }
  return name = rule(body);
}

Phrase RuleWriter::automaton(const Dfa& dfa, Spelling spelling) {
  if (dfa.states.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (size_t state = 0; state < dfa.states.size(); ++state) names.push_back(new_name());
  for (size_t state = 0; state < dfa.states.size(); ++state) {
    std::string body = dfa.states[state].accepts ? "\"\"" : "";
    for (const Dfa::Edge& edge : dfa.states[state].edges) {
      body += (body.empty() ? "" : " | ") + character(edge.characters, spelling) + ' ' + names[edge.target];
    }
    define(names[state], body);
  }
  return names[0];
}

}  // namespace rondo::grammar
