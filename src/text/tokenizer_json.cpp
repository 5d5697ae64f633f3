// Reads a tokenizer from Hugging Face's files. They run to ten megabytes and more, hence simdjson.

#include <simdjson.h>

#include <algorithm>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "text/encodings.h"
#include "text/tokenizer.h"
#include "text/tokenizer_parts.h"
#include "text/utf8.h"

namespace rondo {
namespace {

using Json = simdjson::dom::element;
using Array = simdjson::dom::array;
using Object = simdjson::dom::object;
using Text = std::string_view;
using Split = PreTokenizer::Split;
using Metaspace = PreTokenizer::Metaspace;

Json parse(simdjson::dom::parser& parser, Text text, Text name) {
  text = utf8::without_mark(text);
  if (text.empty()) fail("{} is empty", name);
  Json root;
  if (const auto error = parser.parse(text.data(), text.size()).get(root)) {
    fail("{} is not valid JSON: {}", name, simdjson::error_message(error));
  }
  if (!root.is_object()) fail("{} is not a JSON object", name);
  return root;
}

template <typename T>
T as(Json value, Text what) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) {
    fail("'{}' has the wrong type: {:.60}", what, simdjson::minify(value));
  }
  return result;
}

// Nothing if the key is absent or null.
template <typename T>
std::optional<T> field(Json object, Text key) {
  Json value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  if constexpr (std::is_same_v<T, Json>) {
    return value;
  } else {
    return as<T>(value, key);
  }
}

template <typename T>
T required(Json object, Text key) {
  if (const std::optional<T> value = field<T>(object, key)) return *value;
  fail("'{}' is missing from {:.60}", key, simdjson::minify(object));
}

bool flag(Json object, Text key, bool otherwise = false) {
  return field<bool>(object, key).value_or(otherwise);
}

[[noreturn]] void fail_unsupported(Text what, Text name, Text supported) {
  fail("the {} '{}' is not supported; these are: {}", what, name, supported);
}

template <typename T>
T choose(Text name, Text what, std::initializer_list<std::pair<Text, T>> choices) {
  std::string supported;
  for (const auto& [known, value] : choices) {
    if (name == known) return value;
    supported.append(supported.empty() ? "" : ", ").append(known);
  }
  fail_unsupported(what, name, supported);
}

constexpr size_t kMaxComponents = 32;  // Splitting recurses through them.

struct Component {
  Text type;
  Json json;
};

// The components of one stage, in order. A Sequence lists its own under `children`.
std::vector<Component> components(Json root, Text stage, Text children) {
  std::vector<Component> found;
  const auto visit = [&](const auto& self, Json json) -> void {
    const auto type = required<Text>(json, "type");
    if (type != "Sequence") {
      found.push_back({type, json});
      return;
    }
    for (const Json child : required<Array>(json, children)) self(self, child);
  };
  if (const auto json = field<Json>(root, stage)) visit(visit, *json);
  if (found.size() > kMaxComponents)
    fail("the {} has {} steps; the limit is {}", stage, found.size(), kMaxComponents);
  return found;
}

Regex read_pattern(Json json) {
  const auto pattern = required<Json>(json, "pattern");
  if (const auto text = field<Text>(pattern, "String")) return Regex::literal(*text);
  return Regex(required<Text>(pattern, "Regex"));
}

int32_t read_id(Json json) {
  const auto id = as<int64_t>(json, "id");
  if (id < 0 || id >= Vocabulary::kMaxSize)
    fail("the token id {} is outside 0 to {}", id, Vocabulary::kMaxSize - 1);
  return static_cast<int32_t>(id);
}

void read_normalizer(Json root, TokenizerParts& parts) {
  auto& steps = parts.normalizer.steps;
  for (const auto& [type, json] : components(root, "normalizer", "normalizers")) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps.emplace_back(
          Normalizer::Unicode{.composes = type.ends_with('C'), .compatibility = type[2] == 'K'});
    } else if (type == "Lowercase") {
      steps.emplace_back(Normalizer::Lowercase{});
    } else if (type == "StripAccents") {
      steps.emplace_back(Normalizer::DropMarks{});
    } else if (type == "Strip") {
      steps.emplace_back(Normalizer::Strip{flag(json, "strip_left"), flag(json, "strip_right")});
    } else if (type == "BertNormalizer") {
      const bool lowercases = flag(json, "lowercase", true);
      parts.normalizer.add_bert({flag(json, "clean_text", true), flag(json, "handle_chinese_chars", true)},
                                flag(json, "strip_accents", lowercases), lowercases);
    } else if (type == "Precompiled") {
      const std::string map =
          decode_base64(field<Text>(json, "precompiled_charsmap").value_or(""), "precompiled_charsmap");
      if (!map.empty()) steps.emplace_back(Normalizer::Precompiled{CharacterMap(map), true});
    } else if (type == "Prepend") {
      steps.emplace_back(Normalizer::Prepend{std::string(required<Text>(json, "prepend"))});
    } else if (type == "Replace") {
      steps.emplace_back(
          Normalizer::Replace{read_pattern(json), std::string(required<Text>(json, "content"))});
    } else {
      fail_unsupported("normalizer", type,
                       "NFC, NFD, NFKC, NFKD, Lowercase, StripAccents, Strip, BertNormalizer, Precompiled, "
                       "Prepend, Replace");
    }
  }
}

Metaspace read_metaspace(Json json) {
  using enum Metaspace::Prepend;
  const auto replacement = required<Text>(json, "replacement");
  if (replacement != kMetaspace) fail("the Metaspace replacement '{}' is not supported", replacement);
  if (!flag(json, "add_prefix_space", true)) return {Never};
  return {choose<Metaspace::Prepend>(field<Text>(json, "prepend_scheme").value_or("always"), "prepend_scheme",
                                     {{"always", Always}, {"first", First}, {"never", Never}})};
}

Split::Behavior read_behavior(Text name) {
  using enum Split::Behavior;
  return choose<Split::Behavior>(name, "Split behavior",
                                 {{"Isolated", Isolated},
                                  {"Removed", Removed},
                                  {"MergedWithPrevious", MergedWithPrevious},
                                  {"MergedWithNext", MergedWithNext},
                                  {"Contiguous", Contiguous}});
}

void read_pre_tokenizer(Json root, TokenizerParts& parts) {
  using enum Split::Behavior;
  auto& steps = parts.pre_tokenizer.steps;
  for (const auto& [type, json] : components(root, "pre_tokenizer", "pretokenizers")) {
    if (parts.spelling == Spelling::ByteLevel)
      fail("the pre-tokenizer '{}' is not supported after ByteLevel", type);
    if (type == "Split") {
      steps.emplace_back(
          Split{read_pattern(json), read_behavior(required<Text>(json, "behavior")), flag(json, "invert")});
    } else if (type == "BertPreTokenizer") {
      steps.emplace_back(PreTokenizer::bert());
    } else if (type == "WhitespaceSplit") {
      steps.emplace_back(Split{Regex(R"(\s+)"), Removed});
    } else if (type == "Whitespace") {
      steps.emplace_back(Split{Regex(fmt::format(R"([{0}]+|[^\s{0}]+)", kWordClass)), Removed, true});
    } else if (type == "Punctuation") {
      steps.emplace_back(Split{Regex(fmt::format("[{}]", kPunctuationClass)),
                               read_behavior(field<Text>(json, "behavior").value_or("Isolated"))});
    } else if (type == "Digits") {
      steps.emplace_back(Split{Regex(flag(json, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (type == "ByteLevel") {
      if (flag(json, "add_prefix_space")) steps.emplace_back(PreTokenizer::PrefixSpace{});
      if (flag(json, "use_regex", true)) steps.emplace_back(Split{Regex(kGpt2Pattern)});
      parts.spelling = Spelling::ByteLevel;
    } else if (type == "Metaspace") {
      steps.emplace_back(read_metaspace(json));
      if (flag(json, "split", true)) steps.emplace_back(Split{Regex::literal(kMetaspace), MergedWithNext});
    } else {
      fail_unsupported("pre-tokenizer", type,
                       "Split, BertPreTokenizer, WhitespaceSplit, Whitespace, Punctuation, Digits, "
                       "ByteLevel, Metaspace");
    }
  }
}

// The spelling settles how tokens decode. This only checks that the file agrees, and learns of the first
// space.
void read_decoder(Json root, TokenizerParts& parts) {
  for (const auto& [type, json] : components(root, "decoder", "decoders")) {
    bool supported = type == "ByteFallback" || type == "Fuse";
    if (type == "ByteLevel") {
      supported = parts.spelling == Spelling::ByteLevel;
    } else if (type == "Replace") {
      supported = field<Text>(required<Json>(json, "pattern"), "String") == kMetaspace &&
                  required<Text>(json, "content") == " ";
    } else if (type == "Metaspace") {
      parts.strips_leading_space = read_metaspace(json).prepend != Metaspace::Prepend::Never;
      supported = true;
    } else if (type == "WordPiece") {
      supported = parts.spelling != Spelling::ByteLevel && field<Text>(json, "prefix") == "##";
      parts.spelling = Spelling::WordPiece;
      parts.strips_leading_space = true;
    } else if (type == "Strip") {
      const auto start = required<uint64_t>(json, "start");
      parts.strips_leading_space = start == 1;
      supported =
          required<Text>(json, "content") == " " && start <= 1 && required<uint64_t>(json, "stop") == 0;
    }
    if (!supported) fail("the decoder {:.120} is not supported", simdjson::minify(json));
  }
}

void read_added_tokens(Json root, TokenizerParts& parts) {
  const auto tokens = field<Array>(root, "added_tokens");
  if (!tokens) return;
  for (const Json json : *tokens) {
    const bool special = flag(json, "special");
    parts.added_tokens.push_back({.id = read_id(required<Json>(json, "id")),
                                  .content = std::string(required<Text>(json, "content")),
                                  .control = special,
                                  .normalized = flag(json, "normalized", !special),
                                  .lstrip = flag(json, "lstrip"),
                                  .rstrip = flag(json, "rstrip"),
                                  .single_word = flag(json, "single_word")});
  }
}

Text& place_of(std::vector<Text>& spellings, size_t id) {
  if (id >= spellings.size()) spellings.resize(id + 1);
  return spellings[id];
}

std::vector<Text> read_spellings(Object entries) {
  std::vector<Text> spellings;
  spellings.reserve(entries.size());
  for (const auto [spelling, id] : entries) place_of(spellings, read_id(id)) = spelling;
  return spellings;
}

Vocabulary with_added_tokens(std::vector<Text> spellings, std::span<const AddedToken> added_tokens) {
  std::vector<int32_t> outside_model;
  for (const AddedToken& token : added_tokens) {
    if (std::exchange(place_of(spellings, token.id), token.content) != token.content)
      outside_model.push_back(token.id);
  }
  Vocabulary vocabulary(spellings);
  for (const int32_t id : outside_model) vocabulary.set_kind(id, TokenKind::Added);
  return vocabulary;
}

void read_merges(Array merges, Bpe& model) {
  model.reserve_merges(merges.size());
  for (const Json merge : merges) {
    if (merge.is_string()) {
      model.add_merge(as<Text>(merge, "merges"));
      continue;
    }
    const auto pair = as<Array>(merge, "merges");
    if (pair.size() != 2) fail("the merge {:.60} is not a pair", simdjson::minify(merge));
    model.add_merge(as<Text>(*pair.begin(), "merges"), as<Text>(*++pair.begin(), "merges"));
  }
}

void read_bpe(Json model, TokenizerParts& parts) {
  for (const Text affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field<Text>(model, affix).value_or("").empty()) fail("BPE with a {} is not supported", affix);
  }
  if (field<double>(model, "dropout").value_or(0) != 0) fail("BPE with dropout is not supported");
  Vocabulary vocabulary =
      with_added_tokens(read_spellings(required<Object>(model, "vocab")), parts.added_tokens);
  Bpe::Options options{.ignore_merges = flag(model, "ignore_merges"),
                       .byte_fallback = flag(model, "byte_fallback"),
                       .fuse_unknown = flag(model, "fuse_unk")};
  if (const auto unknown = field<Text>(model, "unk_token")) options.unknown = vocabulary.find(*unknown);
  read_merges(required<Array>(model, "merges"), parts.model.emplace<Bpe>(std::move(vocabulary), options));
}

int32_t id_of(Text spelling, const Vocabulary& vocabulary) {
  if (const std::optional<int32_t> id = vocabulary.find(spelling)) return *id;
  fail("the special token '{}' is not in the vocabulary", spelling);
}

void read_wordpiece(Json model, TokenizerParts& parts) {
  Vocabulary vocabulary =
      with_added_tokens(read_spellings(required<Object>(model, "vocab")), parts.added_tokens);
  const WordPiece::Options options = {.unknown = id_of(required<Text>(model, "unk_token"), vocabulary),
                                      .max_characters = required<int64_t>(model, "max_input_chars_per_word"),
                                      .later_prefix = required<Text>(model, "continuing_subword_prefix")};
  parts.model.emplace<WordPiece>(std::move(vocabulary), options);
}

void read_unigram(Json model, TokenizerParts& parts) {
  std::vector<Text> spellings;
  std::vector<double> scores;
  for (const Json entry : required<Array>(model, "vocab")) {
    const auto pair = as<Array>(entry, "vocab");
    if (pair.size() != 2) fail("{:.60} is not a token and its score", simdjson::minify(entry));
    spellings.push_back(as<Text>(*pair.begin(), "vocab"));
    scores.push_back(as<double>(*++pair.begin(), "vocab"));
  }
  Vocabulary vocabulary = with_added_tokens(std::move(spellings), parts.added_tokens);
  scores.resize(vocabulary.size());
  const Unigram::Options options = {.unknown = read_id(required<Json>(model, "unk_id")),
                                    .byte_fallback = flag(model, "byte_fallback")};
  if (!vocabulary.contains(options.unknown))
    fail("unk_id is {}, but there are {} tokens", options.unknown, vocabulary.size());
  parts.model.emplace<Unigram>(std::move(vocabulary), std::move(scores), options);
}

void read_model(Json model, TokenizerParts& parts) {
  // Early files give no type.
  Text type = field<Json>(model, "unk_id") ? "Unigram" : "WordPiece";
  if (field<Json>(model, "merges")) type = "BPE";
  choose<void (*)(Json, TokenizerParts&)>(
      field<Text>(model, "type").value_or(type), "model",
      {{"BPE", read_bpe}, {"WordPiece", read_wordpiece}, {"Unigram", read_unigram}})(model, parts);
}

// A special token of a template may stand for several ids. Without an entry, it is its own spelling.
std::vector<FramePart> read_template(Json processor, Array items, const Vocabulary& vocabulary) {
  constexpr size_t kMaxParts = 64;
  const std::optional<Json> entries = field<Json>(processor, "special_tokens");
  std::vector<FramePart> parts;
  for (const Json item : items) {
    const std::optional<Json> sequence = field<Json>(item, "Sequence");
    const Json part = sequence ? *sequence : required<Json>(item, "SpecialToken");
    const auto name = required<Text>(part, "id");
    const std::optional<Json> type_id = field<Json>(part, "type_id");
    const int32_t type = type_id ? read_id(*type_id) : 0;
    if (sequence) {
      parts.push_back(
          {choose<int32_t>(name, "sequence", {{"A", FramePart::kFirstText}, {"B", FramePart::kSecondText}}),
           type});
    } else if (const std::optional<Json> entry = entries ? field<Json>(*entries, name) : std::nullopt) {
      for (const Json id : required<Array>(*entry, "ids")) parts.push_back({read_id(id), type});
    } else {
      parts.push_back({id_of(name, vocabulary), type});
    }
    if (parts.size() > kMaxParts)
      fail("the post-processor's template is longer than the limit of {}", kMaxParts);
  }
  return parts;
}

void read_post_processor(Json root, TokenizerParts& parts) {
  for (const auto& [type, json] : components(root, "post_processor", "processors")) {
    if (type == "TemplateProcessing") {
      parts.framing.single = read_template(json, required<Array>(json, "single"), parts.vocabulary());
      if (const auto pair = field<Array>(json, "pair"))
        parts.framing.pair = read_template(json, *pair, parts.vocabulary());
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      Json cls, sep;
      if (json.at_pointer("/cls/1").get(cls) != simdjson::SUCCESS ||
          json.at_pointer("/sep/1").get(sep) != simdjson::SUCCESS)
        fail("the post-processor '{}' lacks 'cls' or 'sep'", type);
      parts.framing =
          (type == "BertProcessing" ? Framing::bert : Framing::roberta)(read_id(cls), read_id(sep));
    } else if (type != "ByteLevel") {
      fail_unsupported("post-processor", type,
                       "TemplateProcessing, RobertaProcessing, BertProcessing, ByteLevel");
    }
  }
}

// The token that the post-processor puts before a text. What it puts after one has no place in a prompt.
std::optional<Text> leading_token(const TokenizerParts& parts) {
  const std::vector<FramePart>& frame = parts.framing.single;
  if (frame.empty() || !parts.vocabulary().contains(frame[0].token)) return std::nullopt;
  return parts.vocabulary().spelling(frame[0].token);
}

// A token that the files name is a control token, even if tokenizer.json does not list it as added.
std::optional<int32_t> adopt(std::optional<Text> name, TokenizerParts& parts) {
  const std::optional<int32_t> id = name ? parts.vocabulary().find(*name) : std::nullopt;
  if (id && std::ranges::count(parts.added_tokens, *id, &AddedToken::id) == 0) {
    parts.added_tokens.push_back({.id = *id, .content = std::string(*name), .control = true});
  }
  return id;
}

void read_special_tokens(const TokenizerFiles& files, TokenizerParts& parts) {
  const auto parse_optional = [](auto& parser, Text text, Text name) {
    return parse(parser, text.empty() ? "{}" : text, name);
  };
  simdjson::dom::parser config_parser;
  simdjson::dom::parser map_parser;
  const Json config = parse_optional(config_parser, files.config, "tokenizer_config.json");
  const Json map = parse_optional(map_parser, files.special_tokens_map, "special_tokens_map.json");
  const auto named = [&](Text key) -> std::optional<Text> {
    for (const Json file : {config, map}) {
      if (const auto token = field<Json>(file, key)) {
        return token->is_object() ? required<Text>(*token, "content") : as<Text>(*token, key);
      }
    }
    return std::nullopt;
  };

  const std::optional<Text> leading = leading_token(parts);
  const std::optional<Text> bos = leading ? leading : named("bos_token");
  parts.bos = adopt(bos, parts);
  parts.eos = adopt(named("eos_token"), parts);
  parts.wants_bos = flag(config, "add_bos_token", leading.has_value());
  if (parts.wants_bos && bos && !parts.bos) fail("the BOS token '{}' is not in the vocabulary", *bos);
}

}  // namespace

Tokenizer Tokenizer::from_json(const TokenizerFiles& files) {
  simdjson::dom::parser parser;
  const Json root = parse(parser, files.tokenizer, "tokenizer.json");
  TokenizerParts parts;
  read_normalizer(root, parts);
  read_pre_tokenizer(root, parts);
  read_decoder(root, parts);
  read_added_tokens(root, parts);
  read_model(required<Json>(root, "model"), parts);
  read_post_processor(root, parts);
  read_special_tokens(files, parts);
  return Tokenizer(std::move(parts));
}

Tokenizer Tokenizer::from_folder(const std::string& folder) {
  const std::string path = folder + "/tokenizer.json";
  if (!is_file(path) && is_file(folder + "/tokenizer.model")) {
    fail("{} has a tokenizer.model, which is not supported, and no tokenizer.json", folder);
  }
  const auto read_optional = [&](const char* name) {
    return is_file(folder + name) ? read_file(folder + name) : "";
  };
  const MappedFile tokenizer(path);
  const std::string config = read_optional("/tokenizer_config.json");
  const std::string map = read_optional("/special_tokens_map.json");
  try {
    return from_json({tokenizer.text(), config, map});
  } catch (const Error& error) {
    fail("the tokenizer in {}: {}", folder, error.what());
  }
}

}  // namespace rondo
